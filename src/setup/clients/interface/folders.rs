//! The folders in which programs commonly keep their settings.

use std::path::{Path, PathBuf};

use crate::platform::paths;
pub use crate::platform::paths::managed_settings;
use crate::util::dirs::Dirs;

/// Gives `~/.config`, which `XDG_CONFIG_HOME` replaces on Linux, and `%APPDATA%` on Windows.
pub fn dot_config(dirs: &Dirs) -> PathBuf {
    paths::dot_config(&dirs.home)
}

/// Gives the folder in which desktop applications keep a user's settings.
pub fn application_settings(dirs: &Dirs) -> PathBuf {
    paths::application_settings(&dirs.home)
}

/// Gives the folders that a packaged application has in place of [`application_settings`].
pub fn packaged_application_settings(dirs: &Dirs, package: &str) -> Vec<PathBuf> {
    paths::packaged_application_settings(&dirs.home, package)
}

/// Gives the top of the git repository that holds `folder`, or `folder` itself outside one.
pub fn repository_top(folder: &Path) -> &Path {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder)
}

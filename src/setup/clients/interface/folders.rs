//! The folders in which programs commonly keep their settings.

use std::path::{Path, PathBuf};

use crate::util::dirs::{Dirs, folder_in};

/// Gives `~/.config`, which `XDG_CONFIG_HOME` replaces on every system but macOS.
pub fn dot_config(dirs: &Dirs) -> PathBuf {
    let usual = dirs.home.join(".config");
    if cfg!(target_os = "macos") { usual } else { folder_in("XDG_CONFIG_HOME").unwrap_or(usual) }
}

/// Gives the folder in which desktop applications keep a user's settings.
pub fn application_settings(dirs: &Dirs) -> PathBuf {
    if cfg!(target_os = "macos") {
        dirs.home.join("Library/Application Support")
    } else {
        dot_config(dirs)
    }
}

/// Gives the folder of an administrator's settings for a program, from its name on each system.
pub fn managed_settings(linux_name: &str, macos_name: &str) -> PathBuf {
    if cfg!(target_os = "macos") {
        Path::new("/Library/Application Support").join(macos_name)
    } else {
        Path::new("/etc").join(linux_name)
    }
}

/// Gives the top of the git repository that holds `folder`, or `folder` itself outside one.
pub fn repository_top(folder: &Path) -> &Path {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder)
}

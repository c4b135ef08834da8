//! Where one harness keeps its files.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file_names::{
    ENV_FILE, LOCAL_ENV_FILE, LOCAL_SETTINGS_FILE, PROJECT_FOLDER, SETTINGS_FILE, TOOLKITS_FOLDER,
};
use crate::platform::folder_link;
use crate::platform::path_syntax::{canonical, stays_inside};
use crate::util::files::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Core,
    Project,
}

/// A harness's paths, none of which need exist.
#[derive(Clone, Debug)]
pub struct Location {
    pub scope: Scope,
    /// The harness's folder. A lone settings file has none.
    pub folder: Option<PathBuf>,
    /// The harness's `settings.json`, or its local settings for a command that edits those instead.
    pub settings: PathBuf,
    /// The folder at which relative paths in the settings start. For a project, that is its root.
    pub base: PathBuf,
}

/// Two locations of one harness are equal, whichever of its settings files each one names.
impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.scope, &self.folder) == (other.scope, &other.folder)
            && (self.folder.is_some() || self.settings == other.settings)
    }
}

impl Location {
    pub(super) fn core(folder: &Path) -> Self {
        let folder = real_path(folder);
        Self::harness(Scope::Core, folder.clone(), folder)
    }

    pub fn project(root: &Path) -> Self {
        let root = real_path(root);
        Self::harness(Scope::Project, root.join(PROJECT_FOLDER), root)
    }

    pub(super) fn config(file: &Path) -> Self {
        let base = real_path(file.parent().unwrap_or(file));
        let settings = base.join(file.file_name().unwrap_or_default());
        Self { scope: Scope::Project, folder: None, settings, base }
    }

    fn harness(scope: Scope, folder: PathBuf, base: PathBuf) -> Self {
        Self { scope, settings: folder.join(SETTINGS_FILE), folder: Some(folder), base }
    }

    pub fn is_project(&self) -> bool {
        self.scope == Scope::Project && self.folder.is_some()
    }

    pub fn toolkits(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(TOOLKITS_FOLDER))
    }

    /// Gives the place of a toolkit's folder, which need not exist. A name that the system would
    /// take for another place, such as `C:` on Windows, has none.
    pub fn toolkit_folder(&self, name: &str) -> Option<PathBuf> {
        if !stays_inside(Path::new(name)) {
            return None;
        }
        Some(folder_link::through_file(self.toolkits()?.join(name)))
    }

    /// Gives the file that holds one person's changes to the settings.
    pub fn local_settings(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(LOCAL_SETTINGS_FILE))
    }

    /// Tells whether `settings` is the local file.
    pub fn is_local(&self) -> bool {
        self.local_settings().as_ref() == Some(&self.settings)
    }

    /// Gives the same harness, with `settings` naming the file that the whole team has.
    pub fn shared(&self) -> Self {
        match &self.folder {
            Some(folder) => Self::harness(self.scope, folder.clone(), self.base.clone()),
            None => self.clone(),
        }
    }

    /// Gives the `.env` that supplies `${NAME}`.
    pub fn env(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(ENV_FILE))
    }

    /// Gives the `.env.local`, whose values win over those of `.env`. Secrets are stored in it if
    /// git tracks `.env`.
    pub fn local_env(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(LOCAL_ENV_FILE))
    }

    /// Gives the real path of the harness's folder, or of the lone settings file.
    pub fn root(&self) -> PathBuf {
        real_path(self.folder.as_ref().unwrap_or(&self.settings))
    }
}

/// Makes a file name for a toolkit, which tells it from toolkits of the same name in other
/// harnesses.
pub fn toolkit_key(name: &str, root: &Path) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let readable: String = name.chars().take(40).map(safe).collect();
    let hash = digest([root.as_os_str().as_encoded_bytes(), name.as_bytes()]);
    format!("{readable}-{}", &hash[..12])
}

/// Resolves the links in as much of an absolute path as exists, so that the result stays the same
/// once the rest is created.
pub fn real_path(path: &Path) -> PathBuf {
    canonical(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}

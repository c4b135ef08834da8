//! The files of a harness that an isolated toolkit may not change, or may not read.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::file_names::{
    ENV_FILE, LOCAL_ENV_FILE, LOCAL_SETTINGS_FILE, LOCK_FILE, SETTINGS_FILE, TOOLKIT_FILE,
    TOOLKITS_FOLDER,
};
use super::secrets::files::{
    SecretsInSettings, has_unstaged_secrets, is_dotenv_name, settings_name,
};
use super::{Location, git, real_path};
use crate::platform::folder_link;

/// The names in a harness's folder that decide what runs, and with which values.
const DECIDING_NAMES: [&str; 7] = [
    SETTINGS_FILE,
    LOCAL_SETTINGS_FILE,
    LOCK_FILE,
    ENV_FILE,
    LOCAL_ENV_FILE,
    TOOLKITS_FOLDER,
    ".kitbag",
];
/// The files that kitbag itself keeps out of git.
const PERSONAL_NAMES: [&str; 3] = [LOCAL_SETTINGS_FILE, ENV_FILE, LOCAL_ENV_FILE];
/// These hold dependencies and what is built, and no secrets of the user's.
const GENERATED_FOLDERS: [&str; 6] =
    ["node_modules", "venv", "__pycache__", "target", "dist", "build"];
const MOST_INNER_FOLDERS: usize = 16;
/// Only this many entries of a folder are looked at, since a larger folder is a server's data.
const MOST_ENTRIES: usize = 1000;

/// What isolation must protect of one harness. Links in these paths are resolved, except that the
/// last part of a path may itself be a link.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Belongings {
    /// The harness's folder, and the link to it if there is one. A lone settings file has none.
    pub folders: Vec<PathBuf>,
    /// The files and folders that decide what runs. Some do not exist.
    pub deciding: Vec<PathBuf>,
    /// The toolkits' folders that lie elsewhere, and are only linked into `toolkits/`.
    pub linked_toolkits: Vec<PathBuf>,
    pub secrets: Vec<SecretFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecretFile {
    pub path: PathBuf,
    /// The real path of the toolkit's folder that holds the file or a link to it. A file of the
    /// harness itself has no owner.
    pub owner: Option<PathBuf>,
    /// A file that git tracks is no secret to anyone who may read the repository, and git needs to
    /// read it.
    pub is_tracked: bool,
}

/// An observer is told of each place before that place is read, so that it can watch the place and
/// miss no later change.
pub trait Observer {
    /// Reports that the creation or replacement of this path matters.
    fn path(&mut self, path: &Path);
    /// Reports that an edit of this file in place matters too, since the file may gain a secret.
    fn content_of(&mut self, file: &Path);
    /// Reports that the files in this folder matter, if `may_hold_secrets` accepts their names.
    fn files_in(&mut self, folder: &Path);
    /// Reports that everything which appears in this folder matters.
    fn everything_in(&mut self, folder: &Path);
}

impl Belongings {
    /// Searches one harness. git is asked about the files that kitbag keeps out of it only if the
    /// harness is `in_use`, since otherwise every start would run git once for each known project.
    pub fn of(location: &Location, in_use: bool, observer: &mut dyn Observer) -> io::Result<Self> {
        let mut found = Self::default();
        let Some(folder) = &location.folder else {
            found.add_deciding(&location.settings, observer);
            observer.content_of(&real_path(&location.settings));
            let settings = SecretsInSettings::read(&location.settings, &location.base);
            if settings.spells_a_secret {
                found.add_secret(&location.settings, None, observer);
            }
            // For a lone settings file, kitbag stores the secrets that it is given in `.env.NAME`
            // beside that file.
            let own_prefix = location.base.join(".env.").to_string_lossy().into_owned();
            for file in settings.variable_files {
                if file.to_string_lossy().starts_with(&own_prefix) {
                    found.add_secret(&file, None, observer);
                }
            }
            found.ask_git(&location.settings, in_use, observer);
            return Ok(found);
        };

        let root = real_path(folder);
        found.folders.push(root.clone());
        if *folder != root {
            found.folders.push(folder.clone());
        }
        for folder in &found.folders {
            observer.path(folder);
        }
        for name in DECIDING_NAMES {
            found.add_deciding(&root.join(name), observer);
        }
        found.add_secrets_in(&root, &location.base, None, observer)?;

        let toolkits = real_path(&root.join(TOOLKITS_FOLDER));
        observer.everything_in(&toolkits);
        for entry in entries(&toolkits)? {
            let toolkit = real_path(&folder_link::through_file(entry.clone()));
            if !toolkit.is_dir() {
                continue;
            }
            if toolkit != entry {
                observer.path(&toolkit);
                found.linked_toolkits.push(toolkit.clone());
            }
            found.add_secrets_in(&toolkit, &toolkit, Some(&toolkit), observer)?;
            found.add_secrets_below(&toolkit, observer)?;
        }
        found.ask_git(&root, in_use, observer);
        Ok(found)
    }

    fn add_deciding(&mut self, path: &Path, observer: &mut dyn Observer) {
        observer.path(path);
        self.deciding.push(path.into());
        if path.is_symlink() {
            let target = real_path(path);
            observer.path(&target);
            self.deciding.push(target);
        }
    }

    /// Adds the secret files directly in `folder`. Relative paths in the folder's settings start at
    /// `base`.
    fn add_secrets_in(
        &mut self,
        folder: &Path,
        base: &Path,
        owner: Option<&Path>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        observer.files_in(folder);
        for file in entries(folder)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let settings_name =
                settings_name(&name).filter(|it| owner.is_none() || *it == TOOLKIT_FILE);
            let is_local_settings = settings_name == Some(LOCAL_SETTINGS_FILE);
            // A Python environment is often a folder called `.env`.
            let mut is_secret = is_local_settings || (is_dotenv_name(&name) && !file.is_dir());
            if settings_name.is_some() {
                observer.content_of(&real_path(&file));
                let settings = SecretsInSettings::read(&file, base);
                is_secret |= settings.spells_a_secret;
                // A file of variables that lies outside the harness is one of the user's ordinary
                // files.
                for named in settings.variable_files.iter().filter(|it| it.starts_with(folder)) {
                    self.add_secret(named, owner, observer);
                }
            }
            if is_secret {
                self.add_secret(&file, owner, observer);
            }
            if name == TOOLKIT_FILE && file.is_symlink() {
                self.add_deciding(&file, observer);
            }
        }
        Ok(())
    }

    /// Adds the `.env` files in the subfolders of a toolkit's folder, nearest first. The search is
    /// bounded, since a start waits for it.
    fn add_secrets_below(&mut self, toolkit: &Path, observer: &mut dyn Observer) -> io::Result<()> {
        let mut folders = VecDeque::from([toolkit.to_owned()]);
        for _ in 0..=MOST_INNER_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            observer.files_in(&folder);
            let Some(listing) = unless_closed(fs::read_dir(&folder))? else { continue };
            for entry in listing.take(MOST_ENTRIES) {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if !name.starts_with('.') && !GENERATED_FOLDERS.contains(&name.as_str()) {
                        folders.push_back(entry.path());
                    }
                } else if folder != toolkit && is_dotenv_name(&name) && entry.path().is_file() {
                    self.add_secret(&entry.path(), Some(toolkit), observer);
                }
            }
        }
        Ok(())
    }

    fn add_secret(&mut self, file: &Path, owner: Option<&Path>, observer: &mut dyn Observer) {
        let path = real_path(file);
        observer.path(&path);
        self.secrets.push(SecretFile { path, owner: owner.map(Path::to_owned), is_tracked: false });
    }

    /// Marks the secret files that git tracks. A file counts as untracked if git cannot say, and so
    /// does a tracked `.env` with secrets that git does not have.
    fn ask_git(&mut self, root: &Path, in_use: bool, observer: &mut dyn Observer) {
        let mut tracked_in_root = None;
        for secret in &mut self.secrets {
            if !in_use && PERSONAL_NAMES.iter().any(|name| secret.path.ends_with(name)) {
                continue;
            }
            secret.is_tracked = if root.is_dir() && secret.path.starts_with(root) {
                let ask = || git::tracked_files(root).unwrap_or_default();
                tracked_in_root.get_or_insert_with(ask).contains(&secret.path)
            } else {
                git::is_tracked(&secret.path).unwrap_or(false)
            };
            let name = secret.path.file_name().unwrap_or_default().to_string_lossy();
            if secret.is_tracked && is_dotenv_name(&name) {
                observer.content_of(&secret.path);
                secret.is_tracked = !has_unstaged_secrets(&secret.path);
            }
        }
    }
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let listing = unless_closed(fs::read_dir(folder))?.into_iter().flatten();
    listing.map(|entry| Ok(entry?.path())).collect()
}

/// Gives `None` for a folder that is absent or that kitbag may not list, since a toolkit cannot
/// list that either. Any other error fails the search.
fn unless_closed(listing: io::Result<fs::ReadDir>) -> io::Result<Option<fs::ReadDir>> {
    let closed = [ErrorKind::NotFound, ErrorKind::NotADirectory, ErrorKind::PermissionDenied];
    match listing {
        Err(error) if closed.contains(&error.kind()) => Ok(None),
        listing => listing.map(Some),
    }
}

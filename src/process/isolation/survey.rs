//! Finds every path on this machine that needs protecting from toolkits.

use std::path::PathBuf;
use std::{env, fs, io};

use crate::harness::file_names::{LOCK_FILE, SETTINGS_FILE, TOOLKIT_FILE};
use crate::harness::{Belongings, Location, Observer, real_path};
use crate::process::is_out_of_files;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;

/// The harnesses and private files that a host or a command is working with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InUse {
    pub harnesses: Vec<Location>,
    /// The endpoint's tokens and keys, and the audit file.
    pub private_files: Vec<PathBuf>,
}

/// What has changed since a survey was taken. The variants are ordered from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    #[default]
    None,
    /// Only files with one of the names in [`SHARED_SETTINGS`] have changed.
    SharedSettings,
    Anything,
}

/// The files that are meant to be committed, and so seldom hold a secret.
pub const SHARED_SETTINGS: [&str; 3] = [SETTINGS_FILE, TOOLKIT_FILE, LOCK_FILE];

/// The paths to protect, as they were at one moment. Symbolic links in them have been resolved.
#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// kitbag's own folders: its state, its cache and its sockets.
    pub private_folders: Vec<PathBuf>,
    pub state_folder: PathBuf,
    pub private_files: Vec<PathBuf>,
    pub in_use: Vec<Belongings>,
    /// The other harnesses that kitbag knows.
    pub others: Vec<Belongings>,
    /// The folders that the user works in. A folder that contains one of them is never made
    /// read-only.
    pub workplaces: Vec<PathBuf>,
}

impl Survey {
    /// Looks at the files. `observer` is told of each path whose change would make the survey out
    /// of date.
    pub fn take(dirs: &Dirs, in_use: &InUse, observer: &mut dyn Observer) -> io::Result<Self> {
        make_folders(dirs);
        let mut survey = Self { state_folder: real_path(&dirs.state), ..Self::default() };
        for folder in [&dirs.state, &dirs.cache].into_iter().chain(&dirs.sockets) {
            survey.private_folders.push(real_path(folder));
        }
        // An audit file may be a terminal, or another device that everybody uses.
        let files = in_use.private_files.iter().filter(|file| file.is_file() || !file.exists());
        survey.private_files = files.map(|file| real_path(file)).collect();
        for path in survey.private_folders.iter().chain(&survey.private_files) {
            observer.path(path);
        }

        survey.workplaces.push(real_path(&dirs.home));
        survey.workplaces.extend(env::current_dir());
        for location in &in_use.harnesses {
            survey.in_use.push(Belongings::of(location, true, observer)?);
            if location.is_project() {
                survey.workplaces.push(location.base.clone());
            }
        }

        for folder in Location::folders_of_records(dirs) {
            observer.path(&folder);
            observer.everything_in(&folder);
        }
        let mut seen = in_use.harnesses.clone();
        for location in Location::ever_met(dirs) {
            if !seen.contains(&location) && location.base.exists() {
                survey.others.push(Belongings::of(&location, false, observer)?);
                seen.push(location);
            }
        }

        // If no descriptor was free, a list of harnesses or an answer of git's may have seemed
        // empty, and the survey would protect too little.
        if is_out_of_files() {
            return Err(crate::platform::open_files::limit_error());
        }
        Ok(survey)
    }

    pub fn hidden_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let secrets = self.in_use.iter().chain(&self.others).flat_map(|it| &it.secrets);
        let secret_files = secrets.filter(|it| !it.is_tracked).map(|it| &it.path);
        self.private_folders.iter().chain(&self.private_files).chain(secret_files)
    }
}

/// Creates kitbag's folders, since only a folder that exists can be protected. Failures are
/// harmless: a toolkit cannot create a folder that kitbag cannot.
fn make_folders(dirs: &Dirs) {
    for folder in [&dirs.state, &dirs.cache].into_iter().chain(dirs.sockets.first()) {
        let _ = create_private_dir(folder);
    }
    let _ = fs::create_dir_all(&dirs.core);
}

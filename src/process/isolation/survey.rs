//! Everything on this machine that needs protecting from toolkits, as the files now are.

use std::path::PathBuf;
use std::{env, fs, io};

use crate::harness::{Belongings, Location, Observer, real_path};
use crate::process::is_out_of_files;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;

/// What a host or command is working with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InUse {
    pub harnesses: Vec<Location>,
    /// The endpoint's tokens and keys, and the audit file.
    pub private_files: Vec<PathBuf>,
}

/// What has changed since a survey, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    #[default]
    None,
    /// Only files with one of the names in [`SHARED_SETTINGS`].
    SharedSettings,
    Anything,
}

/// The files that are meant to be committed, and so seldom hold a secret.
pub const SHARED_SETTINGS: [&str; 3] = ["settings.json", "toolkit.json", "kitbag.lock"];

/// All its paths are real.
#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// kitbag's own folders: its state, its cache and its sockets.
    pub private_folders: Vec<PathBuf>,
    pub state_folder: PathBuf,
    pub private_files: Vec<PathBuf>,
    pub in_use: Vec<Belongings>,
    /// The other harnesses that kitbag knows.
    pub others: Vec<Belongings>,
    /// The folders that the user works in. None that holds one of them is made read-only.
    pub workplaces: Vec<PathBuf>,
}

impl Survey {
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

        // With no descriptor to spare, a list of harnesses or git's answer may have seemed empty.
        if is_out_of_files() {
            return Err(nix::errno::Errno::EMFILE.into());
        }
        Ok(survey)
    }

    pub fn hidden_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let secrets = self.in_use.iter().chain(&self.others).flat_map(|it| &it.secrets);
        let secret_files = secrets.filter(|it| !it.is_tracked).map(|it| &it.path);
        self.private_folders.iter().chain(&self.private_files).chain(secret_files)
    }
}

/// A folder can be protected only once it is there. One that kitbag cannot make, a toolkit cannot either.
fn make_folders(dirs: &Dirs) {
    for folder in [&dirs.state, &dirs.cache].into_iter().chain(dirs.sockets.first()) {
        let _ = create_private_dir(folder);
    }
    let _ = fs::create_dir_all(&dirs.core);
}

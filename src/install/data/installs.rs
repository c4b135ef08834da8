//! One install in a store, `installs/FINGERPRINT-RANDOM/`, and the flags that say what it is.
//!
//! An install is made at its final path, because scripts in it name that path.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::install::data::inventory::{Changes, Inventory, is_folder};
use crate::install::lock::try_lock;
use crate::install::paths::{children, file_name, modified};
use crate::platform::files_in_use::set_modified;
use crate::platform::path_syntax::canonical;
use crate::util::files::{digest, remove_if_there, write_atomically};
use crate::util::temporary::remove_folder;

/// The file that marks an install as finished. Its time says when that was, and it holds the path
/// that the install had then.
pub(super) const MARKER: &str = "kitbag-ready-v1";
/// The file that marks an install for deletion once nothing runs from it.
const REPLACED: &str = "kitbag-replaced";

#[derive(Clone, PartialEq)]
pub(in crate::install) struct Install {
    pub root: PathBuf,
}

/// An install that no host can see yet. If it is dropped without being published, a later sweep
/// deletes it.
pub(in crate::install) struct DraftInstall {
    pub install: Install,
    /// The install's `.unfinished` flag. Its lock tells a draft that is in use from one that a
    /// killed process has left.
    flag: File,
}

impl Install {
    /// Returns the finished installs in `folder`, oldest first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut all: Vec<_> = children(folder).map(|root| Self { root }).collect();
        all.retain(Self::is_finished);
        all.sort_by_cached_key(Self::finished_at);
        all
    }

    /// Returns the unfinished and discarded installs in `folder` that no process is working on.
    /// They hold nothing of value.
    pub fn rubbish_in(folder: &Path) -> Vec<Self> {
        let flags =
            children(folder).filter(|it| it.extension().is_some_and(|it| it == "unfinished"));
        let abandoned = flags.filter(|flag| matches!(try_lock(flag), Ok(Some(_))));
        abandoned.map(|flag| Self { root: flag.with_extension("") }).collect()
    }

    pub fn name(&self) -> &str {
        file_name(&self.root)
    }

    /// Returns the start of the name of every install whose packages have this fingerprint.
    pub fn prefix_for(fingerprint: &str) -> String {
        digest([fingerprint])[..16].to_owned()
    }

    /// Returns the start of this install's name. Installs that were asked for in the same way share
    /// it, as an entry's daily refreshes do.
    pub fn prefix(&self) -> &str {
        self.name().split('-').next().unwrap_or_default()
    }

    pub fn is_finished(&self) -> bool {
        self.finished_at().is_some()
    }

    pub fn finished_at(&self) -> Option<SystemTime> {
        let finished_at = modified(&self.root.join(MARKER))?;
        if self.unfinished_flag().exists() { None } else { Some(finished_at) }
    }

    /// Tells whether the install is still where it was made. Its scripts name that path, so it
    /// cannot run once the user's home folder has been moved.
    pub fn is_in_place(&self) -> bool {
        let made_at = fs::read(self.root.join(MARKER));
        let now = canonical(&self.root);
        made_at
            .is_ok_and(|made_at| now.is_ok_and(|it| it.as_os_str().as_encoded_bytes() == made_at))
    }

    /// Returns how long ago the install was finished, or was last found to be the newest there is.
    pub fn age(&self) -> Duration {
        elapsed_since(self.finished_at())
    }

    pub fn reset_age(&self) {
        touch(&self.root.join(MARKER));
    }

    /// Returns how long ago a server was last started from the install.
    pub fn idle_for(&self) -> Duration {
        elapsed_since(modified(&self.root))
    }

    pub fn note_start(&self) {
        touch(&self.root);
    }

    pub fn changes(&self) -> io::Result<Changes> {
        Changes::of(&self.root)
    }

    pub fn releases(&self) -> io::Result<String> {
        Ok(Inventory::read(&self.root)?.releases(&self.root))
    }

    /// Tells whether the install is just as the installer left it.
    pub fn is_pristine(&self) -> bool {
        self.changes().is_ok_and(|it| it.is_complete && it.written.is_empty())
    }

    /// Deletes the copied data, and whatever a server that never took a call has written. Returns
    /// false if that leaves the install incomplete, because the server has changed a file that came
    /// with it.
    pub fn reset(&self) -> io::Result<bool> {
        let inventory = Inventory::read(&self.root)?;
        let changes = inventory.changes(&self.root)?;
        for path in &changes.written {
            let file = self.root.join(path);
            if !is_folder(&file) {
                remove_if_there(&file)?;
            }
            // New folders go too, since a server may take one that it has made for a sign that it
            // is set up.
            let is_new = |it: &&Path| !inventory.contains(it) && *it != Path::new("");
            for folder in path.ancestors().take_while(is_new) {
                let _ = fs::remove_dir(self.root.join(folder));
            }
        }
        Ok(self.is_pristine())
    }

    pub fn is_replaced(&self) -> bool {
        self.root.join(REPLACED).exists()
    }

    pub fn set_replaced(&self, is_replaced: bool) -> io::Result<()> {
        let flag = self.root.join(REPLACED);
        if !is_replaced {
            return remove_if_there(&flag);
        }
        File::create(flag)?;
        Ok(())
    }

    /// Marks the install as rubbish in one step. Deleting it takes long, and any later kitbag can
    /// finish that.
    pub fn discard(&self) -> io::Result<()> {
        File::create(self.unfinished_flag())?;
        remove_if_there(&self.root.join(MARKER))
    }

    /// Deletes a draft or a discarded install. The flag goes last, so that a later sweep finds
    /// whatever is left.
    pub fn delete(&self) {
        remove_folder(&self.root);
        if !self.root.exists() {
            let _ = fs::remove_file(self.unfinished_flag());
        }
    }

    /// Returns the path of the flag that marks a draft or a discarded install. It stands beside the
    /// install, since an install script could forge the marker inside.
    fn unfinished_flag(&self) -> PathBuf {
        self.root.with_extension("unfinished")
    }
}

impl DraftInstall {
    /// Makes an empty install in `folder`.
    pub fn new(folder: &Path, prefix: &str) -> io::Result<Self> {
        // Another process's sweep may take the flag before it is locked.
        loop {
            let mut builder = tempfile::Builder::new();
            let prefix = format!("{prefix}-");
            let flag = builder.prefix(&prefix).suffix(".unfinished").tempfile_in(folder)?;
            let (flag, path) = flag.keep()?;
            let _ = flag.lock();
            if path.exists() {
                let draft = Self { install: Install { root: path.with_extension("") }, flag };
                return fs::create_dir(&draft.install.root).map(|()| draft);
            }
        }
    }

    /// Lets hosts use the install, which must be pristine.
    pub fn publish(self) -> io::Result<Install> {
        let path = canonical(&self.install.root)?;
        write_atomically(&self.install.root.join(MARKER), path.as_os_str().as_encoded_bytes())?;
        fs::remove_file(self.install.unfinished_flag())?;
        Ok(self.install.clone())
    }
}

impl Drop for DraftInstall {
    fn drop(&mut self) {
        let _ = self.flag.unlock();
    }
}

fn elapsed_since(time: Option<SystemTime>) -> Duration {
    time.and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// A time that cannot be set only makes a refresh or a sweep come sooner.
fn touch(path: &Path) {
    let _ = set_modified(path, SystemTime::now());
}

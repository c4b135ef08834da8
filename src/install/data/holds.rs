//! Tracks which hosts run a toolkit from which install, so that its data moves only when none does.
//!
//! A host keeps the file `users/INSTALL.PID.TOKEN` locked. Its server inherits the lock, because a
//! server whose host was killed may still write as it shuts down. A host that would rather run
//! another version keeps touching its file, which tells the others that it is worth waiting for.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::installs::Install;
use super::store::Store;
use crate::install::paths::{children, file_name, modified};
use crate::platform::files_in_use::set_modified;
use crate::platform::{LockedFile, process};
use crate::util::files::create_private_dir;

/// How long a host counts as leaving after it has touched its file. Ending a process can take 5 s.
const NOTICE: Duration = Duration::from_secs(8);

/// One toolkit in one host.
#[derive(Clone, PartialEq)]
pub(in crate::install) struct Holder {
    pub pid: u32,
    /// A token that tells apart the hosts in one process, and a toolkit's old name from its new
    /// one.
    pub token: String,
}

/// The fact that one holder's processes run from an install.
pub(super) struct Usage {
    pub holder: Holder,
    pub install: String,
    /// True if the holder has recently said that it wants another version.
    pub is_leaving: bool,
}

/// A lock that keeps the data in its install for as long as this, or a process that has inherited
/// its file, exists.
pub struct Hold {
    lock: LockedFile,
    after_release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Holder {
    fn file(&self, store: &Store, install: &Install) -> PathBuf {
        folder(store).join(format!("{}.{}.{}", install.name(), self.pid, self.token))
    }

    /// Takes a hold on `install`. The caller must hold the store's lock. `after_release` is called
    /// once the hold has ended.
    pub(super) fn hold(
        &self,
        store: &Store,
        install: &Install,
        after_release: impl FnOnce() + Send + Sync + 'static,
    ) -> io::Result<Hold> {
        let path = self.file(store, install);
        create_private_dir(&folder(store))?;
        File::create(&path)?.set_modified(SystemTime::UNIX_EPOCH)?;
        let lock = LockedFile::acquire_shared(File::open(&path)?);
        Ok(Hold { lock, after_release: Some(Box::new(after_release)) })
    }

    /// Tells the other hosts that this one is about to leave `install`, if it runs from it.
    pub(super) fn give_notice(&self, store: &Store, install: &Install) {
        let _ = set_modified(&self.file(store, install), SystemTime::now());
    }

    /// Tells whether the host has ended, so that only a server that is shutting down is left.
    pub(super) fn is_orphaned(&self) -> bool {
        process::has_ended(self.pid)
    }
}

impl Usage {
    pub fn all(store: &Store) -> Vec<Self> {
        children(&folder(store)).filter(is_locked).filter_map(Self::of).collect()
    }

    pub fn of_install(store: &Store, install: &Install) -> Vec<Self> {
        let mut all = Self::all(store);
        all.retain(|usage| usage.install == install.name());
        all
    }

    /// Deletes the files of holds that have ended. The caller must hold the store's lock.
    pub fn sweep(store: &Store) {
        for file in children(&folder(store)).filter(|file| !is_locked(file)) {
            let _ = fs::remove_file(file);
        }
    }

    fn of(file: PathBuf) -> Option<Self> {
        let (install, holder) = file_name(&file).split_once('.')?;
        let (pid, token) = holder.split_once('.')?;
        let since_notice = modified(&file)?.elapsed().unwrap_or_default();
        Some(Self {
            holder: Holder { pid: pid.parse().ok()?, token: token.into() },
            install: install.into(),
            is_leaving: since_notice < NOTICE,
        })
    }
}

impl Store {
    /// Tells whether an install that is not live is ready to be given the data.
    pub(in crate::install) fn is_spare(&self, install: &Install) -> bool {
        install.is_finished()
            && Usage::of_install(self, install).is_empty()
            && install.is_pristine()
    }
}

impl AsRef<LockedFile> for Hold {
    fn as_ref(&self) -> &LockedFile {
        &self.lock
    }
}

impl Drop for Hold {
    /// Unlocks the file. Closing it is not enough, since a daemon that the server has left behind
    /// may have it open.
    fn drop(&mut self) {
        self.lock.release();
        if let Some(after_release) = self.after_release.take() {
            after_release();
        }
    }
}

fn folder(store: &Store) -> PathBuf {
    store.folder.join("users")
}

/// A file that cannot be opened, as when there are no descriptors left, counts as locked.
fn is_locked(path: &PathBuf) -> bool {
    match File::open(path) {
        Ok(file) => LockedFile::try_acquire(file).is_none(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

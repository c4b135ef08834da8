//! Tracks which hosts run a toolkit from which install, so that its data moves only when none does.
//!
//! A host keeps the file `users/INSTALL.PID.TOKEN` locked. Its server inherits the lock, because a
//! server whose host was killed may still write as it shuts down. A host that would rather run
//! another version keeps touching its file, which tells the others that it is worth waiting for.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::installs::Install;
use super::store::Store;
use crate::install::paths::{children, file_name, modified};
use crate::util::files::create_private_dir;

/// How long a host counts as leaving after it has touched its file. Ending a process can take 5 s.
const NOTICE: Duration = Duration::from_secs(8);

/// One toolkit in one host.
#[derive(Clone, PartialEq)]
pub(in crate::install) struct User {
    pub pid: u32,
    /// A token that tells apart the hosts in one process, and a toolkit's old name from its new
    /// one.
    pub token: String,
}

/// The fact that one holder's processes run from an install.
pub(super) struct Usage {
    pub user: User,
    pub install: String,
    /// True if the holder has recently said that it wants another version.
    pub is_leaving: bool,
}

/// A lock that keeps the data in its install for as long as this, or a process that has inherited
/// its file, exists.
pub struct Hold {
    file: File,
    after_release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl User {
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
        let file = File::open(&path)?;
        // Some network file systems have no locks; one host can still work there.
        let _ = file.lock_shared();
        Ok(Hold { file, after_release: Some(Box::new(after_release)) })
    }

    /// Tells the other hosts that this one is about to leave `install`, if it runs from it.
    pub(super) fn give_notice(&self, store: &Store, install: &Install) {
        let file = File::open(self.file(store, install));
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Tells whether the host has ended, so that only a server that is shutting down is left.
    pub(super) fn is_orphaned(&self) -> bool {
        let pid = i32::try_from(self.pid).ok().filter(|pid| *pid > 1);
        pid.is_some_and(|pid| kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH))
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
        let (install, user) = file_name(&file).split_once('.')?;
        let (pid, token) = user.split_once('.')?;
        let since_notice = modified(&file)?.elapsed().unwrap_or_default();
        Some(Self {
            user: User { pid: pid.parse().ok()?, token: token.into() },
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

impl AsFd for Hold {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Hold {
    /// Unlocks the file. Closing it is not enough, since a daemon that the server has left behind
    /// may have it open.
    fn drop(&mut self) {
        let _ = self.file.unlock();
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
        Ok(file) => {
            let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            let _ = file.unlock();
            is_locked
        }
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

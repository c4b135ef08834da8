//! Advisory locks on files and folders, by which kitbag's processes take turns.
//!
//! The system releases a lock when its process ends, however it ends, so no lock is ever stale. A
//! wait for a lock that another process holds ends with the lock or with an error, never without
//! both.
//!
//! Some network file systems have no locks at all. One kitbag must still be able to work there, so
//! every lock on them counts as granted. Code that would do harm without a real lock calls
//! [`LockedFile::enforced`].

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::current::file_lock::SystemLock;

/// The pause between two attempts. The system has no call that waits for a lock with a time limit.
const POLL: Duration = Duration::from_millis(10);
/// A process that only checks or tidies up is done sooner than this, so shorter waits are silent.
const SILENT_WAIT: Duration = Duration::from_secs(1);

/// An open file or folder that this process has locked. Dropping it releases the lock.
#[derive(Debug)]
pub struct LockedFile {
    file: File,
    /// The lock, or the error with which a file system without locks has answered.
    lock: io::Result<SystemLock>,
}

impl LockedFile {
    /// Takes the exclusive lock, or returns `None` if another process holds a lock on the file.
    pub fn try_acquire(file: File) -> Option<Self> {
        match SystemLock::try_exclusive(&file) {
            Ok(lock) => Some(Self { file, lock: Ok(lock) }),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(error)) => Some(Self { file, lock: Err(error) }),
        }
    }

    /// Takes the exclusive lock only if that proves that no other process is using the file.
    pub fn if_unused(file: File) -> Option<Self> {
        Self::try_acquire(file)?.enforced().ok()
    }

    /// Blocks the thread until it has the exclusive lock. After `limit` it fails with `TimedOut`.
    ///
    /// Each attempt calls `open`, since the holder may replace the file. `on_long_wait` is called
    /// once, if the wait gets long enough to tell the user about.
    pub fn acquire(
        mut open: impl FnMut() -> io::Result<File>,
        limit: Duration,
        on_long_wait: impl FnOnce(),
    ) -> io::Result<Self> {
        let mut wait = Wait::new(limit, on_long_wait);
        loop {
            match wait.attempt(open()?)? {
                Some(locked) => return Ok(locked),
                None => std::thread::sleep(POLL),
            }
        }
    }

    /// Does the same as [`Self::acquire`], but lets other tasks run while it waits.
    pub async fn acquire_async(
        mut open: impl FnMut() -> io::Result<File>,
        limit: Duration,
        on_long_wait: impl FnOnce(),
    ) -> io::Result<Self> {
        let mut wait = Wait::new(limit, on_long_wait);
        loop {
            match wait.attempt(open()?)? {
                Some(locked) => return Ok(locked),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Blocks the thread until it has the exclusive lock, however long that takes.
    pub fn acquire_without_limit(file: File) -> Self {
        let lock = SystemLock::exclusive(&file);
        Self { file, lock }
    }

    /// Blocks the thread until it has a lock that other processes can hold at the same time. Not
    /// every system can share the lock on a folder.
    pub fn acquire_shared(file: File) -> Self {
        let lock = SystemLock::shared(&file);
        Self { file, lock }
    }

    /// Fails if the file system has no locks, so that this one keeps nobody out.
    pub fn enforced(self) -> io::Result<Self> {
        match &self.lock {
            Ok(_) => Ok(self),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Releases the lock before the file is closed, also for the children that have inherited it.
    pub fn release(&self) {
        if let Ok(lock) = &self.lock {
            lock.release(&self.file);
        }
    }
}

impl Drop for LockedFile {
    /// Closing the file is not enough. The lock would last while any other process has a copy of
    /// the descriptor, as a child does between fork and exec.
    fn drop(&mut self) {
        self.release();
    }
}

/// Locks a temporary file until it is closed, so that [`LockedFile::if_unused`] passes it over. A
/// folder needs a [`LockedFile`] instead.
pub fn mark_in_use(file: &File) {
    // On a file system without locks, `if_unused` passes over every file.
    let _ = SystemLock::exclusive(file);
}

/// The progress of one wait for a lock.
struct Wait<F> {
    began: Instant,
    limit: Duration,
    on_long_wait: Option<F>,
}

impl<F: FnOnce()> Wait<F> {
    fn new(limit: Duration, on_long_wait: F) -> Self {
        Self { began: Instant::now(), limit, on_long_wait: Some(on_long_wait) }
    }

    /// Tries the lock once. `None` means that the caller should pause and try again.
    fn attempt(&mut self, file: File) -> io::Result<Option<LockedFile>> {
        if let Some(locked) = LockedFile::try_acquire(file) {
            return Ok(Some(locked));
        }
        let waited = self.began.elapsed();
        if waited >= self.limit {
            let why = "another kitbag keeps it locked, and may be suspended";
            return Err(io::Error::new(ErrorKind::TimedOut, why));
        }
        if waited >= SILENT_WAIT
            && let Some(on_long_wait) = self.on_long_wait.take()
        {
            on_long_wait();
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::files::open_file_or_folder;
    use crate::platform::permissions::{Writing, open_private};

    #[test]
    fn a_wait_fails_while_the_lock_is_held_and_succeeds_once_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let open = || open_file_or_folder(folder.path());
        let held = LockedFile::try_acquire(open().unwrap()).unwrap();
        let error = LockedFile::acquire(open, 3 * POLL, || {}).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(LockedFile::if_unused(open().unwrap()).is_none());

        // A copy of the descriptor, such as a child has, must not keep the lock alive.
        let _copy = held.file().try_clone().unwrap();
        drop(held);
        LockedFile::acquire(open, Duration::ZERO, || {}).unwrap();
    }

    #[test]
    fn a_lock_keeps_out_other_locks_but_no_reader_or_writer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let open = || open_private(&path, Writing::Append).unwrap();
        let held = LockedFile::if_unused(open()).unwrap();
        assert!(LockedFile::try_acquire(open()).is_none());
        io::Write::write_all(&mut open(), b"text").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"text");
        drop(held);

        let share = || LockedFile::acquire_shared(File::open(&path).unwrap()).enforced().unwrap();
        let [first, second] = [share(), share()];
        drop(first);
        assert!(LockedFile::try_acquire(open()).is_none());
        drop(second);
        assert!(LockedFile::if_unused(open()).is_some());
    }

    #[tokio::test]
    async fn a_long_wait_is_announced_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let open = || open_file_or_folder(folder.path());
        let held = LockedFile::acquire_without_limit(open().unwrap());
        LockedFile::acquire_async(open, Duration::from_secs(60), || drop(held)).await.unwrap();
    }
}

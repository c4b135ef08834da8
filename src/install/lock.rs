//! Keeps two hosts from changing one folder of installs or data at once.
//!
//! The lock is on the folder itself, so it leaves no file behind.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::platform::LockedFile;

const BRIEF_WAIT: Duration = Duration::from_secs(10);

/// Blocks its thread until it has the lock. That suits a lock that is only ever held for some
/// work on files, and never for an install.
pub(super) fn lock_soon(folder: &Path) -> io::Result<LockedFile> {
    LockedFile::acquire(|| File::open(folder), BRIEF_WAIT, || {})
}

/// Returns `None` if another process has the lock.
pub(super) fn try_lock(path: &Path) -> io::Result<Option<LockedFile>> {
    File::open(path).map(LockedFile::try_acquire)
}

//! Keeps two hosts from changing one folder of installs or data at once.
//!
//! The lock is on the folder itself, so it leaves no file behind.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::platform::LockedFile;
use crate::platform::files::open_file_or_folder;

const BRIEF_WAIT: Duration = Duration::from_secs(10);

/// Blocks its thread until it has the lock. That suits a lock that is only ever held for some
/// work on files, and never for an install.
pub(super) fn lock_soon(folder: &Path) -> io::Result<LockedFile> {
    LockedFile::acquire(|| open_file_or_folder(folder), BRIEF_WAIT, || {})
}

/// Returns `None` if another process has the lock.
pub(super) fn try_lock(path: &Path) -> io::Result<Option<LockedFile>> {
    open_file_or_folder(path).map(LockedFile::try_acquire)
}

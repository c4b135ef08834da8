//! Taking turns at changing a folder.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use super::file::unchangeable;
use crate::Diagnostic;
use crate::platform::LockedFile;
use crate::platform::file_status::FileStatus;
use crate::platform::files::open_file_or_folder;

const TIMEOUT: Duration = Duration::from_secs(30);
const ADVICE: &str = "if it is suspended, resume it with `fg`, or end it";

/// A lock on the folder itself. A file in it could not hold the lock, because files are replaced,
/// and a lock file would be litter.
pub struct FolderLock(Option<LockedFile>);

impl FolderLock {
    /// Returns `None` if another process has the lock, or if the folder cannot be opened.
    pub fn try_take(folder: &Path) -> Option<Self> {
        match open_file_or_folder(folder) {
            Ok(file) => LockedFile::try_acquire(file).map(|lock| Self(Some(lock))),
            Err(error) if is_missing(&error) => Some(Self(None)),
            Err(_) => None,
        }
    }

    /// Waits for the lock, and says so after a moment. `holder` describes who may have it.
    pub fn take(folder: &Path, holder: impl Fn() -> String) -> Result<Self, Diagnostic> {
        let shown = folder.display();
        let announce = || {
            tracing::warn!("waiting for {}, which has locked {shown}; {ADVICE}", holder());
        };
        match LockedFile::acquire(|| open_file_or_folder(folder), TIMEOUT, announce) {
            Ok(lock) => Ok(Self(Some(lock))),
            Err(error) if is_missing(&error) => Ok(Self(None)),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                Err(Diagnostic::new(format!("{shown} cannot be changed now"))
                    .cause(format!("{} has kept it locked for 30 s", holder()))
                    .hint(ADVICE))
            }
            Err(error) => Err(unchangeable(folder, &error)),
        }
    }

    /// Tells whether this is the lock of the folder that is now at the path `folder`.
    pub fn covers(&self, folder: &Path) -> bool {
        let Some(lock) = &self.0 else { return false };
        match (FileStatus::of_open(lock.file()), FileStatus::of(folder)) {
            (Ok(locked), Ok(current)) => locked.id() == current.id(),
            _ => false,
        }
    }
}

/// A folder that does not exist has nothing to protect, and so needs no lock.
fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

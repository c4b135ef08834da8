//! The system's own lock on a file or folder, which is `flock`.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};

/// A lock that has been granted. One on a file lasts until it is released or the file is closed.
/// One on a folder may also end when this is dropped.
#[derive(Debug)]
pub struct SystemLock;

impl SystemLock {
    pub fn try_exclusive(file: &File) -> Result<Self, TryLockError> {
        file.try_lock().map(|()| Self)
    }

    pub fn exclusive(file: &File) -> io::Result<Self> {
        Self::retry_if_interrupted(|| file.lock())
    }

    pub fn shared(file: &File) -> io::Result<Self> {
        Self::retry_if_interrupted(|| file.lock_shared())
    }

    pub fn release(&self, file: &File) {
        let _ = file.unlock();
    }

    fn retry_if_interrupted(lock: impl Fn() -> io::Result<()>) -> io::Result<Self> {
        loop {
            match lock() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.map(|()| Self),
            }
        }
    }
}

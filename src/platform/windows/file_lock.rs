//! Advisory locks, made from what Windows has.
//!
//! Its locks on files are mandatory: nobody else can read or write the bytes that are locked. So the
//! lock is on one byte that lies far beyond the end of any file.
//!
//! A folder cannot be locked at all. Its lock is a named event, whose name has the folder's id and
//! which exists only while a process has it open. Such a lock is always exclusive.

use std::fs::{File, TryLockError};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::time::Duration;

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_ALREADY_EXISTS, ERROR_LOCK_VIOLATION, SetLastError,
};
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Threading::CreateEventW;

use super::file_status::FileStatus;
use super::win32::{check, is_error, own, wide};

/// The upper half of the locked byte's offset.
const FAR_OFFSET: u32 = 1 << 30;
const POLL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub enum SystemLock {
    OnFile,
    OnFolder(Mutex<Option<OwnedHandle>>),
}

impl SystemLock {
    pub fn try_exclusive(file: &File) -> Result<Self, TryLockError> {
        let status = FileStatus::of_open(file).map_err(TryLockError::Error)?;
        if status.is_dir() {
            return Self::try_on_folder(&status);
        }
        match Self::on_file(file, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY) {
            Err(error) if is_error(&error, ERROR_LOCK_VIOLATION) => Err(TryLockError::WouldBlock),
            locked => locked.map_err(TryLockError::Error),
        }
    }

    pub fn exclusive(file: &File) -> io::Result<Self> {
        Self::wait_for(file, LOCKFILE_EXCLUSIVE_LOCK)
    }

    pub fn shared(file: &File) -> io::Result<Self> {
        Self::wait_for(file, 0)
    }

    pub fn release(&self, file: &File) {
        match self {
            Self::OnFile => {
                // SAFETY: The handle is open, and the call does not keep the pointer.
                unsafe { UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut far_byte()) };
            }
            Self::OnFolder(event) => *event.lock() = None,
        }
    }

    fn wait_for(file: &File, flags: u32) -> io::Result<Self> {
        let status = FileStatus::of_open(file)?;
        if !status.is_dir() {
            return Self::on_file(file, flags);
        }
        loop {
            match Self::try_on_folder(&status) {
                Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
                locked => return Ok(locked?),
            }
        }
    }

    fn on_file(file: &File, flags: u32) -> io::Result<Self> {
        // SAFETY: The handle is synchronous, so the call is over with the pointer when it returns.
        check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut far_byte()) })?;
        Ok(Self::OnFile)
    }

    fn try_on_folder(folder: &FileStatus) -> Result<Self, TryLockError> {
        // Some network drives give every file the number 0, and one lock would then block all others.
        if folder.number() == 0 {
            return Err(TryLockError::Error(io::ErrorKind::Unsupported.into()));
        }
        // A global name is the same for a user's desktop, SSH sessions and services.
        let name = wide(format!(r"Global\kitbag-lock-{}", folder.id()));
        // SAFETY: The name ends in NUL, and the handle is new.
        let event = unsafe {
            SetLastError(0);
            own(CreateEventW(null(), 0, 0, name.as_ptr()))
        };
        let outcome = io::Error::last_os_error();
        // Access is denied if the holder is another user, or runs as administrator.
        if is_error(&outcome, ERROR_ALREADY_EXISTS) || is_error(&outcome, ERROR_ACCESS_DENIED) {
            return Err(TryLockError::WouldBlock);
        }
        Ok(Self::OnFolder(Mutex::new(Some(event.map_err(TryLockError::Error)?))))
    }
}

fn far_byte() -> OVERLAPPED {
    let mut position = OVERLAPPED::default();
    position.Anonymous.Anonymous.OffsetHigh = FAR_OFFSET;
    position
}

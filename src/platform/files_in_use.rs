//! Files that another process is using.
//!
//! Windows refuses to replace, delete or rename most files that are open, and to rename a folder
//! that holds one or is a process's working directory. Other systems refuse none of that.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

/// Whether a folder cannot be moved or deleted while a process works in it, or watches it.
pub const PINS_FOLDERS: bool = cfg!(windows);

const ACCESS_DENIED: i32 = 5;
const SHARING_VIOLATION: i32 = 32;
const LOCK_VIOLATION: i32 = 33;

/// Tells whether a file could not be opened or read because another process has it to itself.
pub fn is_locked(error: &io::Error) -> bool {
    cfg!(windows) && matches!(error.raw_os_error(), Some(SHARING_VIOLATION | LOCK_VIOLATION))
}

/// Tells whether a rename or a deletion may have been refused because something is in use. Windows
/// often reports that as a lack of rights.
pub fn may_be_in_use(error: &io::Error) -> bool {
    is_locked(error) || (cfg!(windows) && error.raw_os_error() == Some(ACCESS_DENIED))
}

/// Tells whether some process runs this file or has it open, so that it may not be replaceable.
pub fn is_held(file: &Path) -> bool {
    let mut options = File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0);
    cfg!(windows) && options.write(true).open(file).is_err_and(|error| is_locked(&error))
}

/// Sets the time at which a file or folder was modified, even if it is read-only or in use.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;

        use windows_sys::Win32::Storage::FileSystem::{
            FILE_FLAG_BACKUP_SEMANTICS, FILE_WRITE_ATTRIBUTES,
        };
        options.access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    }
    options.read(true).open(path)?.set_modified(time)
}

/// Waits until a file is on the disk. Windows does that only for a file that is open for writing.
pub fn sync(file: &Path) -> io::Result<()> {
    if !cfg!(windows) {
        return File::open(file)?.sync_all();
    }
    let original = fs::metadata(file)?.permissions();
    let mut writable = original.clone();
    #[expect(clippy::permissions_set_readonly_false, reason = "on Windows this is one attribute")]
    writable.set_readonly(false);
    fs::set_permissions(file, writable)?;
    let synced = File::options().write(true).open(file).and_then(|file| file.sync_all());
    fs::set_permissions(file, original).and(synced)
}

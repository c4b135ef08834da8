//! Uses of a file for which the standard library's handles lack a flag or a right on Windows.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::GENERIC_WRITE;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, ReOpenFile,
};

use super::win32::own;

pub fn open_file_or_folder(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// A handle that appends may not shorten its file, so the file is opened a second time.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: The first handle is open, and the second is new.
    let writable = unsafe { own(ReOpenFile(file.as_raw_handle(), GENERIC_WRITE, sharing, 0)) }?;
    File::from(writable).set_len(length)
}

//! What the system knows of a file beyond the portable metadata. Windows tells it only to someone
//! who has the file open.

use std::fs::{File, Metadata};
use std::ops::Deref;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_ID_INFO, FILE_INFO_BY_HANDLE_CLASS, FILE_READ_ATTRIBUTES,
    FileBasicInfo, FileIdInfo, GetFileInformationByHandle, GetFileInformationByHandleEx,
};

use super::win32::check;

/// Windows counts time in steps of 100 ns from 1601. This is the start of 1970.
const UNIX_EPOCH_IN_STEPS: u64 = 116_444_736_000_000_000;

pub struct FileStatus {
    metadata: Metadata,
    id: FileId,
    link_count: u32,
    changed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileId {
    volume: u32,
    number: u128,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct ChangeStamp {
    number: u128,
    size: u64,
    changed: u64,
}

impl FileStatus {
    pub fn of(path: &Path) -> io::Result<Self> {
        Self::open(path, 0)
    }

    pub fn of_entry(path: &Path) -> io::Result<Self> {
        Self::open(path, FILE_FLAG_OPEN_REPARSE_POINT)
    }

    /// A handle that can only read attributes is in nobody's way.
    fn open(path: &Path, flags: u32) -> io::Result<Self> {
        let mut options = File::options();
        options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags);
        Self::of_open(&options.open(path)?)
    }

    pub fn of_open(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let mut info = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: The handle is open, and the call fills in `info`.
        check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut info) })?;
        // ReFS needs the long id. FAT has only the short one, and no time of the last change.
        let number = match ask::<FILE_ID_INFO>(file, FileIdInfo) {
            Ok(long) => u128::from_le_bytes(long.FileId.Identifier),
            Err(_) => (u128::from(info.nFileIndexHigh) << 32) | u128::from(info.nFileIndexLow),
        };
        let changed = match ask::<FILE_BASIC_INFO>(file, FileBasicInfo) {
            Ok(basic) if basic.ChangeTime > 0 => basic.ChangeTime as u64,
            _ => metadata.last_write_time(),
        };
        let id = FileId { volume: info.dwVolumeSerialNumber, number };
        Ok(Self { metadata, id, link_count: info.nNumberOfLinks, changed })
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn number(&self) -> u64 {
        // On ReFS, the upper half numbers the folder in which the file was made.
        let upper = (self.id.number >> 64) as u64;
        self.id.number as u64 ^ upper.rotate_left(32)
    }

    pub fn link_count(&self) -> u64 {
        self.link_count.into()
    }

    pub fn changed_at(&self) -> Option<SystemTime> {
        let steps = self.changed.checked_sub(UNIX_EPOCH_IN_STEPS)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(steps.checked_mul(100)?))
    }

    pub fn change_stamp(&self) -> ChangeStamp {
        ChangeStamp { number: self.id.number, size: self.metadata.len(), changed: self.changed }
    }
}

impl Deref for FileStatus {
    type Target = Metadata;

    fn deref(&self) -> &Metadata {
        &self.metadata
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.volume, self.number)
    }
}

/// Asks for one class of information. `T` is that class's structure, which holds only numbers.
fn ask<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let mut answer = T::default();
    let buffer = (&raw mut answer).cast();
    let length = size_of::<T>() as u32;
    // SAFETY: The handle is open, and the call writes at most `length` bytes.
    check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), class, buffer, length) })?;
    Ok(answer)
}

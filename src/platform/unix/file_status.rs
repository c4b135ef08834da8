//! What the system knows of a file beyond the portable metadata: which file it is, how many names
//! it has, and when it last changed.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The status of a file or folder at one moment. It dereferences to the portable metadata.
pub struct FileStatus(Metadata);

/// Identifies a file on this machine, whatever names it has or is given later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

/// A value that changes whenever its file is written or replaced.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct ChangeStamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl FileStatus {
    /// The status of the file that `path` leads to, through any symbolic links.
    pub fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(Self)
    }

    /// The status of `path` itself, even if it is a symbolic link.
    pub fn of_entry(path: &Path) -> io::Result<Self> {
        fs::symlink_metadata(path).map(Self)
    }

    pub fn of_open(file: &File) -> io::Result<Self> {
        file.metadata().map(Self)
    }

    pub fn id(&self) -> FileId {
        FileId { device: self.0.dev(), inode: self.0.ino() }
    }

    /// The file's number within its file system. Unlike a [`FileId`] it can be stored, since it
    /// stays the same when the file system is mounted again.
    pub fn number(&self) -> u64 {
        self.0.ino()
    }

    /// The number of hard links to the file, its first name included.
    pub fn link_count(&self) -> u64 {
        self.0.nlink()
    }

    /// When the file's content or metadata last changed. A program can set the time of
    /// modification, but not this one.
    pub fn changed_at(&self) -> Option<SystemTime> {
        let seconds = self.0.ctime().try_into().ok()?;
        let nanoseconds = self.0.ctime_nsec().try_into().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds))
    }

    pub fn change_stamp(&self) -> ChangeStamp {
        let changed = (self.0.ctime(), self.0.ctime_nsec());
        ChangeStamp { inode: self.0.ino(), size: self.0.len(), changed }
    }
}

impl Deref for FileStatus {
    type Target = Metadata;

    fn deref(&self) -> &Metadata {
        &self.0
    }
}

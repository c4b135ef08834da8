//! Making symbolic links, and opening files without following any.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::{OpenOptionsExt, symlink_dir, symlink_file};
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ, FILE_SHARE_WRITE,
};

/// Windows lets only an administrator make a symbolic link, unless Developer Mode is on.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    if link.as_ref().with_file_name("").join(&target).is_dir() {
        symlink_dir(target, link)
    } else {
        symlink_file(target, link)
    }
}

/// On Windows these options open a link itself, and not what it leads to.
pub fn no_follow_options() -> OpenOptions {
    let mut options = File::options();
    // A lock needs the right to read.
    options.read(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS);
    options
}

/// Each folder on the way stays open, in a manner that keeps it from being renamed or deleted.
pub fn open_beneath(root: &Path, path: &Path) -> io::Result<File> {
    let mut reached = root.to_owned();
    let mut way = Vec::new();
    for part in path {
        reached.push(part);
        let opened =
            no_follow_options().share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE).open(&reached)?;
        if opened.metadata()?.is_symlink() {
            return Err(io::Error::other(format!("{} is a link", reached.display())));
        }
        way.push(opened);
    }
    super::files::open_file_or_folder(&reached)
}

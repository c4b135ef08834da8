//! Making symbolic links, and opening files without following any.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::{OpenOptionsExt, symlink_file};
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ, FILE_SHARE_WRITE,
};

use crate::platform::path_syntax::ordinary;

/// npm and pnpm make junctions, which cannot be relative.
pub const FOLDER_LINKS_ARE_ABSOLUTE: bool = true;

/// Windows lets only an administrator link to a file, unless Developer Mode is on.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let link = link.as_ref();
    if link.with_file_name("").join(&target).is_dir() {
        return symlink_to_folder(target.as_ref(), link);
    }
    // Windows would not follow a link that has `/` in its text.
    symlink_file(ordinary(target.as_ref().into()), link)
}

/// Makes a junction, which any user may. It holds an absolute path on this machine.
pub fn symlink_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    junction::create(link.with_file_name("").join(target), link).inspect_err(|error| {
        // A junction begins as an empty folder, which stays on a disk that has no junctions.
        if error.kind() != io::ErrorKind::AlreadyExists {
            let _ = fs::remove_dir(link);
        }
    })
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

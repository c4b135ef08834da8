//! Making symbolic links, and opening files without following any.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

/// Makes a symbolic link at `link` that leads to `target`.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Whether the links that installers make to folders hold absolute paths.
pub const FOLDER_LINKS_ARE_ABSOLUTE: bool = false;

/// Does the same as [`symlink`] for a `target` that is or will be a folder.
pub fn symlink_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    symlink(target, link)
}

/// Options for opening a path at which someone else may have put something. Opening fails if the
/// path is a symbolic link, and does not wait for the other end if it is a named pipe.
pub fn no_follow_options() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits());
    options
}

/// Opens the relative `path` under `root` for reading, and fails if any part of it is a symbolic
/// link. Each part is opened from the one before, so a link cannot be swapped in meanwhile.
pub fn open_beneath(root: &Path, path: &Path) -> io::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    // Without this flag, a 32-bit build could not open a file of more than 2 GiB.
    #[cfg(target_os = "linux")]
    let flags = flags | OFlag::O_LARGEFILE;
    let mut opened = File::open(root)?;
    for part in path {
        opened = openat(&opened, part, flags, Mode::empty())?.into();
    }
    Ok(opened)
}

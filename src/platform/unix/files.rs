//! Uses of a file that need more than the standard library's call on some systems.

use std::fs::File;
use std::io;
use std::path::Path;

/// Opens a file or a folder, in order to lock it or to ask about it.
pub fn open_file_or_folder(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Shortens a file, even one that was opened for appending.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

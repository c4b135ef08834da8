//! Appending lines to a file that other hosts append to as well.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use crate::platform::files::truncate;
use crate::platform::permissions::{Visibility, Writing, open_private};
use crate::util::files::create_dir_inheriting_owner;

/// Opens a file for appending. If the file or its folder is missing, it is created so that only its
/// owner can read it.
pub fn open(path: &Path) -> io::Result<File> {
    let open = || open_private(path, Writing::Append);
    open().or_else(|error| {
        create_dir_inheriting_owner(path.parent().ok_or(error)?, Visibility::Private)?;
        open()
    })
}

/// Appends `lines`. The system keeps a single `write` to a file in append mode in one piece, so
/// hosts need no lock. If the disk fills up midway, the part that was written is removed again,
/// unless another host has appended since.
pub fn write(mut file: &File, lines: &[u8]) -> io::Result<()> {
    let written = file.write(lines)?;
    let result = file.write_all(&lines[written..]);
    if result.is_err()
        && let Ok(end) = file.stream_position()
        && file.metadata().is_ok_and(|metadata| metadata.len() == end)
    {
        let _ = truncate(file, end.saturating_sub(written as u64));
    }
    result
}

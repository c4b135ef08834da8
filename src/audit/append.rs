//! Adding lines to a file that other hosts add to as well.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::util::files::create_inherited_dir;

/// Makes the file, and its folder, for the owner alone if they are missing.
pub fn open(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    open().or_else(|error| {
        create_inherited_dir(path.parent().ok_or(error)?, 0o700)?;
        open()
    })
}

/// The system keeps one `write` to a file in append mode in one piece, so hosts need no lock. If
/// the disk fills up in the middle of it, what was written is taken back.
pub fn write(mut file: &File, lines: &[u8]) -> io::Result<()> {
    let written = file.write(lines)?;
    file.write_all(&lines[written..]).inspect_err(|_| {
        if let (Ok(end), Ok(metadata)) = (file.stream_position(), file.metadata())
            && end == metadata.len()
        {
            let _ = file.set_len(end.saturating_sub(written as u64));
        }
    })
}

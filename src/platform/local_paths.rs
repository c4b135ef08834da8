//! The steps of following a path that someone else has chosen, none of which leaves this machine.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::path_syntax::{self, windows};
use super::paths::PROCESS_FOLDER;

/// Fails with the reason unless the path is absolute, and means the same to every program.
pub fn check_absolute(path: &str) -> Result<(), &'static str> {
    if cfg!(windows) {
        windows::check_absolute(path)?;
    } else if !path.starts_with('/') {
        return Err("it is not an absolute path");
    }
    #[cfg(windows)]
    if super::paths::is_on_network_drive(path) {
        return Err(windows::ON_SHARE);
    }
    Ok(())
}

/// Reads a symbolic link or a junction, and fails unless its text is safe to follow.
pub fn read_link(link: &Path) -> io::Result<PathBuf> {
    if cfg!(unix) && link.starts_with(PROCESS_FOLDER) {
        return Err(io::Error::other("its links differ for each process"));
    }
    let target = path_syntax::ordinary(fs::read_link(link)?);
    if cfg!(windows) {
        check_absolute(&link.with_file_name(&target).to_string_lossy())
            .map_err(io::Error::other)?;
    }
    Ok(target)
}

/// Spells the path of something that exists as its disk does, in the right case and with no short
/// names. No part of the path may be a link.
pub fn as_on_disk(path: PathBuf) -> io::Result<PathBuf> {
    if path_syntax::IGNORES_CASE { path_syntax::canonical(path) } else { Ok(path) }
}

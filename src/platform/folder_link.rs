//! A link to a folder that can be committed, and that works on every system.
//!
//! Windows lets few users make symbolic links, so git checks one out there as a link file: a plain
//! file whose whole content is the link's text. kitbag writes the same on Windows, and follows such
//! a file everywhere.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::links::symlink;
use super::path_syntax::{self, windows};

/// No system has a longer link.
const MOST_BYTES: u64 = 4096;

/// Makes a link at `link` to a folder, whose path is absolute or starts with `..`.
pub fn make(target: &Path, link: &Path) -> io::Result<()> {
    if !cfg!(windows) {
        return symlink(target, link);
    }
    if path_syntax::is_on_share(target) {
        return Err(io::Error::other("a link cannot lead to a network share"));
    }
    fs::write(link, path_syntax::with_slashes(target))
}

/// Gives the path to which a link file leads, or `None` if `file` is anything else.
pub fn target_of_file(file: &Path) -> Option<PathBuf> {
    let metadata = fs::symlink_metadata(file).ok()?;
    if !metadata.is_file() || metadata.len() > MOST_BYTES {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let is_path =
        text.starts_with("../") || text.starts_with('/') || windows::starts_at_drive(&text);
    if !is_path || text.contains(char::is_control) || path_syntax::is_on_share(&text) {
        return None;
    }
    let target = file.parent()?.join(text);
    Some(path_syntax::canonical(&target).unwrap_or(target))
}

/// Tells whether `path` is a symbolic link or a link file.
pub fn is_link(path: &Path) -> bool {
    path.is_symlink() || target_of_file(path).is_some()
}

/// Gives the folder to which a link file leads, and any other path as it is.
pub fn through_file(path: PathBuf) -> PathBuf {
    target_of_file(&path).unwrap_or(path)
}

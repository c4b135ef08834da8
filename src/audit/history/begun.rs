//! The files of slow calls that have begun and not ended.
//!
//! Each holds one audit line, and lies beside the segments. Its host deletes it once the call's own
//! line has been written, so the file stays only if that host was killed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::util::signer::random_key;

const PREFIX: &str = "begun-";
const SUFFIX: &str = ".json";

pub fn new_path(folder: &Path) -> PathBuf {
    folder.join(format!("{PREFIX}{}{SUFFIX}", random_key()))
}

pub fn all_in(folder: &Path) -> Vec<PathBuf> {
    let is_begun = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_begun));
    files.map(|entry| entry.path()).collect()
}

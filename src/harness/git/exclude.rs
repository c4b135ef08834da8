//! Finds the file in which a repository keeps the rules of what to ignore that are never committed.

use std::fs;
use std::path::{Path, PathBuf};

use super::repository::Repository;
use crate::Diagnostic;
use crate::harness::location::real_path;

/// Gives the top of the work tree around `path`, and its `info/exclude`, which need not exist.
pub fn exclude_file(path: &Path) -> Result<Option<(PathBuf, PathBuf)>, Diagnostic> {
    let Some(Repository { work_tree, git_dir }) = Repository::around(path)? else {
        return Ok(None);
    };
    // A linked work tree uses the main one's file, and names that one's folder in `commondir`.
    let common = fs::read_to_string(git_dir.join("commondir")).unwrap_or_default();
    Ok(Some((work_tree, real_path(&git_dir.join(common.trim())).join("info/exclude"))))
}

//! Reads a file as git's index has it.

use std::ffi::OsString;
use std::path::Path;

use super::repository::Repository;

/// Gives `None` if the index lacks the file at this real path, or if git cannot say.
pub fn staged_text(file: &Path) -> Option<String> {
    let repository = Repository::around(file).ok()??;
    let mut object = OsString::from(":0:");
    object.push(file.strip_prefix(&repository.work_tree).ok()?);
    let mut command = repository.command(&["cat-file", "blob"]);
    let content = repository.output(command.arg(object), "").ok()?;
    Some(String::from_utf8_lossy(&content).into())
}

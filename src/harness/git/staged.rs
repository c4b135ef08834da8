//! Reads a file as git's index has it.

use std::path::Path;

use super::repository::Repository;
use crate::platform::path_syntax::with_slashes;

/// Gives `None` if the index lacks the file at this real path, or if git cannot say. Its lines
/// end in `\n`, however they were committed.
pub fn staged_text(file: &Path) -> Option<String> {
    let repository = Repository::around(file).ok()??;
    let object = format!(":0:{}", with_slashes(file.strip_prefix(&repository.work_tree).ok()?));
    let mut command = repository.command(&["cat-file", "blob"]);
    let content = repository.output(command.arg(object), "").ok()?;
    Some(String::from_utf8_lossy(&content).replace("\r\n", "\n"))
}

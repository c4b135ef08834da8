//! A change that isolation is known to have refused.

use std::path::PathBuf;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub path: PathBuf,
    /// Whether the process was git. It reports success for a checkout that could not replace a
    /// file, so a server that runs it would report success too.
    pub is_git: bool,
}

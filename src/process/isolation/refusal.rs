//! A change that isolation is known to have refused.

use std::path::PathBuf;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub path: PathBuf,
    /// git reports success for a checkout that could not replace a file, so its server would too.
    pub is_git: bool,
}

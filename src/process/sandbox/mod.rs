//! Confines a process to the files and ports that it was granted.

use std::path::PathBuf;

use crate::harness::Network;

/// All that a confined process may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Confinement {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: Network,
}

//! The part of a launch that is for installers and builds.

use std::collections::{BTreeMap, BTreeSet};

/// What a toolkit's installers and builds are handed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstallerVariables {
    /// Their whole environment.
    pub env: BTreeMap<String, String>,
    /// The names in it that `installEnv` has asked for, which even confined installers get.
    pub asked_for: BTreeSet<String>,
    /// The logins in it that only the user's own settings may use, and not those that came with a
    /// downloaded folder.
    pub not_for_folder: BTreeSet<String>,
    /// The variables that the server has, or that a downloaded folder asks for, and they lack.
    pub withheld: BTreeSet<String>,
    /// What a command needs of `env` if it installs as it starts, as `uv run` does.
    pub for_launcher: BTreeMap<String, String>,
}

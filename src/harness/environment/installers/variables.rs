//! The part of a launch that is for installers and builds.

use std::collections::{BTreeMap, BTreeSet};

/// What a toolkit's installers and builds are handed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstallerVariables {
    /// The whole environment of the installers.
    pub env: BTreeMap<String, String>,
    /// The names in `env` that `installEnv` has asked for, which even confined installers get.
    pub asked_for: BTreeSet<String>,
    /// The logins in `env` that only the user's own settings may use, and not the settings that
    /// came with a downloaded folder.
    pub not_for_folder: BTreeSet<String>,
    /// The variables that the installers do not get, although the server has them or a downloaded
    /// folder asks for them.
    pub withheld: BTreeSet<String>,
    /// The part of `env` that a command needs if it installs as it starts, as `uv run` does.
    pub for_launcher: BTreeMap<String, String>,
}

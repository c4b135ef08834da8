//! What the entries and options of one harness are read against.

use std::path::{Path, PathBuf};

use crate::harness::environment::OwnEnvironment;
use crate::harness::git_source::Checkouts;
use crate::harness::secrets::commands::{CommandOutputs, SecretCommands};
use crate::harness::secrets::dotenv::{DamagedVariables, StoredGiven, StoredValues, Variables};
use crate::harness::{ClientPermissions, Location};

pub struct HarnessContext<'a> {
    pub location: &'a Location,
    /// The harness's real path.
    pub root: PathBuf,
    pub trusted: bool,
    /// This is true if the harness is read as the whole team has it, for the lock. Nothing is then
    /// disabled or shadowed, and an unset variable is empty.
    pub is_shared: bool,
    pub home: &'a Path,
    pub workspace: &'a Path,
    /// The harnesses that a sandbox keeps from its toolkit.
    pub protected: &'a [PathBuf],
    pub environment: &'a OwnEnvironment,
    /// This harness's `.env` and `.env.local`.
    pub stored: &'a StoredValues,
    /// The variables of those files, and of core's.
    pub dotenv_values: &'a Variables,
    /// For a project, the variables whose lines in core's `.env` cannot be read.
    pub damaged_in_core: &'a DamagedVariables,
    /// The `kitbag.secrets` of this harness and of core, which win over `dotenv_values`.
    pub secret_commands: &'a SecretCommands,
    pub command_outputs: &'a CommandOutputs,
    pub checkouts: &'a Checkouts,
    pub client_permissions: &'a ClientPermissions,
}

impl HarnessContext<'_> {
    /// Finds the stored value that was given to this toolkit, and that it takes from this harness's
    /// files alone. A command under `kitbag.secrets` is how a person replaces a stored value, so it
    /// wins.
    pub fn given_to(&self, toolkit: Option<&str>, variable: &str) -> Option<&StoredGiven> {
        if self.secret_commands.contains_key(variable) {
            return None;
        }
        self.stored.given_to(toolkit?, variable)
    }
}

//! How much of isolation is in force on this machine, and for one toolkit.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::support::Support;
use super::system;
use crate::harness::Spec;
use crate::process::sandbox::Unenforced;

/// Runs the proof, the first time. It fails only for a passing cause, such as a lack of memory.
pub fn support() -> io::Result<Support> {
    system::support()
}

/// A file that would give what is missing, with the command that installs it.
pub fn remedy(support: &Support) -> Option<String> {
    support.files.as_ref().and_then(|_| system::remedy())
}

/// What keeps one toolkit's process from other things, as `status` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InForce {
    /// It has only what its sandbox grants.
    Sandbox,
    Full,
    /// It asks for isolation, and this system cannot give all of it.
    Partial,
    Off,
}

impl InForce {
    /// `None` for a toolkit that has no process on this machine.
    pub fn of(spec: &Spec) -> Option<Self> {
        let launch = spec.launch.as_ref()?;
        let is_unconfined = matches!(Unenforced::of(spec), Some(Unenforced::Everything(_)));
        Some(if spec.sandbox.is_some() && !is_unconfined {
            Self::Sandbox
        } else if !launch.isolate {
            Self::Off
        } else if support().is_ok_and(|support| support.gaps().is_empty()) {
            Self::Full
        } else {
            Self::Partial
        })
    }
}

impl fmt::Display for InForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

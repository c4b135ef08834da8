//! How much of isolation is in force on this machine, and for one toolkit.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::support::Support;
use super::system;
use crate::harness::Spec;
use crate::process::sandbox::Unenforced;

/// Finds out which parts of isolation work here. The first call tries them in a child process. It
/// fails only for a temporary cause, such as a lack of memory.
pub fn support() -> io::Result<Support> {
    system::support()
}

/// The text of a system setting that would make the missing parts work, with the command that
/// installs it.
pub fn remedy(support: &Support) -> Option<String> {
    if support.files.is_some() { system::remedy() } else { None }
}

/// How well one toolkit's process is kept from other things, as `status` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InForce {
    /// The process has only what its sandbox grants.
    Sandbox,
    Full,
    /// The toolkit asks for isolation, but this system cannot give all of it.
    Partial,
    /// The toolkit asks for isolation, but this system has none.
    Unenforced,
    Off,
}

impl InForce {
    /// Returns `None` for a toolkit that has no process on this machine.
    pub fn of(spec: &Spec) -> Option<Self> {
        let launch = spec.launch.as_ref()?;
        let is_unconfined = matches!(Unenforced::of(spec), Some(Unenforced::Everything(_)));
        Some(if spec.sandbox.is_some() && !is_unconfined {
            Self::Sandbox
        } else if !launch.isolate {
            Self::Off
        } else {
            match support() {
                Ok(support) if support.everything.is_some() => Self::Unenforced,
                Ok(support) if support.gaps().is_empty() => Self::Full,
                _ => Self::Partial,
            }
        })
    }
}

impl fmt::Display for InForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

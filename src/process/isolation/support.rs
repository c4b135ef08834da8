//! Which parts of isolation have been seen to work on this machine.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::system;
use crate::Diagnostic;
use crate::harness::Spec;
use crate::process::sandbox::Unenforced;

/// For each part, why it is missing and how to get it.
#[derive(Clone, Debug, Default)]
pub struct Support {
    pub(super) files: Option<Diagnostic>,
    pub(super) new_files: Option<Diagnostic>,
    pub(super) environments: Option<Diagnostic>,
}

impl Support {
    /// Runs the proof, the first time. It fails only for a passing cause, such as a lack of memory.
    pub fn here() -> io::Result<Self> {
        system::support()
    }

    /// What toolkits can do here that isolation is meant to prevent, each with its cause and its remedy.
    pub fn gaps(&self) -> Vec<Diagnostic> {
        let parts = [
            (
                &self.files,
                "read each other's secrets and kitbag's own files, and change the settings",
            ),
            (&self.new_files, "add a file of settings where there is none yet"),
            (&self.environments, "read other processes' environments"),
        ];
        let mut gaps = Vec::new();
        for (missing, what) in parts {
            let summary = format!("isolation is incomplete here: toolkits can {what}");
            gaps.extend(missing.clone().map(|why| why.within(summary)));
        }
        gaps
    }

    /// A file that would give what is missing, with the commands that install it.
    pub fn remedy(&self) -> Option<String> {
        self.files.as_ref().and_then(|_| system::remedy())
    }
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
        } else if Support::here().is_ok_and(|support| support.gaps().is_empty()) {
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

//! Keeps a toolkit from what belongs to kitbag and to other toolkits, and leaves it all the rest.
//!
//! A host's [`Isolator`] keeps a survey of what needs protecting (`survey.rs`). From that, each process
//! gets its own rules (`rules.rs`), which the system enforces (`linux/`, `macos.rs`). No part of that is
//! relied on until it has been seen to work on this machine (`support.rs`).

mod hint;
mod isolator;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod rules;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod support;
mod survey;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use isolator::Isolator;
pub(super) use isolator::Member;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub use support::{InForce, Support};
pub use system::run_guard_if_asked;

use super::Command;
use crate::Diagnostic;
use crate::harness::Location;

/// What one toolkit's server, or one of its installers, has to itself.
#[derive(Clone, Debug, Default)]
pub struct Own {
    /// The harness that declares the toolkit. A package that is being added has none yet.
    pub harness: Option<Location>,
    /// Its folder and any copies of that. It may change all in them but `toolkit.json`.
    pub folders: Vec<PathBuf>,
    /// Its installs, and other places among kitbag's own that it needs.
    pub installs: Vec<PathBuf>,
    /// Its `envFile`s, whose values it has in any case.
    pub env_files: Vec<PathBuf>,
    /// An installer sees none of the toolkit's secrets, and writes nothing beside the settings.
    pub is_installer: bool,
}

/// The isolation of the processes that are started from one command.
#[derive(Clone)]
pub struct Isolation {
    isolator: Arc<Isolator>,
    own: Arc<Own>,
    refusals: Arc<system::GitRefusals>,
}

impl Isolation {
    /// Returns once every change of the files that came before is reflected in what the processes see.
    /// So no call reaches a toolkit between the saving of a secret and its hiding.
    pub async fn catch_up(&self) -> Result<(), Diagnostic> {
        if self.isolator.is_up_to_date() {
            return Ok(());
        }
        let caught_up = Box::pin(self.isolator.clone().catch_up_for(self.own.clone())).await;
        caught_up.map_err(|error| {
            Diagnostic::new("its isolation could not be renewed after a change of files")
                .caused_by(&error)
                .hint("try again, or restart it with `kitbag sync`")
        })
    }

    /// Says so if isolation may have caused an error with this text, of a process of `program`.
    pub fn hint_for(&self, error: &str, program: &Path) -> Option<&'static str> {
        const SETUID: u32 = 0o4000;
        if program.metadata().is_ok_and(|file| file.mode() & SETUID != 0) {
            return Some(hint::PRIVILEGES);
        }
        hint::for_error(error, &self.isolator.names_in_errors())
    }

    /// Says what git was not allowed to change since the last time. git reports success for a
    /// checkout that could not replace a file, so its server would too.
    pub fn take_git_failure(&self) -> Option<String> {
        let paths = self.refusals.take();
        (!paths.is_empty()).then(|| hint::for_git(&paths))
    }

    /// Starts `command` in isolation. `finish` adds all but the program, and spawns it.
    pub(super) fn spawn<T>(
        &self,
        command: &Command,
        finish: impl FnOnce(tokio::process::Command) -> io::Result<(tokio::process::Child, T)>,
    ) -> io::Result<((tokio::process::Child, T), Member)> {
        self.isolator.admit(&self.own, command, &self.refusals, finish)
    }
}

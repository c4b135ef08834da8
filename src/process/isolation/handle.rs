//! One toolkit's isolation, as its commands and its calls use it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::{Isolator, Member, Own, RefusedChanges, Start, hint, system};
use crate::Diagnostic;
use crate::platform::permissions::runs_as_its_owner;
use crate::util::blocking::unblock;

/// The isolation of the processes that are started from one command.
#[derive(Clone)]
pub struct Isolation {
    isolator: Arc<Isolator>,
    own: Arc<Own>,
    reports: Arc<system::Reports>,
}

impl Isolation {
    /// Does the slow part of isolating a toolkit, off the thread that serves calls.
    pub async fn new(isolator: &Arc<Isolator>, own: Own) -> Self {
        let own = Arc::new(own);
        // Failures are ignored here. Both steps run again when the process is spawned, and report
        // them then.
        let _ = unblock(system::prove).await;
        let _ = isolator.clone().catch_up_for(own.clone()).await;
        Self { isolator: isolator.clone(), own, reports: Arc::default() }
    }

    /// Waits until the processes' isolation reflects every change of files so far. Each call to a
    /// toolkit waits for this, so none can reach it after a secret has been saved and before that
    /// secret is hidden.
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

    /// Returns a hint if isolation may be why a process of `program` has failed with this error.
    pub fn hint_for(&self, error: &str, program: &Path) -> Option<&'static str> {
        if cfg!(windows) {
            // Nothing is enforced there, so isolation is never the cause.
            return None;
        }
        if runs_as_its_owner(program) {
            return Some(hint::PRIVILEGES);
        }
        hint::for_error(error, &self.isolator.names_in_errors())
    }

    /// Takes the changes of files that the processes have been refused since this was last called,
    /// if there are any.
    pub fn take_refused(&self) -> Option<RefusedChanges> {
        RefusedChanges::of(&self.reports.take())
    }

    /// Starts a process in isolation. `finish` is given a command that has only its program, and
    /// must complete and spawn it.
    pub(in crate::process) fn spawn<T>(
        &self,
        start: &Start,
        finish: impl FnOnce(tokio::process::Command) -> io::Result<(tokio::process::Child, T)>,
    ) -> io::Result<((tokio::process::Child, T), Member)> {
        self.isolator.admit(&self.own, start, &self.reports, finish)
    }
}

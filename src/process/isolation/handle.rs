//! One toolkit's isolation, as its commands and its calls use it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use super::{Isolator, Member, Own, Refused, Start, hint, system};
use crate::Diagnostic;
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
        // Whatever fails here is tried again, and reported, when the process is spawned.
        let _ = unblock(system::prove).await;
        let _ = isolator.clone().catch_up_for(own.clone()).await;
        Self { isolator: isolator.clone(), own, reports: Arc::default() }
    }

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

    /// What its processes have been refused since the last time, if anything.
    pub fn take_refused(&self) -> Option<Refused> {
        Refused::of(&self.reports.take())
    }

    /// Starts a process in isolation. `finish` adds all but the program, and spawns it.
    pub(in crate::process) fn spawn<T>(
        &self,
        start: &Start,
        finish: impl FnOnce(tokio::process::Command) -> io::Result<(tokio::process::Child, T)>,
    ) -> io::Result<((tokio::process::Child, T), Member)> {
        self.isolator.admit(&self.own, start, &self.reports, finish)
    }
}

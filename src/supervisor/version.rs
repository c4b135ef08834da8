//! One version of a toolkit, installed and ready to be started any number of times.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::task::spawn_blocking;

use super::failure::{FailureKind, ToolkitFailure};
use crate::Diagnostic;
use crate::catalog::cache::{Cached, CachedList};
use crate::harness::{Plan, Spec};
use crate::install::{Hold, InstallHost, Installer, Prepared};
use crate::mcp::Era;
use crate::mcp::listing::Listing;
use crate::process::Log;
use crate::upstream::Connection;
use crate::util::dirs::Dirs;

pub struct InstalledVersion {
    pub spec: Arc<Spec>,
    /// A digest of its folder's source.
    pub source: String,
    /// The install and its command, or `None` for a remote server.
    pub prepared: Option<Prepared>,
    pub log: Log,
    /// The era that the version speaks, if the other is known not to work.
    pub found_era: Option<Era>,
}

impl InstalledVersion {
    /// Installs the version, and returns the holds for its first process. A trial has no `host`.
    pub async fn install(
        &mut self,
        installer: &Installer,
        plan: &Plan,
        host: Option<&dyn InstallHost>,
    ) -> Result<Vec<Arc<Hold>>, ToolkitFailure> {
        let prepared = installer.prepare(&self.spec, &self.source, &self.log, plan, host).await;
        let prepared = prepared.map_err(|why| self.could_not_start(FailureKind::Permanent, why))?;
        if let Some(source) = &prepared.source_after_build {
            self.source.clone_from(source);
        }
        Ok(self.prepared.insert(prepared).take_holds())
    }

    /// Takes the holds for a further process. Returns `None` if the data has moved to another
    /// install, so that the version has to be installed again.
    pub async fn hold_again(
        &self,
        installer: &Installer,
    ) -> Result<Option<Vec<Arc<Hold>>>, ToolkitFailure> {
        let Some(prepared) = &self.prepared else { return Ok(Some(Vec::new())) };
        let holds = installer.hold_again(&self.spec, prepared).await;
        holds.map_err(|why| self.could_not_start(FailureKind::Start, why))
    }

    /// Makes a version that has started the toolkit's own. Returns false if it has to be installed
    /// and started again, since its predecessor has written its first data meanwhile.
    pub async fn confirm(&mut self, dirs: &Dirs) -> Result<bool, ToolkitFailure> {
        let Some(prepared) = &mut self.prepared else { return Ok(true) };
        let confirmed = prepared.confirm(dirs, &self.spec).await;
        confirmed.map_err(|why| self.could_not_start(FailureKind::Permanent, why))
    }

    /// Makes an error that says `what` happened to the version's process, and quotes its `stderr`.
    pub fn describe(&self, what: impl std::fmt::Display, stderr: &str) -> Diagnostic {
        let label = self.prepared.as_ref().map_or("it", |prepared| &prepared.label);
        let why = Diagnostic::new(format!("{label} {what}"));
        if stderr.trim().is_empty() { why } else { why.cause(stderr) }
    }

    /// Writes a line of kitbag's own to the toolkit's log.
    pub fn note(&self, text: &str) {
        for line in text.lines() {
            self.log.line(format!("kitbag: {line}").as_bytes());
        }
    }

    pub fn could_not_start(&self, kind: FailureKind, why: Diagnostic) -> ToolkitFailure {
        let failure = ToolkitFailure::of(&self.spec, "could not start", kind, why);
        for line in failure.why.to_string().lines().take(2) {
            self.note(line);
        }
        failure
    }

    pub async fn cache_lists(&self, dirs: &Dirs, connection: &Connection, listing: Arc<Listing>) {
        let capabilities = connection.identity.capabilities.text().to_owned();
        let record = CachedList {
            capabilities,
            source: self.source.clone(),
            made: SystemTime::now(),
            listing,
        };
        let dirs = dirs.clone();
        let spec = self.spec.clone();
        let era = self.found_era;
        let _ = spawn_blocking(move || Cached::store(&dirs, &spec, era, record)).await;
    }
}

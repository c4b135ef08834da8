//! A trial's version while it runs, for `kitbag check` to call it and to watch it end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connect::Connected;
use super::instance::hints::with_hint;
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::mcp::caller::Caller;
use crate::mcp::listing::Listing;
use crate::mcp::{Era, Object, Request};
use crate::process::sandbox::describe_refusals;
use crate::util::timeout::timeout;

/// Dropping this stops the version's process.
pub struct TrialRun<'a> {
    pub(super) version: &'a InstalledVersion,
    pub(super) connected: Connected,
}

impl TrialRun<'_> {
    pub fn listing(&self) -> &Arc<Listing> {
        &self.connected.listing
    }

    pub fn era(&self) -> Era {
        self.connected.connection.era()
    }

    pub fn has_ended(&self) -> bool {
        self.connected.connection.has_ended()
    }

    /// Sends a request as it is. The caller must have applied the toolkit's rules.
    pub async fn call(&self, request: Request, caller: &Arc<Caller>) -> Result<Object, Diagnostic> {
        let Self { version, connected: Connected { connection, link, process, .. } } = self;
        let ending = async {
            let Some(process) = process else { return std::future::pending().await };
            process.ending(link, |exit| version.describe(exit, &exit.stderr)).await
        };
        if let Some(isolation) =
            version.prepared.as_ref().and_then(|it| it.command.isolation.as_ref())
        {
            isolation.catch_up().await?;
        }
        let began = Instant::now();
        let outcome = tokio::select! {
            biased;
            outcome = connection.call(request, caller, version.spec.lifecycle.call_timeout) => outcome,
            why = ending => return Err(why),
        };
        let Some(prepared) = &version.prepared else { return Ok(outcome?) };
        let confinement = prepared.command.confinement.as_ref();
        let hosts = confinement.map(|it| it.refused.since(began)).filter(|hosts| !hosts.is_empty());
        let refused = hosts.and_then(|hosts| describe_refusals(&version.spec.name, &hosts));
        Ok(with_hint(outcome, &prepared.command, refused.as_deref())?)
    }

    /// Closes the input of a server on stdio, and tells whether it is still running after `limit`.
    pub async fn outlives_its_input(self, limit: Duration) -> bool {
        let Connected { link, process, .. } = &self.connected;
        let Some(process) = process.as_ref().filter(|_| self.version.spec.remote.is_none()) else {
            return false;
        };
        link.close().await;
        timeout(limit, process.exited()).await.is_err()
    }
}

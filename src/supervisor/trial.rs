//! A trial installs and starts a version of a toolkit that no settings file names yet, beside any
//! running host. It runs on throw-away copies of the toolkit's data.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::connect::{self, Connector};
use super::context::{PrimaryClient, SupervisorContext};
use super::directory::ActivePlan;
use super::instance::InstanceUid;
use super::machine::InstanceKey;
use super::review;
use super::toolkit::Toolkit;
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::catalog::cache::{Cached, CachedList};
use crate::catalog::changes::{self, NewList};
use crate::catalog::{Accepted, Difference, Variant};
use crate::harness::{Plan, Spec, source_digest};
use crate::install::{Purpose, Store};
use crate::mcp::listing::Listing;
use crate::process::Log;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

/// A version that is being tried. Dropping it leaves the toolkit's present install as it was.
pub struct Trial {
    context: Arc<SupervisorContext>,
    version: InstalledVersion,
    /// What the version listed, once it has been started.
    pub listing: Option<Arc<Listing>>,
}

impl Trial {
    /// Installs `spec`. The trial is held to the limits in `plan`, as the version will be in a
    /// host.
    pub async fn install(dirs: &Dirs, plan: &Plan, spec: Arc<Spec>) -> Result<Self, Diagnostic> {
        let context = Arc::new(SupervisorContext::new(dirs.clone()));
        context.directory.publish(ActivePlan { plan: plan.clone(), ..ActivePlan::default() });
        context.fetch_secrets(&spec, Instant::now()).await?;
        let folder = spec.folder.clone();
        let source =
            unblock(move || folder.as_deref().map(source_digest)).await.unwrap_or_default();
        let log = Log::new(dirs, &spec, &plan.options.limits);
        let mut version = InstalledVersion { spec, source, prepared: None, log, found_era: None };
        let installed = version.install(&context.installer, plan, None).await;
        installed.map_err(|failure| failure.explain())?;
        Ok(Self { context, version, listing: None })
    }

    /// Starts the version, takes its lists, and stops it again.
    pub async fn start(&mut self) -> Result<(), Diagnostic> {
        let Self { context, version, .. } = &*self;
        let toolkit = &Arc::new(Toolkit::new(&version.spec.name, mpsc::unbounded_channel().0));
        let client = &context.primary_client();
        let processes = &TaskTracker::new();
        // An exclusive toolkit waits for its earlier processes, and a tracker's wait ends only once
        // it is closed.
        processes.close();
        let key = InstanceKey::Main;
        let connector = Connector {
            context,
            toolkit,
            key,
            instance: InstanceUid::next(),
            known_era: None,
            version,
            client,
            processes,
            holds: &[],
            began: Instant::now(),
        };
        let listed =
            connect::connect(&connector).await.map(|it| (it.listing.clone(), it.found_era));
        context.tasks.close();
        context.tasks.wait().await;
        let (listing, era) = listed.map_err(|failure| failure.explain())?;
        self.listing = Some(listing);
        self.version.found_era = era;
        Ok(())
    }

    /// Returns how the version's definitions differ from the accepted ones of the `old` version, or
    /// `None` if it has not been started.
    pub fn difference(&self, old: (&Spec, &Listing)) -> Option<Difference> {
        let new = self.listing.as_ref()?;
        let capabilities = &self.context.capabilities();
        let mut difference = changes::of_update(&self.context.dirs, old, new, capabilities);
        difference.mask(&self.version.spec.secrets);
        Some(difference)
    }

    /// Accepts the version's definitions. The user must have been shown their
    /// [difference](Self::difference).
    pub fn accept(&self) -> Result<(), Diagnostic> {
        let Some(listing) = &self.listing else { return Ok(()) };
        let spec = &self.version.spec;
        let variant = Variant::new(spec, &self.context.capabilities());
        Accepted::edit(&self.context.dirs, spec, |it, _| it.accept(&variant, listing, |_, _| true))
    }

    /// Lets hosts use the version's install. `purpose` tells them what to do with the toolkit's
    /// data when that moves there. Returns the toolkit's store, if it has its installs in one.
    pub fn offer(&mut self, purpose: Purpose) -> Result<Option<Store>, Diagnostic> {
        self.version.prepared.as_mut().map_or(Ok(None), |prepared| prepared.offer(Some(purpose)))
    }

    /// Makes this version the toolkit's own, and caches its lists if it was started.
    pub fn keep(self) {
        let Self { context, version, listing } = self;
        let InstalledVersion { spec, source, prepared, found_era, .. } = version;
        if let Some(prepared) = prepared {
            prepared.keep(listing.is_some());
        }
        if let Some(listing) = listing {
            let mut listing = Arc::unwrap_or_clone(listing);
            let list = NewList {
                capabilities: context.capabilities(),
                source: Some(source.clone()),
                harness: review::follow_harness(&context.dirs, &spec),
                ..NewList::default()
            };
            list.mark(&context.dirs, &spec, &mut listing, None);
            let record = CachedList {
                capabilities: list.capabilities,
                source,
                made: SystemTime::now(),
                listing: Arc::new(listing),
            };
            Cached::store(&context.dirs, &spec, found_era, record);
        }
    }

    /// Deletes the version's install.
    pub fn discard(self) {
        if let Some(prepared) = self.version.prepared {
            prepared.discard();
        }
    }

    /// Returns what a toolkit listed at its last start. If lists are cached for several clients, it
    /// takes those that suit the capabilities which a trial announces.
    pub fn cached_listing(dirs: &Dirs, spec: &Spec) -> Option<Arc<Listing>> {
        let client = PrimaryClient::default();
        let cached = Cached::load(dirs, spec);
        cached.best(client.identity.capabilities.text()).map(|record| record.listing.clone())
    }
}

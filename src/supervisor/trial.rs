//! A trial installs and starts a version of a toolkit beside any running host, before an update or
//! for a check. It runs on throw-away copies of the toolkit's data.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::connect::{self, Connected, Connector};
use super::context::{PrimaryClient, SupervisorContext};
use super::directory::ActivePlan;
use super::failure::ToolkitFailure;
use super::instance::InstanceUid;
use super::machine::{InstanceKey, StartPolicy};
use super::review;
use super::toolkit::Toolkit;
use super::trial_run::TrialRun;
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::catalog::cache::{Cached, CachedList};
use crate::catalog::changes::{self, NewList};
use crate::catalog::{Accepted, Difference, Variant};
use crate::harness::{Plan, Spec, source_digest};
use crate::install::{Purpose, Store};
use crate::mcp::listing::Listing;
use crate::process::Log;
use crate::upstream::Tap;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

/// Tells whether a toolkit cannot run twice, so that it must not be tried beside a host.
pub fn is_exclusive(spec: &Spec) -> bool {
    StartPolicy::of(spec).exclusive
}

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
        let isolator = context.installer.isolator.clone();
        let mut harnesses: Vec<_> = plan.specs().map(|spec| spec.harness.clone()).collect();
        harnesses.dedup();
        let private_files = plan.private_files.clone();
        unblock(move || isolator.follow_plan(harnesses, private_files)).await;
        context.fetch_secrets(&spec, Instant::now()).await?;
        let folder = spec.folder.clone();
        let source =
            unblock(move || folder.as_deref().map(source_digest)).await.unwrap_or_default();
        let log = Log::new(dirs, &spec, &plan.options.limits);
        let mut version = InstalledVersion { spec, source, prepared: None, log, found_era: None };
        if version.spec.launch.is_some() {
            let installed = version.install(&context.installer, plan, None).await;
            installed.map_err(|failure| failure.explain())?;
        }
        Ok(Self { context, version, listing: None })
    }

    /// Starts the version, takes its lists, and stops it again.
    pub async fn start(&mut self) -> Result<(), Diagnostic> {
        let listed = self.connect().await.map(|it| (it.listing.clone(), it.found_era));
        self.wait_for_exit().await;
        let (listing, era) = listed.map_err(|failure| failure.explain())?;
        self.listing = Some(listing);
        self.version.found_era = era;
        Ok(())
    }

    /// Starts the version, and keeps it running until the result is dropped.
    pub async fn run(&self) -> Result<TrialRun<'_>, Diagnostic> {
        let connected = self.connect().await.map_err(|failure| failure.explain())?;
        Ok(TrialRun { version: &self.version, connected })
    }

    /// Waits until the processes that have been stopped are gone.
    pub async fn wait_for_exit(&self) {
        self.context.tasks.close();
        self.context.tasks.wait().await;
    }

    pub fn tap(&self) -> &Tap {
        &self.context.tap
    }

    async fn connect(&self) -> Result<Connected, ToolkitFailure> {
        let Self { context, version, .. } = self;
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
        connect::connect(&connector).await
    }

    /// Names the tools in `listing` that have changed or appeared since the user last accepted the
    /// toolkit's definitions.
    pub fn unaccepted_tools(&self, listing: &Listing) -> Vec<String> {
        let Self { context, version, .. } = self;
        let capabilities = context.capabilities();
        let old = (&*version.spec, listing);
        let tools = changes::of_update(&context.dirs, old, listing, &capabilities).tools;
        tools.changed.into_iter().map(|tool| tool.name).chain(tools.added).collect()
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

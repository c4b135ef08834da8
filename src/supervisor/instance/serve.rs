//! Looks after an instance that has come up: keeps its lists current, and reports when it has gone
//! idle or has ended.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::staleness::Staleness;
use super::task::InstanceTask;
use super::{Instance, InstanceIdentity, Ownership};
use crate::Diagnostic;
use crate::mcp::listing::Listing;
use crate::supervisor::connect::Connected;
use crate::supervisor::failure::{FailureKind, ToolkitFailure};
use crate::supervisor::machine::{Event, InstanceKey};
use crate::supervisor::message::ActorMessage;
use crate::supervisor::owner::LONGEST_ABSENCE;
use crate::supervisor::review;
use crate::supervisor::version::InstalledVersion;
use crate::util::latest::Latest;

/// The least time between two listings, however often a toolkit announces changes.
const RELIST_PAUSE: Duration = Duration::from_millis(50);
/// How often an idle instance that has to stay is looked at again.
const IDLE_RECHECK: Duration = Duration::from_secs(1);
/// How often an owner's instance looks whether its owner has been absent for too long.
const ABSENCE_RECHECK: Duration = Duration::from_secs(30);
/// How often an instance that runs an old version asks whether other hosts still need it to.
const HELD_BACK_RECHECK: Duration = Duration::from_millis(500);

impl InstanceTask {
    /// Hands the instance to the actor, and looks after it until it ends.
    pub(super) async fn serve(&self, version: Arc<InstalledVersion>, connected: Connected) {
        let Connected { connection, listing, link, process, folder, staleness, .. } = connected;
        if self.key == InstanceKey::Main {
            version.cache_lists(&self.context.dirs, &connection, listing.clone()).await;
        }
        let own = self.owner.clone().map(|owner| {
            let listing = Latest::new(Listing::clone(&listing));
            Ownership { owner, listing }
        });
        let identity = InstanceIdentity { id: self.id, uid: self.uid, key: self.key };
        let instance =
            Instance::new(identity, own, version.clone(), folder, connection, staleness.clone());
        let dropped = instance.dropped.clone();
        let unresponsive = instance.unresponsive.clone();
        let instance = Arc::new(instance);
        let (handled, was_handled) = oneshot::channel();
        let weak = Arc::downgrade(&instance);
        self.toolkit.send(ActorMessage::StartSucceeded(instance, listing.clone(), handled));
        let _ = was_handled.await;

        let ending = async {
            let Some(process) = &process else {
                // Calls to a remote server have streams of their own, which may yet finish.
                self.report_end(&version, link.ended().await);
                return pending().await;
            };
            let why = process.ending(&link, |exit| version.describe(exit, &exit.stderr)).await;
            match &version.prepared {
                Some(prepared) => prepared.explain_crash(why).await,
                None => why,
            }
        };
        let why = tokio::select! {
            biased;
            () = self.context.stopping.cancelled() => Diagnostic::new("kitbag is shutting down"),
            why = ending => why,
            () = unresponsive.cancelled() => Diagnostic::new("it stopped answering"),
            () = dropped.cancelled() => Diagnostic::new("it was replaced"),
            () = self.handle.kill.cancelled() => Diagnostic::new("it was stopped for a reload"),
            never = self.keep_lists_current(&staleness, &listing) => match never {},
            never = self.report_idleness(&weak) => match never {},
            never = self.report_absence(&weak) => match never {},
            never = self.wait_for_other_hosts(&version) => match never {},
        };
        review::note_stop(&self.context, &version.spec, &self.processes);
        review::end_excuses(&self.context, &self.toolkit, self.id);
        self.report_end(&version, why.clone());
        link.end(&why);
    }

    /// Lists again whenever the toolkit says that something changed.
    async fn keep_lists_current(&self, staleness: &Staleness, first: &Listing) -> Infallible {
        loop {
            staleness.marked().await;
            if self.provides_lists()
                && let Some(instance) = self.serving_instance()
            {
                self.list_again(&instance, first).await;
            }
            staleness.clear();
            self.context.directory.notify();
            sleep(RELIST_PAUSE).await;
        }
    }

    async fn list_again(&self, instance: &Instance, first: &Listing) {
        let Instance { version, connection, .. } = instance;
        let listing = match connection.list(version.spec.lifecycle.start_timeout).await {
            Ok(listing) => listing,
            Err(failure) => {
                let why = Diagnostic::from(failure);
                return version.note(&format!("it could not list again: {why}"));
            }
        };
        let listing =
            review::mark_again(&self.context, &self.toolkit, instance, first, listing).await;
        if self.serving_instance().is_none() {
            return;
        }
        let directory = &self.context.directory;
        let has_changed = directory.replace_listing(&self.toolkit, self.key, listing.clone());
        if has_changed && self.key == InstanceKey::Main {
            version.cache_lists(&self.context.dirs, connection, listing).await;
        }
    }

    /// Returns this task's instance while it takes calls, and `None` once it is being drained.
    fn serving_instance(&self) -> Option<Arc<Instance>> {
        self.toolkit.instance(self.key).filter(|instance| instance.id == self.id)
    }

    async fn report_idleness(&self, instance: &Weak<Instance>) -> Infallible {
        while let Some(idle_at) = instance.upgrade().and_then(|it| it.idle_at()) {
            if idle_at > Instant::now() {
                sleep_until(idle_at).await;
                continue;
            }
            if !self.is_subscribed() {
                self.toolkit.report(Event::WentIdle(self.id));
            }
            sleep(IDLE_RECHECK).await;
        }
        pending().await
    }

    /// Gives up an instance whose owner may have left without a word, and has not used it for long.
    /// One with a subscription stays until the owner's session expires.
    async fn report_absence(&self, instance: &Weak<Instance>) -> Infallible {
        let Some(owner) = &self.owner else { return pending().await };
        loop {
            sleep(ABSENCE_RECHECK).await;
            let is_long_absent =
                owner.absent_since().is_some_and(|since| since.elapsed() >= LONGEST_ABSENCE);
            let is_unused = instance.upgrade().is_some_and(|instance| !instance.is_leased());
            if is_long_absent && is_unused && !self.is_subscribed() {
                self.toolkit.report(Event::OwnerLeft(self.id));
            }
        }
    }

    /// Tells the actor when an instance can move to a newer version. It runs the old one for as
    /// long as other hosts use that version's data.
    async fn wait_for_other_hosts(&self, version: &InstalledVersion) -> Infallible {
        let Some(prepared) = version.prepared.as_ref().filter(|it| it.is_held_back()) else {
            return pending().await;
        };
        loop {
            sleep(HELD_BACK_RECHECK).await;
            // `may_move` tells the other hosts that this one is ready to switch, so it is asked
            // only if that is true.
            let is_serving = self.serving_instance().is_some();
            if is_serving && !self.toolkit.has_failed() && prepared.may_move().await {
                self.toolkit.report(Event::NoLongerHeldBack(self.id));
            }
        }
    }

    fn report_end(&self, version: &InstalledVersion, why: Diagnostic) {
        let is_spawned = version.prepared.is_some();
        let kind = if is_spawned { FailureKind::Crash } else { FailureKind::Unreachable };
        let failure = ToolkitFailure::of(&version.spec, "ended", kind, why);
        let is_subscribed = self.is_subscribed();
        self.toolkit.report(Event::Disconnected { id: self.id, failure, is_subscribed });
    }

    fn is_subscribed(&self) -> bool {
        !self.toolkit.subscribed_uris(self.key).is_empty()
    }
}

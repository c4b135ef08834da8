//! The handle on a toolkit that everyone but its actor holds: its latest snapshot, its lists,
//! and the way to a lease.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::failure::ToolkitFailure;
use super::instance::Instance;
use super::instance::lease::Lease;
use super::machine::InstanceKey;
use super::message::{ActorMessage, ToolkitEvent};
use super::report::State;
use crate::Diagnostic;
use crate::catalog::ListedToolkit;
use crate::catalog::cache::Cached;
use crate::harness::Spec;
use crate::mcp::listing::Listing;
use crate::util::latest::Latest;

/// How many distinct run-time warnings are remembered.
const MOST_WARNINGS: usize = 16;
const POSTPONED: &str = "its source changes whenever it starts, so its next reload is put off; \
                         list the files that it writes in its .gitignore, or run `kitbag sync`";

pub struct Toolkit {
    pub name: String,
    actor: mpsc::UnboundedSender<ActorMessage>,
    pub(super) snapshot: Latest<Snapshot>,
    pub(super) lists: Mutex<SharedLists>,
    pub(super) warnings: Mutex<IndexSet<String>>,
    /// How many subscribers each resource has, by instance key and URI. A new instance is
    /// subscribed to those of its key.
    pub(super) subscribers: Mutex<HashMap<(InstanceKey, String), usize>>,
    /// Tools that turned out to work only in the era that the main instance does not speak.
    pub(super) other_era_tools: Mutex<HashSet<String>>,
    /// This is locked while a main instance comes up, so that a superseded one has undone its
    /// half-done install before its successor begins.
    pub(super) installing: tokio::sync::Mutex<()>,
}

/// What the actor publishes after each event.
#[derive(Default)]
pub(super) struct Snapshot {
    /// The last spec that could be read.
    pub spec: Option<Arc<Spec>>,
    pub state: State,
    pub error: Option<ToolkitFailure>,
    pub has_failed: bool,
    pub is_starting: bool,
    pub has_postponed_reload: bool,
    /// Some instance is coming up, serving or ending.
    pub has_processes: bool,
    /// The instances that take calls.
    pub instances: Vec<Arc<Instance>>,
    /// How many main instances have come up.
    pub starts: u64,
}

/// The lists that every client gets who has no instance of its own.
#[derive(Default)]
pub(super) struct SharedLists {
    pub current: Option<Arc<Listing>>,
    /// The cached lists for each set of client capabilities. They are kept until the toolkit has
    /// run, so that those which suit the primary client can be picked once it is known.
    pub cached: Cached,
    /// When a client first waited for the first listing.
    pub awaited_since: OnceLock<Instant>,
    /// Whether this version's last start hung, perhaps in another host, so that no list waits for
    /// it.
    pub last_start_hung: bool,
}

impl Toolkit {
    pub(super) fn new(name: &str, actor: mpsc::UnboundedSender<ActorMessage>) -> Self {
        Self {
            name: name.to_owned(),
            actor,
            snapshot: Latest::default(),
            lists: Mutex::default(),
            warnings: Mutex::default(),
            subscribers: Mutex::default(),
            other_era_tools: Mutex::default(),
            installing: tokio::sync::Mutex::default(),
        }
    }

    /// Leases the instance under `key`, which is started if need be. It runs for at least as long
    /// as the lease is held.
    pub async fn lease(&self, key: InstanceKey) -> Result<Lease, Diagnostic> {
        if let Some(instance) = self.instance(key) {
            return Ok(Lease::new(instance));
        }
        let (reply, lease) = oneshot::channel();
        self.send(ActorMessage::LeaseRequested(key, reply));
        let stopped = |_| Diagnostic::new(format!("toolkit `{}` was stopped", self.name));
        lease.await.map_err(stopped)?
    }

    /// Stops every instance of the toolkit that runs or is starting. This is for a command's own
    /// host, which needs only the toolkit's lists.
    pub fn retire(&self) {
        self.report(ToolkitEvent::Removed);
    }

    pub fn spec(&self) -> Option<Arc<Spec>> {
        self.snapshot.load().spec.clone()
    }

    pub fn source(&self) -> Option<ListedToolkit> {
        Some(ListedToolkit { spec: self.spec()?, listing: self.lists.lock().current.clone()? })
    }

    /// Returns the spec with the lists of the owner's instance under `key`, or else with the shared
    /// lists.
    pub(super) fn source_for(&self, key: InstanceKey) -> Option<ListedToolkit> {
        match self.own_listing(key) {
            Some(listing) => Some(ListedToolkit { spec: self.spec()?, listing }),
            None => self.source(),
        }
    }

    /// Tells whether an owner's instance runs under `key`, and lists something other than the
    /// shared lists.
    pub(super) fn lists_differ_for(&self, key: InstanceKey) -> bool {
        self.own_listing(key).is_some_and(|own| self.lists.lock().current.as_ref() != Some(&own))
    }

    fn own_listing(&self, key: InstanceKey) -> Option<Arc<Listing>> {
        Some(self.instance(key)?.own.as_ref()?.listing.load())
    }

    pub fn state(&self) -> State {
        match self.snapshot.load().state {
            State::Idle if self.is_pending() => State::Starting,
            state => state,
        }
    }

    pub fn error(&self) -> Option<Diagnostic> {
        self.snapshot.load().error.as_ref().map(ToolkitFailure::explain)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.warnings.lock().iter().cloned().collect();
        if self.snapshot.load().has_postponed_reload {
            warnings.push(POSTPONED.to_owned());
        }
        warnings
    }

    pub fn starts(&self) -> u64 {
        self.snapshot.load().starts
    }

    pub fn is_coming_up(&self) -> bool {
        self.snapshot.load().is_starting
    }

    /// Tells whether the toolkit's first lists are still to come.
    pub fn is_pending(&self) -> bool {
        let snapshot = self.snapshot.load();
        snapshot.spec.is_some() && !snapshot.has_failed && self.lists.lock().current.is_none()
    }

    /// Tells whether a list should wait for this toolkit's first lists. All lists together wait for
    /// at most `limit`, so that a slow toolkit does not hold up each of them.
    pub(super) fn is_worth_waiting_for(&self, limit: Duration) -> bool {
        let lists = self.lists.lock();
        !lists.last_start_hung && lists.awaited_since.get_or_init(Instant::now).elapsed() < limit
    }

    /// Tells whether the toolkit has failed or waits for trust, so that an edit is worth another
    /// try.
    pub(super) fn has_failed(&self) -> bool {
        self.snapshot.load().has_failed
    }

    /// Returns the connected instance that takes calls under `key`.
    pub(super) fn instance(&self, key: InstanceKey) -> Option<Arc<Instance>> {
        let is_usable = |it: &&Arc<Instance>| it.key == key && !it.connection.has_ended();
        self.snapshot.load().instances.iter().find(is_usable).cloned()
    }

    pub(super) fn subscribed_uris(&self, key: InstanceKey) -> BTreeSet<String> {
        let subscribers = self.subscribers.lock();
        subscribers.keys().filter(|(own, _)| *own == key).map(|(_, uri)| uri.clone()).collect()
    }

    /// Replaces the shared lists, and returns whether that has changed them.
    pub(super) fn set_listing(&self, listing: Arc<Listing>) -> bool {
        let current = &mut self.lists.lock().current;
        let changed = current.as_ref() != Some(&listing);
        if changed {
            *current = Some(listing);
        }
        changed
    }

    /// Takes the cached lists that best suit these client capabilities, and returns whether that
    /// has changed the shared lists.
    pub(super) fn use_cached_lists(&self, capabilities: &str) -> bool {
        let best = self.lists.lock().cached.best(capabilities).map(|it| it.listing.clone());
        best.is_some_and(|listing| self.set_listing(listing))
    }

    pub(super) fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MOST_WARNINGS {
            warnings.insert(warning);
        }
    }

    pub(super) fn report(&self, event: ToolkitEvent) {
        self.send(ActorMessage::Event(event));
    }

    /// Sends the actor a message. That fails only once the host is stopping, when nobody needs to
    /// know.
    pub(super) fn send(&self, message: ActorMessage) {
        let _ = self.actor.send(message);
    }
}

//! One running copy of a toolkit. It stops when the last hold on it is dropped, which is how a
//! replaced copy finishes its calls and how an idle one ends.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Lane;
use super::attempt::{Attempt, Build};
use super::connect::Met;
use super::ear::{Staleness, keep_listed};
use super::process::Ending;
use super::toolkit::Order;
use crate::Diagnostic;
use crate::upstream::Connection;

/// A shorter `idleTimeout` would stop a process before the call that started it could use it.
const SHORTEST_IDLE: Duration = Duration::from_millis(50);

pub struct Instance {
    pub(super) serial: u64,
    pub(super) lane: Lane,
    pub(super) build: Arc<Build>,
    pub(super) connection: Connection,
    pub(super) started: Instant,
    pub(super) last_used: Mutex<Instant>,
    /// One permit for each call that it may have at once.
    pub(super) gate: Option<Semaphore>,
    staleness: Arc<Staleness>,
    pub(super) probing: AtomicBool,
    pub(super) dead: CancellationToken,
    _alive: DropGuard,
}

impl Instance {
    /// Takes over a toolkit that has answered, and looks after it until it ends.
    pub(super) fn adopt(attempt: &Attempt, build: Arc<Build>, met: Met) -> Arc<Self> {
        let Met { connection, link, process, staleness, .. } = met;
        let (dropped, dead) = (CancellationToken::new(), CancellationToken::new());
        let permits =
            build.spec.lifecycle.concurrency.map(|most| most.get().min(Semaphore::MAX_PERMITS));
        let instance = Arc::new(Self {
            serial: attempt.serial,
            lane: attempt.lane,
            build: build.clone(),
            connection,
            started: Instant::now(),
            last_used: Mutex::new(Instant::now()),
            gate: permits.map(Semaphore::new),
            staleness: staleness.clone(),
            probing: AtomicBool::new(false),
            dead: dead.clone(),
            _alive: dropped.clone().drop_guard(),
        });

        let (site, toolkit, serial) =
            (attempt.site.clone(), attempt.toolkit.clone(), attempt.serial);
        let weak = Arc::downgrade(&instance);
        attempt.site.tasks.spawn(async move {
            let ending = async {
                let Some(process) = &process else {
                    // Calls to a remote server have streams of their own, which may yet finish.
                    toolkit.order(Order::Ended(serial, link.ended().await));
                    return std::future::pending().await;
                };
                match process.ending(&link).await {
                    Ending::Exited(exit) => build.exited(&exit),
                    Ending::Cut(why) => why,
                }
            };
            let why = tokio::select! {
                why = ending => why,
                () = dead.cancelled() => Diagnostic::new("it stopped answering"),
                () = dropped.cancelled() => Diagnostic::new("it was replaced"),
                () = toolkit.evict.notified() => Diagnostic::new("it was stopped for a reload"),
                () = site.stopping.cancelled() => Diagnostic::new("kitbag is shutting down"),
                never = keep_listed(&site, &toolkit, &weak, &staleness) => match never {},
            };
            toolkit.order(Order::Ended(serial, why.clone()));
            link.end(&why);
        });
        instance
    }

    pub(super) fn is_relisting(&self, limit: Duration) -> bool {
        self.staleness.is_recent(limit)
    }

    pub(super) fn recheck_resources(&self) {
        if self.connection.has("resources") && !self.connection.declares("resources", "listChanged")
        {
            self.staleness.mark();
        }
    }

    /// When it will have been unused for its `idleTimeout`, if nothing happens meanwhile.
    pub(super) fn idle_at(self: &Arc<Self>) -> Option<Instant> {
        let in_use = Arc::strong_count(self) > 1;
        let since = if in_use { Instant::now() } else { *self.last_used.lock() };
        since.checked_add(self.build.spec.lifecycle.idle_timeout?.max(SHORTEST_IDLE))
    }
}

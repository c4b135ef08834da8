//! One running copy of a toolkit. It stops when its last `Arc` is dropped: the actor's, or a
//! lease's. That is how a replaced instance finishes its calls.

pub mod granted_files;
pub mod hints;
pub mod lease;
pub mod listener;
pub mod staleness;
pub mod task;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::machine::{InstanceId, InstanceKey};
use super::version::InstalledVersion;
use crate::upstream::Connection;
use staleness::Staleness;

/// A shorter `idleTimeout` would stop a process before the call that started it could use it.
const SHORTEST_IDLE: Duration = Duration::from_millis(50);

pub struct Instance {
    pub id: InstanceId,
    pub key: InstanceKey,
    pub version: Arc<InstalledVersion>,
    pub connection: Connection,
    pub staleness: Arc<Staleness>,
    pub leases: AtomicUsize,
    pub last_used: Mutex<Instant>,
    /// One permit for each call that `concurrency` allows at once.
    pub permits: Option<Semaphore>,
    pub is_probing: AtomicBool,
    /// Set once the toolkit has refused a second connection, in the other era.
    pub lacks_other_era: AtomicBool,
    /// Cancelled when a probe gets no answer.
    pub unresponsive: CancellationToken,
    pub dropped: CancellationToken,
}

impl Instance {
    pub fn new(
        id: InstanceId,
        key: InstanceKey,
        version: Arc<InstalledVersion>,
        connection: Connection,
        staleness: Arc<Staleness>,
    ) -> Self {
        let concurrency = version.spec.lifecycle.concurrency;
        Self {
            id,
            key,
            version,
            connection,
            staleness,
            leases: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            permits: concurrency.map(|most| Semaphore::new(most.get().min(Semaphore::MAX_PERMITS))),
            is_probing: AtomicBool::new(false),
            lacks_other_era: AtomicBool::new(false),
            unresponsive: CancellationToken::new(),
            dropped: CancellationToken::new(),
        }
    }

    /// When it will have been unused for its `idleTimeout`, if nothing happens meanwhile.
    pub fn idle_at(&self) -> Option<Instant> {
        let in_use = self.leases.load(Relaxed) > 0;
        let since = if in_use { Instant::now() } else { *self.last_used.lock() };
        since.checked_add(self.version.spec.lifecycle.idle_timeout?.max(SHORTEST_IDLE))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

//! One running copy of a toolkit. It stops when its last `Arc` is dropped: the actor's, or a
//! lease's. That is how a replaced instance finishes its calls.

pub mod attempt;
mod concurrency;
pub mod granted_files;
pub mod hints;
pub mod lease;
pub mod listener;
mod serve;
pub mod staleness;
mod start;
pub mod swapped_folder;
pub mod task;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::machine::{InstanceId, InstanceKey};
use super::owner::InstanceOwner;
use super::version::InstalledVersion;
use crate::mcp::listing::Listing;
use crate::platform::file_status::FileId;
use crate::upstream::Connection;
use crate::util::latest::Latest;
use staleness::Staleness;

/// The least `idleTimeout` that is used. A shorter one would stop a process before the call that
/// started it could use it.
const SHORTEST_IDLE: Duration = Duration::from_millis(50);

/// Tells an instance from every other that the host has had. An [`InstanceId`] does that only among
/// those of one toolkit, for as long as that stays in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstanceUid(u64);

impl InstanceUid {
    pub(super) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// What only an instance with an owner has.
pub struct Ownership {
    pub owner: Arc<InstanceOwner>,
    /// The instance's lists, which its owner gets in place of the toolkit's.
    pub listing: Latest<Listing>,
}

/// Says which instance this is. Its task knows that before the instance is ready.
pub struct InstanceIdentity {
    pub id: InstanceId,
    pub uid: InstanceUid,
    pub key: InstanceKey,
}

pub struct Instance {
    pub id: InstanceId,
    pub uid: InstanceUid,
    pub key: InstanceKey,
    pub own: Option<Ownership>,
    pub version: Arc<InstalledVersion>,
    /// The folder that its process was started in, if the toolkit has one.
    pub folder: Option<FileId>,
    /// When it became ready. A script that has been saved since is newer than its process.
    pub ready_at: SystemTime,
    pub connection: Connection,
    pub staleness: Arc<Staleness>,
    /// How many leases there are on this instance.
    pub leases: AtomicUsize,
    /// When the last lease ended. It is kept up only if the toolkit has an `idleTimeout`.
    pub last_used: Mutex<Instant>,
    /// One permit for each call that `concurrency` allows at once.
    pub permits: Option<Semaphore>,
    pub is_probing: AtomicBool,
    /// Whether the toolkit has refused a second connection, in the other era.
    pub lacks_other_era: AtomicBool,
    /// This is cancelled when a probe gets no answer, which makes the instance's task end it.
    pub unresponsive: CancellationToken,
    /// This is cancelled when the last reference is dropped, which makes the instance's task end
    /// it.
    pub dropped: CancellationToken,
}

impl Instance {
    pub fn new(
        InstanceIdentity { id, uid, key }: InstanceIdentity,
        own: Option<Ownership>,
        version: Arc<InstalledVersion>,
        folder: Option<FileId>,
        connection: Connection,
        staleness: Arc<Staleness>,
    ) -> Self {
        let concurrency = concurrency::limit(&version.spec);
        Self {
            id,
            uid,
            key,
            own,
            version,
            folder,
            ready_at: SystemTime::now(),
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

    pub fn is_leased(&self) -> bool {
        self.leases.load(Relaxed) > 0
    }

    /// Returns when the instance will have been unused for its `idleTimeout`, if nothing happens
    /// meanwhile. Returns `None` if it has no such limit.
    pub fn idle_at(&self) -> Option<Instant> {
        let since = if self.is_leased() { Instant::now() } else { *self.last_used.lock() };
        since.checked_add(self.version.spec.lifecycle.idle_timeout?.max(SHORTEST_IDLE))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

//! The owners of instances. Under `perClient`, each client has an instance of its own, which has its
//! own lists, counts against its user's limit, and ends when its owner does.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::machine::OwnerId;
use super::merger::Merger;
use crate::mcp::caller::{Client, Presence, PrincipalId};

/// How long an instance is kept for a client that may have left without a word.
pub const LONGEST_ABSENCE: Duration = Duration::from_secs(15 * 60);

/// A client or a principal that has instances of its own. Those instances hold it, so nothing of it
/// is left once they have ended.
pub struct InstanceOwner {
    pub id: OwnerId,
    pub principal: PrincipalId,
    /// This is cancelled when the client's session ends, or the principal is revoked.
    pub ended: CancellationToken,
    presence: Arc<Presence>,
    /// The catalogue that has the lists of this owner's instances in place of their toolkits'.
    pub merger: Merger,
    /// Whether any of those lists differs from its toolkit's, or `None` if that has to be found out.
    pub has_own_lists: Mutex<Option<bool>>,
}

impl InstanceOwner {
    fn new(client: &Client) -> Self {
        let id = OwnerId::of(client);
        let ended = match id {
            OwnerId::Client(_) => client.ended.clone(),
            OwnerId::Principal(_) => client.principal.revoked.clone(),
        };
        let merger = Merger::default();
        merger.invalidate();
        Self {
            id,
            principal: client.principal.id,
            ended,
            presence: client.presence.clone(),
            merger,
            has_own_lists: Mutex::new(None),
        }
    }

    /// Returns when the owner was last heard from, or `None` while it is known to be connected.
    pub fn absent_since(&self) -> Option<Instant> {
        self.presence.absent_since()
    }

    pub fn invalidate_catalog(&self) {
        self.merger.invalidate();
        *self.has_own_lists.lock() = None;
    }
}

/// Finds an owner by its id, for as long as something else holds it.
#[derive(Default)]
pub struct Owners(Mutex<HashMap<OwnerId, Weak<InstanceOwner>>>);

impl Owners {
    pub fn get(&self, id: OwnerId) -> Option<Arc<InstanceOwner>> {
        self.0.lock().get(&id)?.upgrade()
    }

    pub fn get_or_add(&self, client: &Client) -> Arc<InstanceOwner> {
        let mut owners = self.0.lock();
        if let Some(owner) = owners.get(&OwnerId::of(client)).and_then(Weak::upgrade) {
            return owner;
        }
        let owner = Arc::new(InstanceOwner::new(client));
        owners.retain(|_, known| known.strong_count() > 0);
        owners.insert(owner.id, Arc::downgrade(&owner));
        owner
    }

    pub fn all(&self) -> Vec<Arc<InstanceOwner>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }
}

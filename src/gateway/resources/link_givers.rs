//! Remembers which toolkit has returned each link to a principal, for as long as the host knows
//! that principal. The link leads to that toolkit, even if another lists the same URI later.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::catalog::CatalogEntry;
use crate::mcp::listing::Kind;

/// At most this many links are remembered for a principal, which takes some tens of megabytes.
const MOST_LINKS: usize = 200_000;

#[derive(Default)]
pub struct LinkGivers {
    /// The toolkit's name, by the hash of the URI. Only the hash is kept, since a URI can be of any
    /// length.
    by_hash: Mutex<HashMap<u64, Arc<str>>>,
    hasher: RandomState,
}

impl LinkGivers {
    pub fn of(&self, uri: &str) -> Option<Arc<str>> {
        self.by_hash.lock().get(&self.hasher.hash_one(uri)).cloned()
    }

    /// Reserves `uri` for `toolkit`. Returns false if another toolkit has it, or if there is no
    /// more room.
    pub fn claim(&self, uri: &str, toolkit: &str) -> bool {
        let hash = self.hasher.hash_one(uri);
        let mut by_hash = self.by_hash.lock();
        if let Some(giver) = by_hash.get(&hash) {
            return **giver == *toolkit;
        }
        if by_hash.len() >= MOST_LINKS {
            return false;
        }
        by_hash.insert(hash, toolkit.into());
        true
    }

    /// Returns the alias under which to list a resource, if another toolkit has given its URI as a
    /// link.
    pub fn alias_in_list(&self, entry: &CatalogEntry<'_>) -> Option<String> {
        if entry.kind != Kind::Resource {
            return None;
        }
        let giver = self.of(entry.exposed)?;
        if *giver == *entry.source.spec.name {
            return None;
        }
        Some(entry.source.alias(&entry.item.key))
    }
}

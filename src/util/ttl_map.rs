//! A map whose entries are dropped when their time to live has passed.

use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::timeout::FOREVER;

/// How often expired items are dropped. This is usually the runtime's nearest timer, so setting a
/// call's later deadline does not have to wake the runtime.
const SWEEP: Duration = Duration::from_secs(5);

/// Each value with the time at which it expires, oldest first.
type Items<V> = Mutex<IndexMap<String, (V, Instant)>>;

pub struct TtlMap<V>(Arc<Items<V>>);

impl<V: Send + 'static> Default for TtlMap<V> {
    fn default() -> Self {
        let items = Arc::default();
        tokio::spawn(sweep(Arc::downgrade(&items)));
        Self(items)
    }
}

impl<V> TtlMap<V> {
    pub fn insert(&self, key: String, value: V, life: Duration) {
        let _replaced = self.0.lock().insert(key, (value, Instant::now() + life.min(FOREVER)));
    }

    /// Removes the oldest items for which `may_go` holds, until at most `limit` are left. Returns
    /// whether that many could be removed.
    pub fn shrink_to(&self, limit: usize, may_go: impl Fn(&V) -> bool) -> bool {
        let mut items = self.0.lock();
        let excess = items.len().saturating_sub(limit);
        let gone: Vec<_> =
            items.extract_if(.., |_, (value, _)| may_go(value)).take(excess).collect();
        drop(items);
        gone.len() == excess
    }

    pub fn remove(&self, key: &str) -> Option<V> {
        let (value, expiry) = self.0.lock().shift_remove(key)?;
        if expiry > Instant::now() { Some(value) } else { None }
    }

    pub fn with<T>(&self, key: &str, read: impl FnOnce(&mut V) -> T) -> Option<T> {
        let mut items = self.0.lock();
        let (value, _) = items.get_mut(key).filter(|(_, expiry)| *expiry > Instant::now())?;
        Some(read(value))
    }

    /// Collects what `read` returns for each item, oldest first.
    pub fn filter_map<T>(&self, mut read: impl FnMut(&str, &V) -> Option<T>) -> Vec<T> {
        self.0.lock().iter().filter_map(|(key, (value, _))| read(key, value)).collect()
    }
}

async fn sweep<V>(items: Weak<Items<V>>) {
    loop {
        sleep(SWEEP).await;
        let Some(items) = items.upgrade() else { return };
        let now = Instant::now();
        let _gone: Vec<_> = items.lock().extract_if(.., |_, (_, expiry)| *expiry <= now).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn items_make_room_and_expire_unasked() {
        let map = TtlMap::default();
        let held = Arc::new(());
        for key in ["a", "b", "c"] {
            assert!(map.shrink_to(1, |_| true));
            map.insert(key.into(), held.clone(), Duration::from_secs(60));
        }
        assert_eq!(map.filter_map(|key, _| Some(key.to_owned())), ["b", "c"]);
        sleep(Duration::from_secs(60) + 2 * SWEEP).await;
        assert_eq!(Arc::strong_count(&held), 1);
    }
}

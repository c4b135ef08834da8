//! Tracks whether an instance's lists may have changed since they were read.

use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Default)]
pub struct Staleness {
    since: Mutex<Option<Instant>>,
    marked: Notify,
}

impl Staleness {
    /// Tells whether the lists are stale, and went stale less than `limit` ago.
    pub fn is_recent(&self, limit: Duration) -> bool {
        self.since.lock().is_some_and(|since| since.elapsed() < limit)
    }

    pub fn mark(&self) {
        self.since.lock().get_or_insert_with(Instant::now);
        self.marked.notify_one();
    }

    pub async fn marked(&self) {
        self.marked.notified().await;
    }

    /// Notes that the lists have been read. If they were marked again meanwhile, they stay stale
    /// for the next round.
    pub fn clear(&self) {
        match self.marked.notified().now_or_never() {
            Some(()) => self.mark(),
            None => *self.since.lock() = None,
        }
    }
}

//! The state that every route shares.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::guard::Guard;
use super::response::UnsentBytes;
use super::sessions::IDLE;
use crate::audit::RecentCalls;
use crate::endpoint::Endpoint;
use crate::supervisor::Toolkit;

pub struct Server {
    pub endpoint: Arc<Endpoint>,
    pub guard: Arc<Guard>,
    pub unsent: UnsentBytes,
    pub recent: Arc<Mutex<RecentCalls>>,
    /// This is set once every toolkit has listed or failed for the first time.
    pub has_listed: AtomicBool,
}

impl Server {
    pub fn is_ready(&self) -> bool {
        self.has_listed.load(Relaxed) && !self.endpoint.stop.is_cancelled()
    }

    pub async fn end_idle_sessions(&self) -> Infallible {
        loop {
            tokio::time::sleep(IDLE / 10).await;
            for principal in self.guard.principals.all() {
                principal.sessions.end_idle();
            }
        }
    }

    /// Waits for the first lists. A host becomes ready only once, since a toolkit that is added
    /// later must not take every replica out of service.
    pub async fn become_ready(&self) {
        let directory = self.endpoint.gateway.toolkits.directory();
        directory.wait_while(Duration::MAX, Toolkit::is_pending).await;
        self.has_listed.store(true, Relaxed);
    }
}

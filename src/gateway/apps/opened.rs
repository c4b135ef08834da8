//! Remembers the apps whose pages a client has read.
//!
//! This covers what the lists and a client's declaration cannot tell. A page stays open when its
//! toolkit is disabled or leaves the client's profile, and some clients show pages without declaring
//! so. The memory only ever refuses a request. It never picks an app, since a client may also show a
//! page that it has cached.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::catalog::App;
use crate::gateway::call::Call;
use crate::gateway::route::Route;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::apps::is_ui;
use crate::util::timeout::FOREVER;

/// The modern HTTP clients of a token have no session that ends, so for them a page counts as open
/// for this long after it was read.
const SHARED_LIFE: Duration = Duration::from_secs(60 * 60);

/// Each app as it was when its page was last read, with the time until which that page counts as
/// open.
#[derive(Default)]
pub struct OpenedApps(Mutex<Vec<(Arc<App>, Instant)>>);

impl OpenedApps {
    /// Notes the route's app if the resource that `call` has read is at a `ui://` address.
    pub fn note_read(&self, call: &Call<'_>, route: &Route, toolkits: &Toolkits) {
        if !is_ui(&call.name) {
            return;
        }
        let catalog = toolkits.lists(call.client()).catalog();
        let Some(app) = catalog.apps.get(&route.spec.name) else { return };
        let life = if call.client().is_shared { SHARED_LIFE } else { FOREVER };
        let mut opened = self.0.lock();
        opened.retain(|(other, _)| other.toolkit != app.toolkit);
        opened.push((app.clone(), Instant::now() + life));
    }

    pub fn all(&self) -> Vec<Arc<App>> {
        let opened = self.0.lock();
        let open = opened.iter().filter(|(_, until)| *until > Instant::now());
        open.map(|(app, _)| app.clone()).collect()
    }

    /// Returns the name of an open app other than `toolkit` for which `is_rival` holds.
    pub fn other(&self, toolkit: &str, is_rival: impl Fn(&App) -> bool) -> Option<String> {
        let app = self.all().into_iter().find(|app| app.toolkit != toolkit && is_rival(app))?;
        Some(app.toolkit.clone())
    }
}

//! Remembers the apps whose pages a client has read.
//!
//! A page stays open when its toolkit is disabled or leaves the client's profile, and its requests
//! must not then go to another toolkit that has the same names. This memory only ever refuses a
//! request. It never picks an app, since a client may also show a page that it has cached.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::catalog::{App, template};
use crate::gateway::call::{Call, CallFailure, Method};
use crate::gateway::route::Route;
use crate::gateway::toolkits::Toolkits;
use crate::harness::Prefix;
use crate::mcp::apps::is_ui;
use crate::mcp::listing::Listing;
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

    /// Refuses a request that the open page of another toolkit than the route's may have sent, with
    /// its own toolkit in mind.
    pub fn check(
        &self,
        call: &Call<'_>,
        route: &Route,
        toolkits: &Toolkits,
    ) -> Result<(), CallFailure> {
        if !call.may_be_from_page() {
            return Ok(());
        }
        match call.method {
            Method::CallTool if route.spec.exposure.prefix == Prefix::None => {
                self.check_bare_name(call, route)
            }
            // A `ui://` address that two apps have is refused when it is routed.
            Method::ReadResource if route.own_name.is(&call.name) && !is_ui(&call.name) => {
                self.check_plain_uri(call, route, toolkits)
            }
            _ => Ok(()),
        }
    }

    fn check_bare_name(&self, call: &Call<'_>, route: &Route) -> Result<(), CallFailure> {
        let name = &*call.name;
        let toolkit = &route.spec.name;
        let Some(app) = self.other(toolkit, |app| app.page_may_call(name)) else { return Ok(()) };
        Err(call.refusal(format!(
            "kitbag refused {name}: it is a tool of `{toolkit}`, and the open page of `{app}` calls \
             a tool of its own by that name. Give `{toolkit}` a `prefix`."
        )))
    }

    fn check_plain_uri(
        &self,
        call: &Call<'_>,
        route: &Route,
        toolkits: &Toolkits,
    ) -> Result<(), CallFailure> {
        let uri = &*call.name;
        let toolkit = &route.spec.name;
        let Some(source) = toolkits.lists(call.client()).source(&route.toolkit) else {
            return Ok(());
        };
        let is_rival = |app: &App| {
            let claim = claim_to(&app.listing, uri);
            claim.is_some() && claim >= claim_to(&source.listing, uri)
        };
        let Some(app) = self.other(toolkit, is_rival) else { return Ok(()) };
        Err(call.refusal(format!(
            "kitbag refused {uri}: it is a resource of `{toolkit}`, and the open page of `{app}` has \
             one of its own at that address. For that of `{toolkit}`, read {}",
            source.alias(uri)
        )))
    }

    /// Returns the name of an open app other than `toolkit` for which `is_rival` holds.
    pub fn other(&self, toolkit: &str, is_rival: impl Fn(&App) -> bool) -> Option<String> {
        let app = self.all().into_iter().find(|app| app.toolkit != toolkit && is_rival(app))?;
        Some(app.toolkit.clone())
    }
}

/// Returns the strength of a toolkit's claim to `uri`, if it has one. A listed resource counts for
/// more than any template.
fn claim_to(listing: &Listing, uri: &str) -> Option<usize> {
    if listing.resources.iter().any(|resource| *resource.key == *uri) {
        return Some(usize::MAX);
    }
    let fitting = listing.templates.iter().filter(|it| template::matches(&it.key, uri));
    fitting.map(|it| template::specificity(&it.key)).max()
}

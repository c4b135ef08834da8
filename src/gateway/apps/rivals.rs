//! Refuses a request that an app's page may have meant for its own toolkit, but that would reach
//! another.
//!
//! A client may show a page that it has cached, or that it has read from an earlier host. So for a
//! client that declares the extension, the page of every app that it sees counts as open.

use super::opened::OpenedApps;
use crate::catalog::{App, template};
use crate::gateway::call::{Call, CallFailure, Method};
use crate::gateway::route::Route;
use crate::gateway::toolkits::{LIST_WAIT, Toolkits};
use crate::harness::Prefix;
use crate::mcp::apps::is_ui;
use crate::mcp::listing::Listing;

/// Says whether the request has a bare name or a plain address, which a page could have used too.
pub fn are_possible(call: &Call<'_>, route: &Route) -> bool {
    let is_plain = match call.method {
        Method::CallTool => route.spec.exposure.prefix == Prefix::None,
        // A `ui://` address that two apps have is refused when it is routed.
        Method::ReadResource => route.own_name.is(&call.name) && !is_ui(&call.name),
        _ => false,
    };
    is_plain && call.may_be_from_page()
}

/// Judges a request for which rivals [are possible](are_possible).
pub async fn check(
    call: &Call<'_>,
    route: &Route,
    opened: &OpenedApps,
    toolkits: &Toolkits,
) -> Result<(), CallFailure> {
    let name = &*call.name;
    let toolkit = &route.spec.name;
    let lists = toolkits.lists(call.client());
    if call.caller.shows_apps() {
        // A toolkit that is about to list may turn out to be the app.
        lists.wait_while(LIST_WAIT, |other| lists.holds_up_lists(other, LIST_WAIT)).await;
    }
    if call.method == Method::CallTool {
        let is_rival = |app: &App| app.page_may_call(name);
        let Some(app) = find(call, toolkit, opened, toolkits, is_rival) else { return Ok(()) };
        return Err(call.refusal(format!(
            "kitbag refused {name}: it is a tool of `{toolkit}`, and the page of `{app}` calls a \
             tool of its own by that name. Give `{toolkit}` a `prefix`."
        )));
    }
    let Some(source) = lists.source(&route.toolkit) else { return Ok(()) };
    let is_rival = |app: &App| {
        let claim = claim_to(&app.listing, name);
        claim.is_some() && claim >= claim_to(&source.listing, name)
    };
    let Some(app) = find(call, toolkit, opened, toolkits, is_rival) else { return Ok(()) };
    Err(call.refusal(format!(
        "kitbag refused {name}: it is a resource of `{toolkit}`, and the page of `{app}` has one of \
         its own at that address. For that of `{toolkit}`, read {}",
        source.alias(name)
    )))
}

/// Returns the name of an app other than `toolkit` whose page may be open, and for which `is_rival`
/// holds.
fn find(
    call: &Call<'_>,
    toolkit: &str,
    opened: &OpenedApps,
    toolkits: &Toolkits,
    is_rival: impl Fn(&App) -> bool,
) -> Option<String> {
    let mut rival = None;
    if call.caller.shows_apps() {
        rival = toolkits.visible(call.client(), |visible| {
            let app = visible.apps().find(|app| app.toolkit != toolkit && is_rival(app))?;
            Some(app.toolkit.clone())
        });
    }
    rival.or_else(|| opened.other(toolkit, is_rival))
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

//! Holds a call to its tool's `visibility`, where kitbag knows who makes the call.
//!
//! A call of an exposed name may come from the model or from a page. Only the client knows which,
//! and the extension has it check.

use crate::gateway::call::{Call, CallFailure};
use crate::gateway::route::Route;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::Object;
use crate::mcp::apps::{Audience, ToolUi};
use crate::mcp::listing::Kind;

/// Refuses the call if its tool is not meant for whoever makes it.
pub fn check(call: &Call<'_>, route: &Route, toolkits: &Toolkits) -> Result<(), CallFailure> {
    let Some(audience) = call.audience() else { return Ok(()) };
    let is_other_toolkit = call.page_of.as_ref().is_some_and(|app| *app != route.spec.name);
    if !is_other_toolkit && read_ui(call, route, toolkits, |ui| ui.is_for(audience)) {
        return Ok(());
    }
    let why = match audience {
        Audience::Model => "its server keeps it from the model",
        Audience::App => "an app's page may not call it",
    };
    Err(call.refusal(format!("kitbag refused {}: {why}.", call.name)))
}

/// Says whether the call's result goes to a page alone. Such a result costs the model nothing, and a
/// page could not read it in parts.
pub fn is_for_page_alone(call: &Call<'_>, route: &Route, toolkits: &Toolkits) -> bool {
    call.page_of.is_some() || read_ui(call, route, toolkits, |ui| !ui.is_for_model)
}

/// Gives the first part of a large result what the tool's page is drawn from, if the client shows
/// that page. The extension has such a client keep these members from the model.
pub fn keep_page_data(
    call: &Call<'_>,
    route: &Route,
    toolkits: &Toolkits,
    whole: &Object,
    part: &mut Object,
) {
    let is_shown = call.via.is_none() && call.caller.shows_apps();
    if is_shown && read_ui(call, route, toolkits, ToolUi::has_page) {
        for key in ["structuredContent", "_meta"] {
            if let Some(member) = whole.get(key) {
                part.set(key, member.clone());
            }
        }
    }
}

fn read_ui(
    call: &Call<'_>,
    route: &Route,
    toolkits: &Toolkits,
    read: impl FnOnce(&ToolUi) -> bool,
) -> bool {
    let catalog = toolkits.lists(call.client()).catalog_for(Kind::Tool, &call.name);
    read(catalog.apps.tool_ui(&route.spec.name, &route.own_name.as_str().unwrap_or_default()))
}

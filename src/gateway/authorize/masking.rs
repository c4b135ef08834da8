//! Refuses a request that holds the marker of a masked credential. An agent that edits what it has
//! read would otherwise write the marker over the real value.

use crate::gateway::toolkits::Toolkits;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object};
use crate::util::credential::has_marker;

/// Fails with the reason if `params` hold a marker. An agent may write through one toolkit what it
/// has read through another, so every toolkit refuses the marker while any toolkit's results are
/// masked.
pub fn check_for_marker(
    name: &str,
    params: &Object,
    caller: &Caller,
    toolkits: &Toolkits,
) -> Result<(), String> {
    if caller.client.sees_credentials || !params.values().map(Json::bytes).any(has_marker) {
        return Ok(());
    }
    if toolkits.directory().plan().plan.specs().all(|spec| spec.exposure.shows_credentials) {
        return Ok(());
    }
    Err(format!(
        "kitbag refused {name}: the request holds `[masked by kitbag: …]`, which stands for a \
         credential and is not its value. Send it without that text, and leave the credential as \
         it is. If you need the value, the user can set \"maskResults\": false on the toolkit that \
         gave it."
    ))
}

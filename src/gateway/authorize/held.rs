//! Refusing calls of the tools that are held under `"onChange": "hold"`.

use crate::gateway::call::{Call, CallFailure, Method};
use crate::gateway::toolkits::{LIST_WAIT, Toolkits};
use crate::mcp::Json;
use crate::mcp::caller::Client;
use crate::supervisor::Toolkit;

/// Refuses the call if its tool is held in the running toolkit's list, which may be newer than the
/// list that the call was routed by. If the toolkit has announced a change, this first waits for
/// the new list.
pub async fn check_running(
    call: &Call<'_>,
    (toolkit, own_name): (&Toolkit, &Json),
    toolkits: &Toolkits,
) -> Result<(), CallFailure> {
    if call.method != Method::CallTool {
        return Ok(());
    }
    let lists = toolkits.lists(call.client());
    let is_relisting = |it: &Toolkit| it.name == toolkit.name && lists.is_relisting(it, LIST_WAIT);
    if is_relisting(toolkit) {
        lists.wait_while(LIST_WAIT, is_relisting).await;
    }
    let tool = own_name.as_str().unwrap_or_default();
    if lists.source(toolkit).is_some_and(|source| source.holds(&tool)) {
        return Err(refusal(&call.name, &toolkit.name));
    }
    Ok(())
}

/// Refuses a name that is in no list because its tool is held, so that the client learns why.
pub fn check_unlisted(toolkits: &Toolkits, name: &str, client: &Client) -> Result<(), CallFailure> {
    toolkits.visible(client, |visible| match visible.catalog.held(name) {
        Some(tool) if visible.allows(&tool) => Err(refusal(name, &tool.source.spec.name)),
        _ => Ok(()),
    })
}

fn refusal(tool: &str, toolkit: &str) -> CallFailure {
    CallFailure::Refused(format!(
        "{tool} is held by `onChange`, since it has changed or is new. Only the user can accept \
         it, after reading `kitbag review {}` in a terminal.",
        shell_words::quote(toolkit)
    ))
}

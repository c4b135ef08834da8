//! Finds the tool behind a name that a page calls, which is its server's own name for that tool.

use super::opened::OpenedApps;
use crate::catalog::{App, VisibleCatalog};
use crate::gateway::call::{Call, CallFailure};
use crate::gateway::toolkits::{LIST_WAIT, Toolkits};
use crate::mcp::listing::Kind;

/// The tool that a page's call stands for. The call goes on under the exposed name, so every rule
/// and profile judges it as it would the model's.
pub struct PageTool {
    pub toolkit: String,
    pub exposed: String,
}

/// Says whether some app of the client has a tool whose own name is the call's.
pub fn is_known(call: &Call<'_>, toolkits: &Toolkits) -> bool {
    toolkits.visible(call.client(), |visible| !visible.apps_calling(&call.name).is_empty())
}

/// Returns the tool that the call names if it comes from a page, or fails if that could be any of
/// several. It first waits for the toolkits that are about to list, since one may have the name too.
pub async fn find(
    call: &Call<'_>,
    opened: &OpenedApps,
    toolkits: &Toolkits,
) -> Result<Option<PageTool>, CallFailure> {
    let name = &*call.name;
    let lists = toolkits.lists(call.client());
    lists.wait_while(LIST_WAIT, |toolkit| lists.holds_up_lists(toolkit, LIST_WAIT)).await;
    toolkits.visible(call.client(), |visible| {
        if visible.find(Kind::Tool, name).is_some() {
            // A toolkit with no prefix has listed the name meanwhile.
            return Ok(None);
        }
        let app = match visible.apps_calling(name)[..] {
            [] => return Ok(None),
            [app] => app,
            ref several => return Err(call.refusal(ambiguity(name, several))),
        };
        if let Some(other) = opened.other(&app.toolkit, |other| other.page_may_call(name)) {
            return Err(call.refusal(format!(
                "kitbag refused {name}: it may come from the page of `{other}`, which this client \
                 has opened, and would now go to `{}`. Close that page, and connect the client again.",
                app.toolkit
            )));
        }
        let exposed = exposed_name(&visible, app, name);
        Ok(exposed.map(|exposed| PageTool { toolkit: app.toolkit.clone(), exposed }))
    })
}

/// Works like [`find`] for a name that has turned out to be in no list. Its app may still be starting,
/// or may have switched the tool on without a notice.
pub async fn find_in_new_lists(
    call: &Call<'_>,
    opened: &OpenedApps,
    toolkits: &Toolkits,
) -> Result<Option<PageTool>, CallFailure> {
    // A name with a prefix is the model's mistake, which need not wait for other toolkits.
    if call.name.contains("__") {
        return Ok(None);
    }
    for app in opened.all() {
        if let Some(toolkit) = toolkits.directory().toolkit(&app.toolkit) {
            toolkits.lists(call.client()).recheck_lists(&toolkit);
        }
    }
    find(call, opened, toolkits).await
}

/// Returns the exposed name of an app's tool. A held or denied tool has one too, under which its
/// call gets the refusal that says why.
fn exposed_name(visible: &VisibleCatalog<'_>, app: &App, own: &str) -> Option<String> {
    let catalog = visible.catalog;
    let mut tools = catalog.tools_of(&app.toolkit).chain(catalog.held_tools_of(&app.toolkit));
    if let Some(tool) = tools.find(|tool| *tool.item.key == *own) {
        return visible.allows(&tool).then(|| tool.exposed.to_owned());
    }
    let mut denied = visible.source(&app.toolkit)?.denied_tools();
    denied.find(|(_, denied)| *denied == own).map(|(exposed, _)| exposed)
}

fn ambiguity(name: &str, apps: &[&App]) -> String {
    let toolkits: Vec<_> = apps.iter().map(|app| &*app.toolkit).collect();
    format!(
        "kitbag refused {name}: the apps `{}` each have a tool of that name, and a call does not say \
         which page it comes from. Give each app a connection of its own, with `serve --profile` or \
         `serve --hide`.",
        toolkits.join("` and `")
    )
}

//! The capabilities and instructions that kitbag gives in a handshake, which are merged from those
//! of its toolkits.

use serde_json::{Value, json};

use super::skills;
use crate::catalog::{ListedToolkit, VisibleCatalog};
use crate::gateway::toolkits::Toolkits;
use crate::harness::Prefix;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object, protocol};

/// Returns the `capabilities` and `instructions` of a handshake. `has_core_tasks` says whether the
/// client's revision has the capability `tasks`, which later became an extension.
pub fn describe_server(toolkits: &Toolkits, caller: &Caller, has_core_tasks: bool) -> Object {
    let some_pending = toolkits.directory().plan().toolkits.values().any(|it| it.is_pending());
    toolkits.visible(&caller.client, |visible| {
        let mut all = capabilities(&visible, some_pending);
        // A toolkit with an app may be added at any time.
        if caller.shows_apps() && all["extensions"].get(protocol::APPS_EXTENSION).is_none() {
            all["extensions"][protocol::APPS_EXTENSION] = json!({});
        }
        let takes_tasks =
            |source: &ListedToolkit| source.listing.capabilities.get("tasks").is_some();
        if has_core_tasks && (some_pending || visible.sources().any(takes_tasks)) {
            all["tasks"] = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
        }
        let description = Object::default().with("capabilities", all);
        match instructions(&visible, toolkits.untrusted_notice()) {
            Some(text) => description.with("instructions", &*text),
            None => description,
        }
    })
}

/// Merges the toolkits' capabilities. The core ones are always declared, since a toolkit that has
/// them may be added at any time. So are tasks and skills while `some_pending` says that a
/// toolkit's capabilities are not known yet.
fn capabilities(visible: &VisibleCatalog<'_>, some_pending: bool) -> Value {
    let mut all = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"subscribe": true, "listChanged": true},
        "logging": {},
        "completions": {},
    });
    let reads_directories =
        |(_, settings): (_, Json)| settings.get("directoryRead") == Some(Json::TRUE);
    if some_pending {
        all["extensions"][protocol::TASKS_EXTENSION] = json!({});
        all["extensions"][protocol::SKILLS_EXTENSION] = json!({});
    } else if skills::providers(visible).next().is_some() {
        let all_do = skills::providers(visible).all(reads_directories);
        all["extensions"][protocol::SKILLS_EXTENSION] = json!({"directoryRead": all_do});
    }
    let is_alone = visible.sources().count() == 1;
    for source in visible.sources() {
        // Other extensions have methods of their own, which kitbag can route only if it serves a
        // single toolkit with no prefix.
        let gets_any_method = is_alone && source.spec.exposure.prefix == Prefix::None;
        let declared: Value = source.listing.capabilities.decode().unwrap_or_default();
        for group in ["extensions", "experimental"] {
            for (name, settings) in declared[group].as_object().into_iter().flatten() {
                let is_routed =
                    [protocol::TASKS_EXTENSION, protocol::APPS_EXTENSION].contains(&name.as_str());
                if settings.is_object() && (is_routed || gets_any_method) {
                    all[group][name] = settings.clone();
                }
            }
        }
    }
    all
}

fn instructions(visible: &VisibleCatalog<'_>, notice: Option<&str>) -> Option<String> {
    let searching = "Most tools are not listed. Find them with kitbag__search, \
                     then run them with kitbag__call or kitbag__call_readonly.";
    let mut notices = Vec::from_iter(notice);
    if visible.searches() {
        notices.push(searching);
    }
    let texts = visible.sources().filter_map(|source| {
        Some((&*source.spec.name, source.listing.instructions.as_deref()?.trim()))
    });
    let texts: Vec<_> = texts.filter(|(_, text)| !text.is_empty()).collect();
    Some(super::instructions::merge(&notices, &texts)).filter(|merged| !merged.is_empty())
}

//! The list of tools for a client that shows apps.

use crate::catalog::VisibleCatalog;
use crate::mcp::Json;
use crate::mcp::apps::{self, Audience, FLAT_PAGE_KEYS};
use crate::mcp::listing::Kind;

/// Returns the client's tools, followed by `built_ins`.
///
/// Such a client lets a page call any tool of the same server, and takes kitbag for one server. So
/// the tools that are not an app's are marked as the model's alone. Many clients also pass on only
/// the names that are listed, so an app's tools are listed a second time, for pages alone, under
/// their own names.
pub fn tools(visible: VisibleCatalog<'_>, built_ins: impl Iterator<Item = Json>) -> Json {
    let catalog = visible.catalog;
    let mut tools = Vec::new();
    for entry in visible.listed(Kind::Tool) {
        let mut tool = catalog.render(entry);
        if catalog.apps.get(&entry.source.spec.name).is_none() {
            apps::restrict_to(Audience::Model, &mut tool);
        }
        tools.push(tool);
    }
    for entry in visible.page_tools() {
        let mut tool = catalog.render(entry).with("name", entry.own_name());
        // A page's call opens no page, and a client would load each page that a tool names.
        tool.edit_meta(|meta| {
            for key in FLAT_PAGE_KEYS {
                meta.remove(key);
            }
            let mut ui = meta.object("ui").unwrap_or_default();
            ui.remove("resourceUri");
            meta.set("ui", ui);
        });
        apps::restrict_to(Audience::App, &mut tool);
        tools.push(tool);
    }
    for mut tool in built_ins.filter_map(|built_in| built_in.object()) {
        apps::restrict_to(Audience::Model, &mut tool);
        tools.push(tool);
    }
    Json::array(tools.into_iter().map(Json::from))
}

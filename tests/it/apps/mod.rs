//! MCP Apps: servers with a page that the client shows, and that calls their tools.

mod addresses;
mod browser;
mod calls;
mod listing;

use crate::support::*;

const PAGE: &str = "ui://widget/index.html";

/// A client that declares the extension.
fn showing_apps(era: Era) -> Hello {
    let settings = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    era.with(json!({"extensions": {"io.modelcontextprotocol/ui": settings}}))
}

fn tool(name: &str, ui: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui}})
}

/// The script of an app. Its tool `show` has a page, `next_page` is for that page alone, `summarize`
/// is for the model alone, and `echo` says nothing of the extension.
fn app() -> Value {
    let mut show = tool("show", json!({"resourceUri": PAGE}));
    show["_meta"]["ui/resourceUri"] = json!(PAGE);
    let next_page = tool("next_page", json!({"visibility": ["app"]}));
    let summarize = tool("summarize", json!({"visibility": ["model"]}));
    json!({"tools": [show, next_page, summarize, "echo"], "resources": [PAGE]})
}

#[track_caller]
fn listed(tools: &[Value], name: &str) -> Value {
    let found = tools.iter().find(|tool| tool["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not among {:?}", names(tools))).clone()
}

#[track_caller]
fn assert_unknown(client: &Client, name: &str) {
    assert_contains(client.error("tools/call", json!({"name": name})), "Unknown tool");
}

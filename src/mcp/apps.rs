//! The members of the MCP Apps extension that pass between a client and a server.
//!
//! An app is a server with a page: an HTML resource at a `ui://` address, which a tool names and the
//! client shows. The page then calls its server's tools through that client.

use super::{Json, Object, protocol};

pub const UI_SCHEME: &str = "ui://";
/// The keys of `_meta` that name a page, besides `ui.resourceUri`. The first is the extension's
/// deprecated one, and the second is ChatGPT's.
pub const FLAT_PAGE_KEYS: [&str; 2] = ["ui/resourceUri", "openai/outputTemplate"];

/// Who calls a tool, in the terms of `_meta.ui.visibility`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Model,
    App,
}

/// What a tool's `_meta` says about MCP Apps.
#[derive(Debug, PartialEq)]
pub struct ToolUi {
    /// The addresses of the tool's page. There are several only if its keys disagree.
    pub pages: Vec<String>,
    pub is_for_model: bool,
    pub is_for_app: bool,
}

impl ToolUi {
    /// This is what holds for a tool that says nothing of the extension.
    pub const PLAIN: Self = Self { pages: Vec::new(), is_for_model: true, is_for_app: true };

    pub fn of(tool: &Json) -> Self {
        let Some(meta) = tool.get("_meta").and_then(|meta| meta.object()) else {
            return Self::PLAIN;
        };
        let ui = meta.object("ui").unwrap_or_default();
        let named =
            [ui.str("resourceUri")].into_iter().chain(FLAT_PAGE_KEYS.map(|it| meta.str(it)));
        let mut pages: Vec<_> = named.flatten().map(String::from).collect();
        pages.retain(|uri| is_ui(uri));
        pages.dedup();
        let visibility = ui.get("visibility").and_then(Json::items);
        let includes =
            |name| visibility.as_ref().is_none_or(|all| all.iter().any(|it| it.is(name)));
        Self { pages, is_for_model: includes("model"), is_for_app: includes("app") }
    }

    pub fn has_page(&self) -> bool {
        !self.pages.is_empty()
    }

    pub fn is_for(&self, audience: Audience) -> bool {
        match audience {
            Audience::Model => self.is_for_model,
            Audience::App => self.is_for_app,
        }
    }
}

pub fn is_ui(uri: &str) -> bool {
    uri.starts_with(UI_SCHEME)
}

/// Says whether a client's capabilities declare the extension.
pub fn is_declared_in(capabilities: &Json) -> bool {
    let settings = capabilities.get("extensions").and_then(|all| all.get(protocol::APPS_EXTENSION));
    settings.is_some_and(|settings| settings.is_object())
}

/// Calls `replace` for each page that the `_meta` of a tool or a result names, and uses any address
/// that it returns.
pub fn replace_pages(holder: &mut Object, replace: impl Fn(&str) -> Option<String>) {
    let may_name_page = |meta: &Json| memchr::memmem::find(meta.bytes(), b"\"ui:").is_some();
    if !holder.get("_meta").is_some_and(may_name_page) {
        return;
    }
    let replaced = |object: &Object, key| replace(&object.str(key).filter(|uri| is_ui(uri))?);
    let mut meta = holder.object("_meta").unwrap_or_default();
    let written = meta.clone();
    let ui = meta.object("ui").unwrap_or_default();
    if let Some(uri) = replaced(&ui, "resourceUri") {
        meta.set("ui", ui.with("resourceUri", &*uri));
    }
    for key in FLAT_PAGE_KEYS {
        if let Some(uri) = replaced(&meta, key) {
            meta.set(key, &*uri);
        }
    }
    if meta != written {
        holder.set("_meta", meta);
    }
}

/// Marks a tool's definition as meant for one audience alone.
pub fn restrict_to(audience: Audience, tool: &mut Object) {
    let visibility = match audience {
        Audience::Model => Json::literal(r#"["model"]"#),
        Audience::App => Json::literal(r#"["app"]"#),
    };
    tool.edit_meta(|meta| {
        let ui = meta.object("ui").unwrap_or_default();
        meta.set("ui", ui.with("visibility", visibility));
    });
}

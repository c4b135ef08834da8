//! The toolkits that are MCP Apps, and whose each `ui://` address is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::source::{ListedToolkit, UI_ALIAS_START};
use super::template;
use crate::mcp::apps::{ToolUi, is_ui};
use crate::mcp::listing::{Kind, Listing};

/// What one toolkit's lists say of its app. Filters and rules play no part here, since a page calls
/// the names that its server has, whether or not kitbag serves them.
pub struct App {
    pub toolkit: String,
    pub listing: Arc<Listing>,
    /// What each tool says of the extension, by its own name.
    tools: HashMap<Box<str>, ToolUi>,
    /// The `ui://` addresses that the toolkit lists, or that its tools name.
    addresses: HashSet<String>,
}

impl App {
    /// Returns `None` for a toolkit that has no `ui://` address and hides no tool from the model.
    pub(super) fn of(source: &ListedToolkit) -> Option<Self> {
        let listing = &source.listing;
        let tools: Vec<_> =
            listing.tools.iter().map(|it| (&it.key, ToolUi::of(&it.json))).collect();
        let listed = listing.resources.iter().filter(|it| is_ui(&it.key));
        let mut addresses: HashSet<_> = listed.map(|it| it.key.to_string()).collect();
        addresses.extend(tools.iter().flat_map(|(_, ui)| ui.pages.iter().cloned()));
        let is_app = !addresses.is_empty()
            || listing.templates.iter().any(|it| is_ui(&it.key))
            || tools.iter().any(|(_, ui)| !ui.is_for_model);
        if !is_app {
            return None;
        }
        Some(Self {
            toolkit: source.spec.name.clone(),
            listing: listing.clone(),
            tools: tools.into_iter().map(|(name, ui)| (name.clone(), ui)).collect(),
            addresses,
        })
    }

    /// Says whether the app's page may call a tool whose own name is `name`.
    pub fn page_may_call(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|ui| ui.is_for_app)
    }

    /// Returns the strength of the app's claim to a `ui://` address, if it has one. Naming the
    /// address counts for more than any template, and a template for as much as it is specific.
    pub(super) fn claim_to(&self, uri: &str) -> Option<usize> {
        if self.addresses.contains(uri) {
            return Some(usize::MAX);
        }
        self.ui_templates().filter(|it| template::matches(it, uri)).map(template::specificity).max()
    }

    fn ui_templates(&self) -> impl Iterator<Item = &str> {
        self.listing.templates.iter().map(|it| &*it.key).filter(|key| is_ui(key))
    }
}

/// The apps of one catalogue, by the names of their toolkits.
#[derive(Default)]
pub struct Apps(IndexMap<String, Arc<App>>);

impl Apps {
    pub(super) fn new(apps: impl Iterator<Item = Arc<App>>) -> Self {
        Self(apps.map(|app| (app.toolkit.clone(), app)).collect())
    }

    pub fn get(&self, toolkit: &str) -> Option<&Arc<App>> {
        self.0.get(toolkit)
    }

    pub fn iter(&self) -> impl Iterator<Item = &App> {
        self.0.values().map(|app| &**app)
    }

    /// Returns what the tool whose own name is `tool` says of the extension.
    pub fn tool_ui(&self, toolkit: &str, tool: &str) -> &ToolUi {
        static PLAIN: ToolUi = ToolUi::PLAIN;
        self.get(toolkit).and_then(|app| app.tools.get(tool)).unwrap_or(&PLAIN)
    }

    /// Says whether a toolkit's `ui://` address must be given as an alias, because another toolkit
    /// has as good a claim to it. Both then get an alias, so that neither address depends on the
    /// order of the toolkits. An address that reads as an alias gets one too, or it could stand in
    /// for another toolkit's page.
    pub fn is_contested(&self, toolkit: &str, uri: &str) -> bool {
        let own = self.get(toolkit).and_then(|app| app.claim_to(uri));
        let mut others = self.others(toolkit).filter_map(|app| app.claim_to(uri));
        uri.starts_with(UI_ALIAS_START) || others.any(|claim| Some(claim) >= own)
    }

    /// Says the same as [`Self::is_contested`] of a listed `ui://` resource or template.
    pub(super) fn needs_alias(&self, kind: Kind, toolkit: &str, key: &str) -> bool {
        if kind != Kind::Template {
            return self.is_contested(toolkit, key);
        }
        let shape = template::shape(key);
        let mut others = self.others(toolkit).flat_map(App::ui_templates);
        key.starts_with(UI_ALIAS_START) || others.any(|other| template::shape(other) == shape)
    }

    fn others(&self, toolkit: &str) -> impl Iterator<Item = &App> {
        self.iter().filter(move |app| app.toolkit != toolkit)
    }
}

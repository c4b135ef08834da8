//! The apps that one client may use, and what their pages' names and addresses stand for.
//!
//! A page calls its server's tools by their own names, and nothing in a request says which page has
//! sent it. So a name stands for a tool only while a single one of the client's apps has it.

use std::collections::BTreeMap;

use super::apps::App;
use super::merge::CatalogEntry;
use super::source::ListedToolkit;
use super::view::VisibleCatalog;
use crate::mcp::listing::Kind;

const BUILT_IN_START: &str = "kitbag__";

impl<'a> VisibleCatalog<'a> {
    pub fn apps(&self) -> impl Iterator<Item = &'a App> + use<'a> {
        let visible = *self;
        self.catalog.apps.iter().filter(move |app| visible.knows_of(&app.toolkit))
    }

    pub fn source(&self, toolkit: &str) -> Option<&'a ListedToolkit> {
        self.catalog.sources.iter().find(|source| source.spec.name == toolkit)
    }

    /// Returns the apps whose pages may call a tool by the name `name`. An app counts even if its
    /// tool is denied or filtered out, since its page's call must not go to another app instead.
    pub fn apps_calling(&self, name: &str) -> Vec<&'a App> {
        let apps = self.catalog.apps.iter().filter(|app| app.page_may_call(name));
        apps.filter(|app| self.knows_of(&app.toolkit)).collect()
    }

    /// Returns the tools that a page reaches by their own names, if the client's list does not have
    /// them under those names anyway.
    pub fn page_tools(&self) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let visible = *self;
        let searches = self.searches();
        let tools = self.apps().flat_map(move |app| visible.catalog.tools_of(&app.toolkit));
        tools.filter(move |tool| {
            let name = &*tool.item.key;
            let is_free = if tool.exposed == name {
                !visible.lists_tool(tool, searches)
            } else {
                visible.find(Kind::Tool, name).is_none() && !name.starts_with(BUILT_IN_START)
            };
            is_free
                && visible.allows(tool)
                && visible.catalog.tool_ui(tool).is_for_app
                && visible.apps_calling(name).len() == 1
        })
    }

    /// Returns the apps that have the best claim to a `ui://` address. There are several if the
    /// address alone does not tell them apart.
    pub fn apps_at(&self, uri: &str) -> Vec<&'a App> {
        let best = self.apps().filter_map(|app| app.claim_to(uri)).max();
        self.apps().filter(|app| best.is_some() && app.claim_to(uri) == best).collect()
    }

    /// Returns a warning for each set of apps whose pages call a tool by the same name.
    pub fn app_warnings(&self) -> Vec<String> {
        let mut clashes: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
        for app in self.apps() {
            for tool in &app.listing.tools {
                let callers = self.apps_calling(&tool.key);
                if callers.len() > 1 && callers[0].toolkit == app.toolkit {
                    let toolkits = callers.iter().map(|app| &*app.toolkit).collect();
                    clashes.entry(toolkits).or_default().push(&tool.key);
                }
            }
        }
        let warning = |(toolkits, tools): (Vec<&str>, Vec<&str>)| {
            let count = match tools.len() {
                1 => "a tool".to_owned(),
                count => format!("{count} tools"),
            };
            format!(
                "the apps `{}` have {count} of the same name, which their pages cannot call from a \
                 client that sees more than one of them",
                toolkits.join("` and `")
            )
        };
        clashes.into_iter().map(warning).collect()
    }
}

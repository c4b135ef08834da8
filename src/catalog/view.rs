//! A catalogue as one client sees it, through its profile, its mode and what is hidden from it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use super::profile::{entry_matches, left_out_matches, toolkit_matches};
use super::{Catalog, CatalogEntry, ListedToolkit};
use crate::harness::{Options, Profile};
use crate::mcp::apps::is_ui;
use crate::mcp::caller::{Hidden, Mode, View};
use crate::mcp::listing::Kind;
use crate::util::nearest::rank_by_likeness;

/// Above this many tools, `auto` is search mode.
const AUTO_SEARCH_ABOVE: usize = 100;
/// A name is suggested for a wrong one only if their likeness is at least this.
const NEAR: f64 = 0.4;

#[derive(Clone, Copy)]
pub struct VisibleCatalog<'a> {
    pub catalog: &'a Catalog,
    mode: Mode,
    profile: Option<&'a Profile>,
    hidden: &'a Hidden,
    options: &'a Options,
    /// Whether the client shows MCP Apps, which decides only what its list of tools has.
    shows_apps: bool,
}

impl<'a> VisibleCatalog<'a> {
    pub fn new(catalog: &'a Catalog, options: &'a Options, view: &'a View) -> Self {
        // A profile that was taken out of the settings grants nothing.
        static NOTHING: LazyLock<Profile> = LazyLock::new(Profile::default);
        let profile = view.profile.as_ref().map(|it| options.profiles.get(it).unwrap_or(&NOTHING));
        Self { catalog, mode: view.mode, profile, hidden: &view.hidden, options, shows_apps: false }
    }

    pub fn showing_apps(self, shows_apps: bool) -> Self {
        Self { shows_apps, ..self }
    }

    /// Says whether the client shows MCP Apps, and may use at least one.
    pub fn has_apps_to_show(&self) -> bool {
        self.shows_apps && self.apps().next().is_some()
    }

    /// Says whether the client is granted the toolkit as a whole, and so its resources too. Single
    /// tools and prompts may still be left out.
    pub fn has_toolkit(&self, toolkit: &str) -> bool {
        !self.leaves_out_toolkit(toolkit)
            && self.profile.is_none_or(|it| !toolkit_matches(&it.granted, toolkit).is_empty())
    }

    /// Says whether the client may use a name that the toolkit does not list. It may not if its
    /// profile leaves anything out, since a lenient server could take the name for one of those.
    pub fn allows_unlisted(&self, toolkit: &str) -> bool {
        self.has_toolkit(toolkit) && self.profile.is_none_or(|it| it.left_out.patterns().is_empty())
    }

    /// Says whether all of the toolkit is kept from the client, whatever its profile grants.
    pub fn leaves_out_toolkit(&self, toolkit: &str) -> bool {
        self.names_of(toolkit).any(|name| self.hidden.covers_toolkit(name))
            || self.profile.is_some_and(|it| !toolkit_matches(&it.left_out, toolkit).is_empty())
    }

    /// Says whether the client may use any part of the toolkit.
    pub fn knows_of(&self, toolkit: &str) -> bool {
        self.has_toolkit(toolkit) || self.catalog.tools_of(toolkit).any(|tool| self.allows(&tool))
    }

    /// Says whether the client's `--hide` covers the tool whose own name is `tool`.
    pub fn hides_tool(&self, toolkit: &str, tool: &str) -> bool {
        self.names_of(toolkit).any(|name| self.hidden.covers_tool(name, tool))
    }

    /// Returns the toolkit's name, and those that it has had.
    fn names_of<'n>(&'n self, toolkit: &'n str) -> impl Iterator<Item = &'n str> {
        let former = self.options.former_names.get(toolkit).into_iter().flatten();
        [toolkit].into_iter().chain(former.map(String::as_str))
    }

    /// Says whether the client may read what a toolkit has at its own address `uri`. A profile that
    /// grants a tool grants that tool's page with it.
    pub fn may_read(&self, toolkit: &str, uri: &str) -> bool {
        let shows_it = |tool: CatalogEntry<'_>| {
            self.catalog.tool_ui(&tool).pages.iter().any(|page| page == uri) && self.allows(&tool)
        };
        self.has_toolkit(toolkit) || is_ui(uri) && self.catalog.tools_of(toolkit).any(shows_it)
    }

    pub fn allows(&self, entry: &CatalogEntry<'_>) -> bool {
        let toolkit = &entry.source.spec.name;
        if entry.kind == Kind::Resource {
            return self.may_read(toolkit, &entry.item.key);
        }
        let own = &*entry.item.key;
        let is_hidden_tool = || {
            self.hides_tool(toolkit, own)
                || self.hidden.covers_names(|| entry.source.long_and_short_names(own))
        };
        if self.leaves_out_toolkit(toolkit) || entry.kind == Kind::Tool && is_hidden_tool() {
            return false;
        }
        let Some(profile) = self.profile else { return true };
        if !matches!(entry.kind, Kind::Tool | Kind::Prompt) {
            return self.has_toolkit(toolkit);
        }
        left_out_matches(&profile.left_out, entry).is_empty()
            && (self.has_toolkit(toolkit) || !entry_matches(&profile.granted, entry).is_empty())
    }

    pub fn find(&self, kind: Kind, exposed: &str) -> Option<CatalogEntry<'a>> {
        self.catalog.find(kind, exposed).filter(|entry| self.allows(entry))
    }

    /// Returns all items that the client may use, also those that search mode does not list.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let visible = *self;
        self.catalog.entries(kind).filter(move |entry| visible.allows(entry))
    }

    /// Returns the items that the client's lists show.
    pub fn listed(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let visible = *self;
        let searches = kind == Kind::Tool && self.searches();
        self.entries(kind).filter(move |it| kind != Kind::Tool || visible.lists_tool(it, searches))
    }

    /// Says whether the client's list shows a tool that the client may use. In search mode it shows
    /// only pinned tools, and those with a page, which a client finds by the list alone.
    pub(super) fn lists_tool(&self, tool: &CatalogEntry<'_>, searches: bool) -> bool {
        let ui = self.catalog.tool_ui(tool);
        if !ui.is_for_model {
            return self.shows_apps;
        }
        !searches || tool.source.pins(&tool.item.key) || self.shows_apps && ui.has_page()
    }

    fn tools_for_model(&self) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let catalog = self.catalog;
        self.entries(Kind::Tool).filter(move |tool| catalog.tool_ui(tool).is_for_model)
    }

    pub fn sources(&self) -> impl Iterator<Item = &'a ListedToolkit> + use<'a> {
        let visible = *self;
        self.catalog.sources.iter().filter(move |source| visible.knows_of(&source.spec.name))
    }

    pub fn searches(&self) -> bool {
        match self.mode {
            Mode::Direct => false,
            Mode::Search => true,
            Mode::Auto => self.tools_for_model().nth(AUTO_SEARCH_ABOVE).is_some(),
        }
    }

    /// Returns a hash that changes whenever the client's list of `kind` does.
    pub fn fingerprint(&self, kind: Kind) -> u64 {
        let mut hasher = DefaultHasher::new();
        for entry in self.listed(kind) {
            let paged = entry.source.spec.exposure.max_result_bytes.is_some();
            (entry.exposed, entry.item.hash, paged && kind == Kind::Tool).hash(&mut hasher);
            for page in &self.catalog.tool_ui(&entry).pages {
                self.catalog.apps.is_contested(&entry.source.spec.name, page).hash(&mut hasher);
            }
        }
        if kind == Kind::Tool && self.shows_apps {
            self.apps().for_each(|app| app.toolkit.hash(&mut hasher));
            self.page_tools().for_each(|tool| tool.item.hash.hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Returns the tools that match `query`, best first, with any tool of exactly that name at the
    /// top. `similarities` has a number for each tool of the whole catalogue.
    pub async fn search(
        &self,
        query: &str,
        similarities: Option<Vec<f32>>,
    ) -> Vec<CatalogEntry<'a>> {
        let name = query.trim();
        let is_named = |tool: &CatalogEntry<'_>| {
            tool.exposed == name || tool.source.shown_name(&tool.item.key) == name
        };
        let mut found: Vec<_> = self.entries(Kind::Tool).filter(is_named).collect();
        found.sort_by_key(|tool| tool.exposed != name);
        let ranked = self.catalog.rank(query, similarities).await;
        found.extend(ranked.filter(|tool| !is_named(tool) && self.allows(tool)));
        found
    }

    /// Returns the few names that are most like `wrong`, which does not exist.
    pub fn nearest(&self, kind: Kind, wrong: &str) -> Vec<&'a str> {
        let entries = self.entries(kind).filter(|it| self.catalog.tool_ui(it).is_for_model);
        let names = entries.map(|entry| (entry.exposed, &*entry.item.key));
        let near =
            rank_by_likeness(wrong, names).into_iter().filter(|(_, likeness)| *likeness >= NEAR);
        near.take(3).map(|(name, _)| name).collect()
    }
}

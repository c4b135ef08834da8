//! A catalogue as one client sees it, through its profile, its mode and what is hidden from it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use super::profile::{entry_matches, toolkit_matches};
use super::{Catalog, CatalogEntry, ListedToolkit};
use crate::harness::{Globs, Options};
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
    /// The patterns of the client's profile, if it has one.
    profile: Option<&'a Globs>,
    hidden: &'a Hidden,
}

impl<'a> VisibleCatalog<'a> {
    pub fn new(catalog: &'a Catalog, options: &'a Options, view: &'a View) -> Self {
        // A profile that was taken out of the settings grants nothing.
        static NOTHING: LazyLock<Globs> = LazyLock::new(Globs::default);
        let profile = view.profile.as_ref().map(|it| options.profiles.get(it).unwrap_or(&NOTHING));
        Self { catalog, mode: view.mode, profile, hidden: &view.hidden }
    }

    /// Says whether the client may use the whole toolkit, and so its resources too.
    pub fn has_toolkit(&self, toolkit: &str) -> bool {
        !self.hidden.covers_toolkit(toolkit)
            && self.profile.is_none_or(|globs| !toolkit_matches(globs, toolkit).is_empty())
    }

    /// Says whether the client may use any part of the toolkit.
    pub fn knows_of(&self, toolkit: &str) -> bool {
        self.has_toolkit(toolkit) || self.catalog.tools_of(toolkit).any(|tool| self.allows(&tool))
    }

    pub fn allows(&self, entry: &CatalogEntry<'_>) -> bool {
        let toolkit = &entry.source.spec.name;
        if self.hidden.covers_toolkit(toolkit)
            || entry.kind == Kind::Tool && self.hidden.covers_tool(toolkit, &entry.item.key)
        {
            return false;
        }
        self.has_toolkit(toolkit)
            || matches!(entry.kind, Kind::Tool | Kind::Prompt)
                && self.profile.is_none_or(|globs| !entry_matches(globs, entry).is_empty())
    }

    pub fn find(&self, kind: Kind, exposed: &str) -> Option<CatalogEntry<'a>> {
        self.catalog.find(kind, exposed).filter(|entry| self.allows(entry))
    }

    /// Returns all items that the client may use, also those that search mode does not list.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let visible = *self;
        self.catalog.entries(kind).filter(move |entry| visible.allows(entry))
    }

    /// Returns the items that the client's lists show. In search mode, only pinned tools are
    /// listed.
    pub fn listed(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'a>> + use<'a> {
        let only_pinned = kind == Kind::Tool && self.searches();
        let pinned = |entry: &CatalogEntry<'_>| entry.source.pins(&entry.item.key);
        self.entries(kind).filter(move |entry| !only_pinned || pinned(entry))
    }

    pub fn sources(&self) -> impl Iterator<Item = &'a ListedToolkit> + use<'a> {
        let visible = *self;
        self.catalog.sources.iter().filter(move |source| visible.knows_of(&source.spec.name))
    }

    pub fn searches(&self) -> bool {
        match self.mode {
            Mode::Direct => false,
            Mode::Search => true,
            Mode::Auto => self.entries(Kind::Tool).nth(AUTO_SEARCH_ABOVE).is_some(),
        }
    }

    /// Returns a hash that changes whenever the client's list of `kind` does.
    pub fn fingerprint(&self, kind: Kind) -> u64 {
        let mut hasher = DefaultHasher::new();
        for entry in self.listed(kind) {
            let paged = entry.source.spec.exposure.max_result_bytes.is_some();
            (entry.exposed, entry.item.hash, paged && kind == Kind::Tool).hash(&mut hasher);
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
        let names = self.entries(kind).map(|entry| (entry.exposed, &*entry.item.key));
        let near =
            rank_by_likeness(wrong, names).into_iter().filter(|(_, likeness)| *likeness >= NEAR);
        near.take(3).map(|(name, _)| name).collect()
    }
}

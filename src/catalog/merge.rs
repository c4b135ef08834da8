//! Merging every toolkit's lists into one, and finding the toolkit behind each exposed name.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use indexmap::IndexMap;

use super::apps::Apps;
use super::names::Names;
use super::ruled::RuledSource;
use super::search::{self, WordIndex};
use super::source::{ALIAS_SCHEME, ListedToolkit, UI_ALIAS_START};
use super::template;
use super::terms::CallTerms;
use crate::mcp::apps::{self, ToolUi, UI_SCHEME, is_ui};
use crate::mcp::listing::{Item, Kind};
use crate::mcp::{Json, Object};
use crate::util::blocking::unblock;

/// Built-in prompts carry no prefix, so a toolkit without one could collide with them.
const BUILT_IN_PROMPTS: [&str; 2] = ["sync", "build_toolkit"];

#[derive(Default)]
pub struct Catalog {
    /// The toolkits in discovery order, with their definitions as clients see them once the rules
    /// are applied.
    pub(super) sources: Vec<ListedToolkit>,
    pub apps: Apps,
    /// The result of applying each toolkit's rules, by its name. The next merge reuses these.
    ruled: HashMap<String, Arc<RuledSource>>,
    /// For each kind, a map from an exposed name to the position of its source, and of its item in
    /// that source.
    routes: [IndexMap<Box<str>, (usize, usize), RandomState>; 4],
    /// The held tools. They keep their names, so that a call of one cannot reach another tool.
    held: HashMap<Box<str>, (usize, usize)>,
    /// The terms of each tool that has any, by exposed name, so that a call need not match globs.
    terms: HashMap<Box<str>, CallTerms>,

    /// The index for search by words. The first search begins to build it, and the work is not lost
    /// if that search is cancelled.
    index: OnceLock<Shared<BoxFuture<'static, Arc<WordIndex>>>>,
}

/// One item of a catalogue.
#[derive(Clone, Copy)]
pub struct CatalogEntry<'a> {
    pub kind: Kind,
    pub exposed: &'a str,
    pub source: &'a ListedToolkit,
    pub item: &'a Item,
}

impl Catalog {
    /// Merges `sources`, which must be in discovery order: where names collide, the earlier one
    /// keeps the plain name.
    pub fn new(sources: Vec<ListedToolkit>) -> Self {
        Self::default().merged_again(sources)
    }

    /// Merges a new catalogue. Rules are applied again only to the toolkits that have changed since
    /// this one.
    pub fn merged_again(&self, sources: Vec<ListedToolkit>) -> Self {
        let with_rules = |source: ListedToolkit| match self.ruled.get(&source.spec.name) {
            Some(known) if known.is_of(&source) => known.clone(),
            _ => Arc::new(RuledSource::new(source)),
        };
        let ruled: Vec<_> = sources.into_iter().map(with_rules).collect();
        let sources: Vec<_> = ruled.iter().map(|ruled| ruled.shown.clone()).collect();
        let apps = Apps::new(ruled.iter().filter_map(|ruled| ruled.app.clone()));
        let mut held = HashMap::new();
        let routes = Kind::ALL.map(|kind| {
            let count = sources.iter().map(|source| source.listing.items(kind).len()).sum();
            let mut routes: IndexMap<Box<str>, _, _> =
                IndexMap::with_capacity_and_hasher(count, RandomState::default());
            let mut names =
                Names::reserving(if kind == Kind::Prompt { &BUILT_IN_PROMPTS } else { &[] });
            // This maps each shape of template to the first source that has it. Later sources get
            // an alias.
            let mut shapes = HashMap::new();
            for (at, source) in sources.iter().enumerate() {
                let permissions = &source.spec.exposure.client_permissions;
                for (position, Item { key, .. }) in source.listing.items(kind).iter().enumerate() {
                    let exposed = match kind {
                        Kind::Tool => match &ruled[at].tools[position] {
                            Some(tool) => {
                                names.claim(&source.exposed_name(&tool.name), permissions)
                            }
                            None => continue,
                        },
                        Kind::Prompt => names.claim(&source.exposed_name(key), permissions),
                        _ if is_ui(key) && apps.needs_alias(kind, &source.spec.name, key) => {
                            source.alias(key)
                        }
                        Kind::Template
                            if *shapes.entry(template::shape(key)).or_insert(at) != at =>
                        {
                            source.alias(key)
                        }
                        _ if routes.contains_key(key) => source.alias(key),
                        _ => key.to_string(),
                    };
                    if kind == Kind::Tool && source.holds(key) {
                        held.insert(exposed.into(), (at, position));
                    } else {
                        routes.entry(exposed.into()).or_insert((at, position));
                    }
                }
            }
            routes
        });
        let terms_of = |name: &str, (at, position): (usize, usize)| {
            let terms = &ruled[at].tools[position].as_ref()?.terms;
            if terms.is_empty() { None } else { Some((name.into(), terms.clone())) }
        };
        let tools = routes[Kind::Tool as usize].iter();
        let terms = tools.filter_map(|(name, at)| terms_of(name, *at)).collect();
        let ruled = ruled.into_iter().map(|ruled| (ruled.given.spec.name.clone(), ruled)).collect();
        Self { sources, apps, ruled, routes, held, terms, index: OnceLock::new() }
    }

    /// Says whether this catalogue was merged from the very spec and lists that `source` has.
    pub fn has_merged(&self, source: &ListedToolkit) -> bool {
        self.ruled.get(&source.spec.name).is_some_and(|ruled| ruled.is_of(source))
    }

    pub fn terms(&self, entry: &CatalogEntry<'_>) -> CallTerms {
        if entry.kind != Kind::Tool {
            return CallTerms::default();
        }
        self.terms.get(entry.exposed).cloned().unwrap_or_default()
    }

    pub fn find(&self, kind: Kind, exposed: &str) -> Option<CatalogEntry<'_>> {
        self.routes[kind as usize]
            .get_key_value(exposed)
            .map(|(name, at)| self.entry(kind, name, *at))
    }

    pub fn held(&self, exposed: &str) -> Option<CatalogEntry<'_>> {
        self.held.get_key_value(exposed).map(|(name, at)| self.entry(Kind::Tool, name, *at))
    }

    pub fn held_tools_of(&self, toolkit: &str) -> impl Iterator<Item = CatalogEntry<'_>> {
        let held = self.held.iter().map(|(name, at)| self.entry(Kind::Tool, name, *at));
        held.filter(move |tool| tool.source.spec.name == toolkit)
    }

    /// Returns what a tool says of MCP Apps.
    pub fn tool_ui(&self, tool: &CatalogEntry<'_>) -> &ToolUi {
        self.apps.tool_ui(&tool.source.spec.name, &tool.item.key)
    }

    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'_>> {
        self.routes[kind as usize].iter().map(move |(name, at)| self.entry(kind, name, *at))
    }

    /// Returns the tools that share a word with `query` or are similar to it, best first. The work
    /// is done on another thread, so that calls go on meanwhile.
    pub(super) async fn rank(
        &self,
        query: &str,
        similarities: Option<Vec<f32>>,
    ) -> impl Iterator<Item = CatalogEntry<'_>> + use<'_> {
        let routes = &self.routes[Kind::Tool as usize];
        let index = self.index.get_or_init(|| {
            let sources = self.sources.clone();
            let tools: Vec<_> = routes.values().copied().collect();
            let build = move || {
                let tool = |(at, position): (usize, usize)| {
                    (&sources[at], &sources[at].listing.tools[position])
                };
                Arc::new(WordIndex::new(tools.into_iter().map(tool)))
            };
            unblock(build).boxed().shared()
        });
        let index = index.clone().await;
        let query = query.to_owned();
        let ranked =
            unblock(move || search::rank(&index.scores(&query), similarities.as_deref())).await;
        let found = ranked.into_iter().filter_map(|position| routes.get_index(position));
        found.map(|(name, at)| self.entry(Kind::Tool, name, *at))
    }

    /// Returns the tools of one toolkit. The routes are in the order of their sources, so a binary
    /// search finds them.
    pub fn tools_of(&self, toolkit: &str) -> impl Iterator<Item = CatalogEntry<'_>> {
        let at = self
            .sources
            .iter()
            .position(|source| source.spec.name == toolkit)
            .unwrap_or(usize::MAX);
        let routes = &self.routes[Kind::Tool as usize];
        let own = &routes[routes.partition_point(|_, (source, _)| *source < at)..];
        own.iter()
            .take_while(move |(_, (source, _))| *source == at)
            .map(|(name, at)| self.entry(Kind::Tool, name, *at))
    }

    /// Takes an alias made by [`ListedToolkit::alias`] apart, into its toolkit and that toolkit's own URI.
    pub fn unalias<'a>(&self, uri: &'a str) -> Option<(&ListedToolkit, Cow<'a, str>)> {
        let ui_alias = uri.strip_prefix(UI_ALIAS_START);
        let (host, rest) = ui_alias.or(uri.strip_prefix(ALIAS_SCHEME))?.split_once('/')?;
        let own = match ui_alias {
            Some(_) => Cow::Owned(format!("{UI_SCHEME}{rest}")),
            None => Cow::Borrowed(rest),
        };
        let name = percent_encoding::percent_decode_str(host).decode_utf8_lossy();
        self.sources.iter().find(|source| source.spec.name == name).map(|source| (source, own))
    }

    /// Returns the templates that `uri` fits, the most specific first.
    pub fn templates_for(&self, uri: &str) -> Vec<CatalogEntry<'_>> {
        let fits = |entry: &CatalogEntry<'_>| template::matches(&entry.item.key, uri);
        let mut found: Vec<_> = self.entries(Kind::Template).filter(fits).collect();
        found.sort_by_key(|entry| Reverse(template::specificity(&entry.item.key)));
        found
    }

    /// Returns an item's definition as clients are given it.
    pub fn render(&self, entry: CatalogEntry<'_>) -> Object {
        let mut object = entry.item.object();
        if entry.exposed != &*entry.item.key {
            object.set(entry.kind.key(), entry.exposed);
        }
        if entry.kind != Kind::Tool {
            return object;
        }
        if entry.source.spec.exposure.max_result_bytes.is_some() {
            // A result that is handed over in pages cannot match the output schema, and clients
            // would refuse it.
            object.remove("outputSchema");
        }
        apps::replace_pages(&mut object, |uri| {
            self.apps.is_contested(&entry.source.spec.name, uri).then(|| entry.source.alias(uri))
        });
        object
    }

    fn entry<'a>(&'a self, kind: Kind, exposed: &'a str, at: (usize, usize)) -> CatalogEntry<'a> {
        let source = &self.sources[at.0];
        CatalogEntry { kind, exposed, source, item: &source.listing.items(kind)[at.1] }
    }
}

impl CatalogEntry<'_> {
    /// Returns the item's name as its toolkit spelled it. The key has U+FFFD in place of an escape
    /// that cannot be decoded, so such a name is taken from the JSON.
    pub fn own_name(&self) -> Json {
        let name = &*self.item.key;
        if name.contains(char::REPLACEMENT_CHARACTER)
            && let Some(written) = self.item.json.get("name")
        {
            return written;
        }
        name.into()
    }

    pub fn is_read_only(&self) -> bool {
        self.item.object().object("annotations").is_some_and(|hints| hints.is_true("readOnlyHint"))
    }
}

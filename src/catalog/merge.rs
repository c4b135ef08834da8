//! Every toolkit's lists as one, with the way back from each exposed name.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use indexmap::IndexMap;

use super::names::Names;
use super::ruled::RuledSource;
use super::search::{self, WordIndex};
use super::source::{ALIAS_SCHEME, Source};
use super::template;
use crate::harness::ToolRule;
use crate::mcp::listing::{Item, Kind};
use crate::mcp::{Json, Object};
use crate::util::blocking::unblock;

/// Built-in prompts carry no prefix, so a toolkit without one could collide with them.
const BUILT_IN_PROMPTS: [&str; 2] = ["sync", "build_toolkit"];

#[derive(Default)]
pub struct Catalog {
    /// With their tools' definitions as the rules have clients see them.
    pub(super) sources: Vec<Source>,
    /// By each toolkit's name.
    ruled: HashMap<String, Arc<RuledSource>>,
    /// For each kind: exposed name to the positions of its source and its item.
    routes: [IndexMap<Box<str>, (usize, usize), RandomState>; 4],
    /// Held tools keep their names, so that a call of one reaches no other.
    held: HashMap<Box<str>, (usize, usize)>,
    /// By exposed name, for the tools that have one, so that a call matches no globs.
    rules: HashMap<Box<str>, Arc<ToolRule>>,

    /// Begun by the first search, and not given up if that one is cancelled.
    index: OnceLock<Shared<BoxFuture<'static, Arc<WordIndex>>>>,
}

/// One item of a catalogue.
#[derive(Clone, Copy)]
pub struct CatalogEntry<'a> {
    pub kind: Kind,
    pub exposed: &'a str,
    pub source: &'a Source,
    pub item: &'a Item,
}

impl Catalog {
    /// `sources` are in discovery order, which settles every collision.
    pub fn new(sources: Vec<Source>) -> Self {
        Self::default().merged_again(sources)
    }

    /// A new catalogue, for which rules are applied only to the toolkits that differ from this one's.
    pub fn merged_again(&self, sources: Vec<Source>) -> Self {
        let with_rules = |source: Source| match self.ruled.get(&source.spec.name) {
            Some(known) if known.is_of(&source) => known.clone(),
            _ => Arc::new(RuledSource::new(source)),
        };
        let ruled: Vec<_> = sources.into_iter().map(with_rules).collect();
        let sources: Vec<_> = ruled.iter().map(|ruled| ruled.shown.clone()).collect();
        let mut held = HashMap::new();
        let routes = Kind::ALL.map(|kind| {
            let count = sources.iter().map(|source| source.listing.items(kind).len()).sum();
            let mut routes: IndexMap<Box<str>, _, _> =
                IndexMap::with_capacity_and_hasher(count, RandomState::default());
            let mut names =
                Names::reserving(if kind == Kind::Prompt { &BUILT_IN_PROMPTS } else { &[] });
            // The first source that has a template of each shape.
            let mut shapes = HashMap::new();
            for (at, source) in sources.iter().enumerate() {
                let toolkit = &source.spec.name;
                let prefix = &source.spec.exposure.prefix;
                for (position, Item { key, .. }) in source.listing.items(kind).iter().enumerate() {
                    let exposed = match kind {
                        Kind::Tool => match &ruled[at].tools[position] {
                            Some(tool) => names.claim(toolkit, prefix, &tool.name),
                            None => continue,
                        },
                        Kind::Prompt => names.claim(toolkit, prefix, key),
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
        let rule = |name: &str, (at, position): (usize, usize)| {
            let rule = ruled[at].tools[position].as_ref()?.rule.clone()?;
            Some((name.into(), rule))
        };
        let tools = routes[Kind::Tool as usize].iter();
        let rules = tools.filter_map(|(name, at)| rule(name, *at)).collect();
        let ruled = ruled.into_iter().map(|ruled| (ruled.given.spec.name.clone(), ruled)).collect();
        Self { sources, ruled, routes, held, rules, index: OnceLock::new() }
    }

    /// Whether this catalogue was merged from the very spec and lists that `source` has.
    pub fn has_merged(&self, source: &Source) -> bool {
        self.ruled.get(&source.spec.name).is_some_and(|ruled| ruled.is_of(source))
    }

    pub fn rule(&self, entry: &CatalogEntry<'_>) -> Option<Arc<ToolRule>> {
        if entry.kind != Kind::Tool {
            return None;
        }
        self.rules.get(entry.exposed).cloned()
    }

    pub fn find(&self, kind: Kind, exposed: &str) -> Option<CatalogEntry<'_>> {
        self.routes[kind as usize]
            .get_key_value(exposed)
            .map(|(name, at)| self.entry(kind, name, *at))
    }

    pub fn held(&self, exposed: &str) -> Option<CatalogEntry<'_>> {
        self.held.get_key_value(exposed).map(|(name, at)| self.entry(Kind::Tool, name, *at))
    }

    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = CatalogEntry<'_>> {
        self.routes[kind as usize].iter().map(move |(name, at)| self.entry(kind, name, *at))
    }

    /// The tools that share a word with `query` or are similar to it, best first. Other calls go
    /// on meanwhile.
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

    /// The tools of one toolkit. They stand together, in the order of the sources.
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

    /// The toolkit that an alias names, and the URI that it stands for.
    pub fn unalias<'a>(&self, uri: &'a str) -> Option<(&Source, &'a str)> {
        let (host, own) = uri.strip_prefix(ALIAS_SCHEME)?.split_once('/')?;
        let name = percent_encoding::percent_decode_str(host).decode_utf8_lossy();
        self.sources.iter().find(|source| source.spec.name == name).map(|source| (source, own))
    }

    /// The templates that `uri` fits, the most specific first.
    pub fn templates_for(&self, uri: &str) -> Vec<CatalogEntry<'_>> {
        let fits = |entry: &CatalogEntry<'_>| template::matches(&entry.item.key, uri);
        let mut found: Vec<_> = self.entries(Kind::Template).filter(fits).collect();
        found.sort_by_key(|entry| Reverse(template::specificity(&entry.item.key)));
        found
    }

    /// An item as clients are given it.
    pub fn render(&self, entry: CatalogEntry<'_>) -> Object {
        let mut object = entry.item.object();
        if entry.exposed != &*entry.item.key {
            object.set(entry.kind.key(), entry.exposed);
        }
        if entry.kind != Kind::Tool {
            return object;
        }
        if entry.source.spec.exposure.max_result_bytes.is_some() {
            // A result that is handed over in pages cannot fit it.
            object.remove("outputSchema");
        }
        if let Some(uri) = app_uri(&object)
            && self
                .find(Kind::Resource, &uri)
                .is_some_and(|first| !std::ptr::eq(first.source, entry.source))
        {
            object.edit_meta(|meta| {
                let ui = meta.object("ui").unwrap_or_default();
                meta.set("ui", ui.with("resourceUri", &*entry.source.alias(&uri)));
            });
        }
        object
    }

    fn entry<'a>(&'a self, kind: Kind, exposed: &'a str, at: (usize, usize)) -> CatalogEntry<'a> {
        let source = &self.sources[at.0];
        CatalogEntry { kind, exposed, source, item: &source.listing.items(kind)[at.1] }
    }
}

impl CatalogEntry<'_> {
    /// Its name as the toolkit spelled it, escapes and all.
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

    /// The `ui://` resource that an MCP App's tool is shown with.
    pub fn app_uri(&self) -> Option<String> {
        app_uri(&self.item.object())
    }
}

fn app_uri(tool: &Object) -> Option<String> {
    let nested = tool.meta("ui").and_then(|ui| ui.get("resourceUri"));
    let uri = nested
        .or_else(|| tool.meta("ui/resourceUri"))
        .or_else(|| tool.meta("openai/outputTemplate"));
    uri?.as_str().map(String::from)
}

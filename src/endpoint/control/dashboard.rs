//! What one host tells a dashboard of itself, with its secrets masked.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::audit::Mask;
use crate::catalog::changes::ToolkitChanges;
use crate::catalog::{Catalog, CatalogEntry};
use crate::endpoint::Endpoint;
use crate::gateway::{Gateway, PrincipalState, WaitingCall};
use crate::harness::Scope;
use crate::mcp::caller::{Client, Mode, View};
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object};
use crate::process::Log;
use crate::supervisor::{State, Status};
use crate::util::blocking::unblock;
use crate::util::text::cut;

const MOST_TOOLS: usize = 100;
const LONGEST_TEXT: usize = 4000;
/// Whatever lies deeper in a schema is left out, so that masking cannot exhaust the stack.
const DEEPEST: usize = 100;
const LOG_LINES: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct HostState {
    pub uptime: u64,
    pub in_flight: u64,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub keeps_history: bool,
    /// A fingerprint that changes whenever the tools do.
    pub catalog: String,
    pub toolkits: Vec<ToolkitRow>,
    pub waiting: Vec<WaitingCall>,
    pub changes: Vec<ToolkitChanges>,
}

#[derive(Serialize, Deserialize)]
pub struct ToolkitRow {
    pub name: String,
    pub harness: Scope,
    version: String,
    pub state: State,
    tools: usize,
    pub error: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    #[serde(default)]
    query: String,
    toolkit: Option<String>,
}

impl Search {
    pub fn query(&self) -> Option<&str> {
        Some(self.query.trim()).filter(|query| !query.is_empty())
    }
}

#[derive(Serialize, Deserialize)]
pub struct FoundTools {
    pub total: usize,
    pub tools: Vec<ToolRow>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolRow {
    pub name: String,
    /// The harness that declares its toolkit.
    pub harness: Option<Scope>,
    pub description: Option<String>,
    pub read_only: bool,
    pub input_schema: Json,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LogLines {
    pub lines: Vec<String>,
}

pub async fn state(endpoint: &Endpoint, principal: &PrincipalState, client: &Client) -> HostState {
    let gateway = &endpoint.gateway;
    let recorder = &gateway.recorder;
    recorder.flush_history().await;
    let overview = gateway.toolkits.overview(client);
    let mask = Mask::new(gateway.toolkits.directory());
    let masked = |texts: &[String]| texts.iter().map(|it| mask.prose(it)).collect();
    let row = |status: &Status| ToolkitRow {
        name: status.name.clone(),
        harness: status.harness,
        version: status.version.clone(),
        state: status.state,
        tools: gateway.toolkits.visible(client, |visible| {
            // A shadowed toolkit has no tools, and must not be given those of its namesake.
            if status.tools == 0 {
                return 0;
            }
            visible.catalog.tools_of(&status.name).filter(|tool| visible.allows(tool)).count()
        }),
        error: status.error.as_deref().map(|error| mask.prose(error)),
        warnings: masked(&status.warnings),
    };
    let is_visible = |name: &str| {
        client.view.profile.is_none() || overview.toolkits.iter().any(|it| it.name == name)
    };
    let listing_all = View { mode: Mode::Direct, ..client.view.clone() };
    let fingerprint = gateway
        .toolkits
        .visible_as(client, &listing_all, |it| it.showing_apps(true).fingerprint(Kind::Tool));
    let mut state = HostState {
        uptime: recorder.uptime().as_secs(),
        in_flight: gateway.read_counts(principal, |by_toolkit| {
            by_toolkit.iter().filter(|(name, _)| is_visible(name)).map(|(_, it)| it.in_flight).sum()
        }),
        keeps_history: gateway.options().history,
        catalog: fingerprint.to_string(),
        toolkits: overview.toolkits.iter().map(row).collect(),
        ..HostState::default()
    };
    // These members may name toolkits outside a profile, so a viewer who has one does not get them.
    if client.view.profile.is_none() {
        state.errors = masked(&overview.errors);
        state.warnings = masked(&overview.warnings);
        state.waiting = gateway.approvals.waiting();
        state.changes = gateway.supervisor.changes().await;
    }
    state
}

pub async fn tools(gateway: &Gateway, search: Search, client: &Client) -> FoundTools {
    let mask = Mask::new(gateway.toolkits.directory());
    let query = search.query();
    let names = |_: &Catalog, found: Vec<CatalogEntry<'_>>| {
        found.iter().map(|tool| tool.exposed.to_owned()).collect::<Vec<_>>()
    };
    let ranked = gateway.toolkits.search(query, client, names).await;
    let mut toolkits = gateway.toolkits.overview(client).toolkits;
    toolkits.retain(|status| status.state != State::Shadowed);
    gateway.toolkits.visible(client, |visible| {
        let ranked = ranked.iter().filter_map(|name| visible.find(Kind::Tool, name)).collect();
        let mut found = match query {
            Some(query) => with_partial_matches(query, ranked, visible.entries(Kind::Tool)),
            None => ranked,
        };
        found.retain(|it| search.toolkit.as_ref().is_none_or(|name| *name == it.source.spec.name));
        let shown = found
            .iter()
            .take(MOST_TOOLS)
            .map(|it| describe(visible.catalog, *it, &toolkits, &mask));
        FoundTools { total: found.len(), tools: shown.collect() }
    })
}

/// Adds to an agent's ranking the tools whose text contains each word of the query. While the last
/// word is only half typed they come first, since the ranking knows only whole words.
fn with_partial_matches<'a>(
    query: &str,
    ranked: Vec<CatalogEntry<'a>>,
    all: impl Iterator<Item = CatalogEntry<'a>>,
) -> Vec<CatalogEntry<'a>> {
    let query = query.to_lowercase();
    let has_words = |text: &str| query.split_whitespace().all(|word| text.contains(word));
    let with_text = |tool: CatalogEntry<'a>| {
        let description = tool.item.json.get("description");
        let description = description.as_ref().and_then(|it| it.as_str()).unwrap_or_default();
        (tool, format!("{} {description}", tool.exposed).to_lowercase())
    };
    let mut partial: Vec<_> = all.map(with_text).filter(|(_, text)| has_words(text)).collect();
    partial.sort_by_key(|(tool, _)| !has_words(&tool.exposed.to_lowercase()));

    let is_separator = |c: char| !c.is_alphanumeric();
    let last = query.rsplit(is_separator).next().unwrap_or_default();
    let is_whole = partial.iter().any(|(_, text)| text.split(is_separator).any(|it| it == last));
    let partial = partial.into_iter().map(|(tool, _)| tool).collect();
    let mut found = if is_whole { [ranked, partial] } else { [partial, ranked] }.concat();
    let mut seen = HashSet::new();
    found.retain(|tool| seen.insert(tool.exposed));
    found
}

/// Describes a tool as agents are shown it, with its rules applied.
fn describe(
    catalog: &Catalog,
    entry: CatalogEntry<'_>,
    toolkits: &[Status],
    mask: &Mask,
) -> ToolRow {
    let tool = catalog.render(entry);
    let toolkit = toolkits.iter().find(|status| status.name == entry.source.spec.name);
    ToolRow {
        name: mask.prose(entry.exposed),
        harness: toolkit.map(|status| status.harness),
        description: tool.str("description").map(|text| cut(&mask.prose(&text), LONGEST_TEXT)),
        read_only: entry.is_read_only(),
        input_schema: masked_schema(tool.get("inputSchema").unwrap_or(&Json::NULL), mask, 0),
    }
}

/// Masks the secrets in a schema. The schema is not decoded, so that each number keeps its digits.
fn masked_schema(schema: &Json, mask: &Mask, depth: usize) -> Json {
    if depth > DEEPEST {
        "…".into()
    } else if let Some(members) = schema.object() {
        let mut masked = Object::default();
        for (key, member) in members.iter() {
            masked.push(&mask.prose(&key), masked_schema(member, mask, depth + 1));
        }
        masked.into()
    } else if let Some(items) = schema.items() {
        Json::array(items.iter().map(|item| masked_schema(item, mask, depth + 1)))
    } else if let Some(text) = schema.as_str() {
        cut(&mask.prose(&text), LONGEST_TEXT).as_str().into()
    } else if schema.is_string() {
        // A text with half of a surrogate pair cannot be decoded, so it is masked as it is written.
        cut(&mask.prose(schema.text()), LONGEST_TEXT).as_str().into()
    } else {
        schema.clone()
    }
}

pub async fn log(gateway: &Gateway, toolkit: &str, client: &Client) -> LogLines {
    let toolkits = gateway.toolkits.overview(client).toolkits.into_iter();
    let path = toolkits.filter(|status| status.name == toolkit).find_map(|status| status.log);
    let mask = Mask::new(gateway.toolkits.directory());
    let read = move || {
        let lines = path.iter().flat_map(|path| Log::tail(Path::new(path), LOG_LINES));
        lines.map(|line| mask.prose(&line)).collect()
    };
    LogLines { lines: unblock(read).await }
}

//! Which built-ins there are, when each is offered, and how it is listed.

use serde_json::{Value, json};

use crate::catalog::VisibleCatalog;
use crate::mcp::Json;
use crate::mcp::caller::View;
use crate::mcp::listing::Kind;

/// The toolkit name under which calls of built-ins are counted.
pub const BUILT_IN: &str = "kitbag";

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Builtin {
    Sync,
    Status,
    Search,
    Call,
    CallReadOnly,
    Run,
    Read,
    New,
    Add,
    SyncPrompt,
    BuildPrompt,
}

const ALL: [(Builtin, Kind, &str); 11] = [
    (Builtin::Search, Kind::Tool, "kitbag__search"),
    (Builtin::Call, Kind::Tool, "kitbag__call"),
    (Builtin::CallReadOnly, Kind::Tool, "kitbag__call_readonly"),
    (Builtin::Run, Kind::Tool, "kitbag__run"),
    (Builtin::Read, Kind::Tool, "kitbag__read"),
    (Builtin::New, Kind::Tool, "kitbag__new"),
    (Builtin::Add, Kind::Tool, "kitbag__add"),
    (Builtin::Sync, Kind::Tool, "kitbag__sync"),
    (Builtin::Status, Kind::Tool, "kitbag__status"),
    (Builtin::SyncPrompt, Kind::Prompt, "sync"),
    (Builtin::BuildPrompt, Kind::Prompt, "build_toolkit"),
];

impl Builtin {
    pub fn named(kind: Kind, name: &str) -> Option<Self> {
        ALL.iter().find(|(_, own_kind, own)| *own_kind == kind && *own == name).map(|(it, ..)| *it)
    }

    pub fn name(self) -> &'static str {
        ALL.iter().find(|(builtin, ..)| *builtin == self).map_or("", |(.., name)| name)
    }

    pub fn listed(
        kind: Kind,
        visible: VisibleCatalog<'_>,
        view: &View,
    ) -> impl Iterator<Item = Self> {
        let of_kind = ALL.into_iter().filter(move |(_, own, _)| *own == kind).map(|(it, ..)| it);
        of_kind.filter(move |builtin| builtin.unmet_need(visible, view).is_none())
    }

    /// Returns `None` if this built-in is offered, and otherwise the option or setting that it
    /// needs.
    pub fn unmet_need(self, visible: VisibleCatalog<'_>, view: &View) -> Option<&'static str> {
        let has_pages = || visible.sources().any(|it| it.spec.exposure.max_result_bytes.is_some());
        match self {
            Self::Search | Self::Call | Self::CallReadOnly if !visible.searches() => {
                Some("`serve --mode search`")
            }
            Self::Run if !view.scripts => Some("`serve --scripts`, and no script may call it"),
            Self::Read if !has_pages() => Some("`maxResultBytes` on a toolkit"),
            Self::New | Self::Add if !view.builder => Some("`serve --builder`"),
            // A client answers its own forms, so one that is held to a profile could otherwise run
            // whatever it likes on the host.
            Self::Add if view.profile.is_some() => Some("a client that has no profile"),
            _ => None,
        }
    }

    /// Returns the built-in as a list shows it. The wording is terse, since an agent pays for every
    /// word in each of its requests.
    pub fn definition(self) -> Json {
        let text = |description: &str| json!({"type": "string", "description": description});
        let tool = |description: &str, properties: Value, required: &[&str], read_only: bool| {
            json!({
                "name": self.name(),
                "description": description,
                "inputSchema": {"type": "object", "properties": properties, "required": required},
                "annotations": {"readOnlyHint": read_only},
            })
        };
        let optional = |name: &str, description: &str| json!({"name": name, "description": description, "required": false});
        let prompt = |description: &str, arguments: &[Value]| json!({"name": self.name(), "description": description, "arguments": arguments});
        let call =
            || json!({"name": text("The tool's exact name"), "arguments": {"type": "object"}});
        Json::from(match self {
            Self::Sync => tool(
                "Reload the toolkits that changed, retry those that failed, and report.",
                json!({"name": text("Reload this toolkit, changed or not")}),
                &[],
                false,
            ),
            Self::Status => tool(
                "Show each toolkit's state, and for a failed one the cause and its last log lines.",
                json!({"name": text("Only this toolkit, with its log")}),
                &[],
                true,
            ),
            Self::Search => tool(
                "Find tools by what they do. Returns the best matches with their schemas.",
                json!({"query": text("The task, in keywords"), "limit": {"type": "integer", "default": 5}}),
                &["query"],
                true,
            ),
            Self::Call => tool("Run a tool that kitbag__search found.", call(), &["name"], false),
            Self::CallReadOnly => tool(
                "Run a found tool, provided that it is marked read-only.",
                call(),
                &["name"],
                true,
            ),
            Self::Run => tool(
                "Chain tools in JavaScript and get only what it returns, so large results cost you \
                 nothing. `await call(name, args)` gives a tool's structuredContent, else its text \
                 (JSON.parse that if need be), and throws if it fails. Promise.all runs calls side \
                 by side. `await search(query)` lists tools with their schemas, and console.log \
                 shows a value. No files, network, imports or timers. Example:\n\
                 const {rows} = await call('sql__query', {sql: 'SELECT owner FROM tickets'});\n\
                 return Promise.all(rows.map(([id]) => call('hr__name', {id})));",
                json!({"script": text("The body of an async function")}),
                &["script"],
                false,
            ),
            Self::Read => tool(
                "Read more of a result that was cut short: a range of bytes, or the places where a text occurs.",
                json!({
                    "handle": {"type": "string", "x-mcp-header": "Kitbag-Handle"},
                    "offset": {"type": "integer"},
                    "length": {"type": "integer"},
                    "find": text("Text to look for"),
                    "json": {"type": "boolean", "description": "Read the whole result as JSON, not only its text"},
                }),
                &["handle"],
                true,
            ),
            Self::New => tool(
                "Scaffold a working toolkit and start it. Returns its files, to edit before kitbag__sync.",
                json!({
                    "name": text("Lower-case letters, digits and dashes"),
                    "language": {"type": "string", "enum": ["python", "node", "typescript"], "default": "python"},
                }),
                &["name"],
                false,
            ),
            Self::Add => tool(
                "Add an existing MCP server as a toolkit, and start it. The user approves each call.",
                json!({
                    "source": text(
                        "npm:PACKAGE, pypi:PACKAGE, a server's URL, a name in the MCP Registry, or \
                         a toolkit that kitbag has detected for this project, such as sql"
                    ),
                    "name": text("What to call it; by default its source says"),
                }),
                &["source"],
                false,
            ),
            Self::SyncPrompt => prompt(
                "Reload the toolkits that changed, or ask for new ones.",
                &[
                    optional("name", "Reload this toolkit, changed or not"),
                    optional("request", "Or say which toolkits to add"),
                ],
            ),
            Self::BuildPrompt => prompt(
                "Build a new toolkit, from scaffold to a working call.",
                &[optional("need", "What it should do")],
            ),
        })
    }
}

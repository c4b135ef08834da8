//! The keys that a toolkit's entry, and the objects in it, may have. `resolve.rs` reads their
//! values.
//!
//! The doc comments of the fields are published in the JSON Schema; see `settings/shapes.rs`.

#![expect(dead_code, reason = "these structs only declare keys, and are never built")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde_json::json;

use super::rules::RuleKeys;
use crate::harness::settings::shapes::{
    AnyObject, Arguments, Count, FlagOrList, FlagOrText, NetworkAccess, Scalar, TextOrList, Time,
    all_optional, choices, key_names, written_time,
};
use crate::harness::{Lifecycle, OnChange, Transport};
use crate::mcp::Era;

pub static ENTRY_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<EntryKeys>);
pub static EXAMPLE_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<ExampleKeys>);
pub static OAUTH_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<OAuthKeys>);
pub static SANDBOX_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<SandboxKeys>);

/// The values of `transport`, where `None` stands for stdio.
pub const TRANSPORTS: &[(&str, Option<Transport>)] = &[
    ("stdio", None),
    ("local", None),
    ("sse", Some(Transport::Sse)),
    ("http", Some(Transport::Http)),
    ("streamable-http", Some(Transport::Http)),
    ("streamable_http", Some(Transport::Http)),
    ("streamableHttp", Some(Transport::Http)),
];
/// The values of `protocol`.
pub const ERAS: &[(&str, Era)] = &[("legacy", Era::Legacy), ("modern", Era::Modern)];
/// The values of `start`, each with whether it starts the toolkit with the host.
pub const STARTS: &[(&str, bool)] = &[("lazy", false), ("eager", true)];

#[derive(JsonSchema)]
#[schemars(rename = "toolkit", rename_all = "camelCase")]
#[schemars(deny_unknown_fields, transform = all_optional)]
pub struct EntryKeys {
    /// The program to run, as a name to look up or a path. No shell is involved, but a text such as
    /// "npx -y some-server" is split into words.
    #[schemars(example = &"npx")]
    command: TextOrList,

    /// The program's arguments. Without `command`, they are passed to the program that kitbag finds
    /// in the toolkit's folder.
    #[schemars(example = ["-y", "some-server"])]
    args: Arguments,

    /// The git repository that holds the toolkit's folder, as `git+URL#REVISION` or
    /// `git+URL#REVISION:FOLDER`.
    #[schemars(example = &"git+https://example.com/team/notes.git#v1.2.0")]
    source: String,

    /// The program's working directory. By default it is the toolkit's folder or, if there is none,
    /// the folder where relative paths start.
    #[schemars(example = &"./data")]
    cwd: String,

    /// The address of a remote server. If the toolkit also has a program, kitbag starts the program
    /// and connects to this address. `${PORT}` and the variable `PORT` are then a free loopback
    /// port.
    #[schemars(example = &"https://example.com/mcp")]
    url: String,

    /// The HTTP headers that are sent with each request to `url`.
    #[schemars(example = json!({"Authorization": "Bearer ${TOKEN:-none}"}))]
    headers: BTreeMap<String, Scalar>,

    /// How kitbag reaches the server. By default kitbag detects it. `local` means `stdio`, and the
    /// three spellings of "streamable HTTP" mean `http`.
    #[schemars(extend("enum" = choices(TRANSPORTS)), example = &"sse")]
    transport: String,

    /// This is another name for `transport`.
    #[schemars(extend("enum" = choices(TRANSPORTS)), example = &"http")]
    r#type: String,

    /// How `kitbag login` identifies itself to the server, and what it asks for.
    #[schemars(example = json!({"scopes": ["read"]}))]
    oauth: OAuthKeys,

    /// The environment variables that the toolkit gets. Numbers and booleans are passed as text.
    #[schemars(example = json!({"LOG_LEVEL": "debug"}))]
    env: BTreeMap<String, Scalar>,

    /// One or more further `.env` files. The toolkit gets all of their variables.
    #[schemars(example = &"./local.env")]
    env_file: TextOrList,

    /// One or more `.env` files that only supply `${NAME}` in this entry. Use it to give the
    /// toolkit one variable of an application's `.env` without the others.
    #[schemars(example = &"./local.env")]
    values_file: TextOrList,

    /// The further variables that the toolkit gets from kitbag's own environment, as names or
    /// globs. With `true`, it gets all of them.
    #[schemars(extend("default" = false), example = ["AWS_*"])]
    inherit_env: FlagOrList,

    /// The further variables that the toolkit's installers and builds get, as names or globs.
    #[schemars(example = ["AWS_*"])]
    install_env: Vec<String>,

    /// Whether the toolkit runs.
    #[schemars(extend("default" = true), example = false)]
    enabled: bool,

    /// This is the opposite of `enabled`.
    #[schemars(extend("default" = false), example = true)]
    disabled: bool,

    /// The text that replaces the toolkit's name in `TOOLKIT__TOOL`. With `false`, the tools keep
    /// their own names, with no prefix.
    #[schemars(example = &"db")]
    prefix: FlagOrText,

    /// If this is set, clients can list, find and call only the tools that match one of these
    /// globs.
    #[schemars(example = ["get_*"])]
    include_tools: Vec<String>,

    /// Clients cannot list, find or call the tools that match one of these globs.
    #[schemars(example = ["delete_*"])]
    exclude_tools: Vec<String>,

    /// The tools that match one of these globs stay listed in search mode.
    #[schemars(example = ["query"])]
    pin_tools: Vec<String>,

    /// The rules for the toolkit's tools, each under a glob of the tools' own names. For each key
    /// of a rule, the first matching rule that has the key wins.
    #[schemars(example = json!({"delete_*": {"policy": "deny"}}))]
    tools: Option<BTreeMap<String, RuleKeys>>,

    /// What happens to a changed or new tool until you accept it with `kitbag review`. `keep`
    /// serves it without its new wording, `warn` serves it as it is, `hold` hides it, and `allow`
    /// accepts it at once.
    #[schemars(extend("enum" = choices(&OnChange::CHOICES), "default" = "keep"), example = &"hold")]
    on_change: String,

    /// When the toolkit starts. With `lazy` it starts at its first use, once its lists are cached.
    /// With `eager` it starts with the host.
    #[schemars(extend("enum" = choices(STARTS), "default" = "lazy"), example = &"eager")]
    start: String,

    /// How long the toolkit may take to start, not counting its install.
    #[schemars(extend("default" = written_time(Lifecycle::default().start_timeout)))]
    #[schemars(example = &"5m")]
    start_timeout: Time,

    /// How long a call may take. Each progress notification starts this time anew, for up to 24
    /// hours in all. The time does not run while a question is open.
    #[schemars(extend("default" = written_time(Lifecycle::default().call_timeout)), example = 30)]
    call_timeout: Time,

    /// How long the toolkit may go unused before kitbag stops it. With "never" or 0, it keeps
    /// running.
    #[schemars(extend("default" = "never"), example = &"10m")]
    idle_timeout: Time,

    /// Whether the toolkit cannot run twice, for example because it holds a port or a lock. A
    /// reload then stops the old process first, and calls wait for the new one.
    #[schemars(extend("default" = false), example = true)]
    exclusive: bool,

    /// The most calls that the toolkit gets at once. Further calls wait for their turn. By default
    /// there is no such limit, except that the official memory server gets one call at a time.
    #[schemars(example = 1)]
    concurrency: Count,

    /// Whether the toolkit is kept from other toolkits' secrets and kitbag's own files, and from
    /// changing the settings. This is on by default, except for a container client such as
    /// `docker`.
    #[schemars(example = false)]
    isolate: bool,

    /// Whether each connected client gets a process of its own.
    #[schemars(extend("default" = false), example = true)]
    per_client: bool,

    /// Which revisions of MCP the server speaks: `legacy` is up to 2025-11-25, and `modern` is
    /// 2026-07-28. By default kitbag detects it.
    #[schemars(extend("enum" = choices(ERAS)), example = &"legacy")]
    protocol: String,

    /// The client capabilities that kitbag announces to a legacy server.
    #[schemars(example = json!({"elicitation": {}}))]
    capabilities: BTreeMap<String, AnyObject>,

    /// The size in bytes above which kitbag keeps a result and lets the agent read it in pages. By
    /// default results are passed on whole.
    #[schemars(example = 50_000)]
    max_result_bytes: Count,

    /// Whether the toolkit's own credentials are masked in what agents get from it.
    #[schemars(extend("default" = true), example = false)]
    mask_results: bool,

    /// The files and hosts that the toolkit is confined to. `true` means `{"network": true}`, which
    /// allows the network and no further paths.
    #[schemars(extend("type" = ["object", "boolean"], "default" = false))]
    #[schemars(example = json!({"read": ["./data"], "network": ["slack.com"], "install": true}))]
    sandbox: SandboxKeys,

    /// The toolkit's version, in place of the one in its manifest. Any change of it reloads the
    /// toolkit.
    #[schemars(example = &"1.2.0")]
    version: String,

    /// A command and its arguments, which kitbag runs in the toolkit's folder whenever the source
    /// has changed.
    #[schemars(example = ["cargo", "build", "--release"])]
    build: Vec<String>,

    /// The calls that `kitbag check` makes. Nothing else runs them.
    #[schemars(example = json!([{"tool": "greet", "arguments": {"name": "Ada"}, "contains": "Ada"}]))]
    examples: Vec<ExampleKeys>,

    /// A note for the people who read the settings.
    #[schemars(example = &"What it is for")]
    description: String,

    /// This is another name for `url`.
    #[schemars(example = &"https://example.com/mcp")]
    server_url: String,

    /// This is another name for `url`.
    #[schemars(example = &"https://example.com/mcp")]
    http_url: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct ExampleKeys {
    /// The tool's own name, without the toolkit's prefix. Every example needs this key.
    tool: String,
    /// The arguments of the call.
    arguments: Option<AnyObject>,
    /// A text that the result must contain.
    contains: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct OAuthKeys {
    /// The id of an OAuth client that you have registered. Without this or `clientMetadataUrl`,
    /// kitbag registers a client at each login.
    client_id: String,
    /// The secret of the client that `clientId` names. Write it as `${NAME}`.
    client_secret: String,
    /// The https address of a client metadata document that you host.
    client_metadata_url: String,
    /// The exact loopback address that the browser comes back to. By default it is
    /// `http://127.0.0.1:PORT/callback`, on any free port.
    redirect_uri: String,
    /// The scopes to ask for. By default kitbag asks for those that the server names.
    scopes: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SandboxKeys {
    /// The further files and folders that the toolkit may read and run.
    read: Vec<String>,
    /// The further files and folders that the toolkit may read and change.
    write: Vec<String>,
    /// What the toolkit may reach: nothing (`false`), everything (`true`), a list of hosts, or a
    /// list of TCP ports on any host. A host is `HOST` (port 443), `HOST:PORT`, `*.DOMAIN` or
    /// `ADDRESS:PORT`.
    #[schemars(extend("default" = false))]
    network: NetworkAccess,
    /// A database's address, such as `${DATABASE_URL}`. The toolkit may reach that server too, and
    /// read the certificates that the address names.
    database: String,
    /// Whether the toolkit's installers and builds are confined too. `network` does not limit them.
    #[schemars(extend("default" = false))]
    install: bool,
    /// Whether the toolkit may start where this system cannot enforce its sandbox.
    #[schemars(extend("default" = false))]
    optional: bool,
}

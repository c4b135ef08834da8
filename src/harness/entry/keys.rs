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
    /// The program to spawn. No shell is involved.
    #[schemars(example = &"npx")]
    command: TextOrList,

    /// The program's arguments. Without `command`, they follow the inferred program.
    #[schemars(example = ["-y", "some-server"])]
    args: Arguments,

    /// A git repository that has the toolkit's folder, as git+URL#REVISION or
    /// git+URL#REVISION:FOLDER.
    #[schemars(example = &"git+https://example.com/team/notes.git#v1.2.0")]
    source: String,

    /// The program's working directory.
    #[schemars(example = &"./data")]
    cwd: String,

    /// The address of a remote server, or of the spawned one, where ${PORT} is a free port.
    #[schemars(example = &"https://example.com/mcp")]
    url: String,

    /// The HTTP headers that are sent with each request.
    #[schemars(example = json!({"Authorization": "Bearer ${TOKEN:-none}"}))]
    headers: BTreeMap<String, Scalar>,

    /// How the server is reached. It is detected by default.
    #[schemars(extend("enum" = choices(TRANSPORTS)), example = &"sse")]
    transport: String,

    /// Another name for `transport`.
    #[schemars(extend("enum" = choices(TRANSPORTS)), example = &"http")]
    r#type: String,

    /// How `kitbag login` identifies itself.
    #[schemars(example = json!({"scopes": ["read"]}))]
    oauth: OAuthKeys,

    /// Variables for the toolkit.
    #[schemars(example = json!({"LOG_LEVEL": "debug"}))]
    env: BTreeMap<String, Scalar>,

    /// A further .env file, or several.
    #[schemars(example = &"./local.env")]
    env_file: TextOrList,

    /// A .env file, or several, that only supplies ${NAME} for this entry.
    #[schemars(example = &"./local.env")]
    values_file: TextOrList,

    /// Names or globs to pass on from kitbag's environment, or true for all.
    #[schemars(example = ["AWS_*"])]
    inherit_env: FlagOrList,

    /// Names or globs of further variables that the toolkit's installers and builds get.
    #[schemars(example = ["AWS_*"])]
    install_env: Vec<String>,

    /// Whether the toolkit runs.
    #[schemars(example = false)]
    enabled: bool,

    /// The opposite of `enabled`.
    #[schemars(example = true)]
    disabled: bool,

    /// Replaces the toolkit's name in exposed names. With false, tools keep their bare names.
    #[schemars(example = &"db")]
    prefix: FlagOrText,

    /// Globs: only these tools exist for clients.
    #[schemars(example = ["get_*"])]
    include_tools: Vec<String>,

    /// Globs: these tools do not exist for clients.
    #[schemars(example = ["delete_*"])]
    exclude_tools: Vec<String>,

    /// Globs: these tools stay listed in search mode.
    #[schemars(example = ["query"])]
    pin_tools: Vec<String>,

    /// Maps globs of the tools' own names to rules.
    /// For each key, the first matching rule that has it wins.
    #[schemars(example = json!({"delete_*": {"policy": "deny"}}))]
    tools: Option<BTreeMap<String, RuleKeys>>,

    /// What follows when a definition changes or appears: keep its accepted wording (the default),
    /// only warn, hold the tool until it is accepted, or allow it.
    #[schemars(extend("enum" = choices(&OnChange::CHOICES)), example = &"hold")]
    on_change: String,

    /// When the toolkit starts. Lazy, the default, waits for its first use once its lists are
    /// cached.
    #[schemars(extend("enum" = choices(STARTS)), example = &"eager")]
    start: String,

    /// How long a start may take, not counting the install.
    #[schemars(extend("default" = written_time(Lifecycle::default().start_timeout)))]
    #[schemars(example = &"5m")]
    start_timeout: Time,

    /// How long a call may go without progress.
    #[schemars(extend("default" = written_time(Lifecycle::default().call_timeout)), example = 30)]
    call_timeout: Time,

    /// Stops the toolkit after this long without use. By default it is never stopped.
    #[schemars(example = &"10m")]
    idle_timeout: Time,

    /// The toolkit cannot run twice, so a reload stops the old process first.
    #[schemars(example = true)]
    exclusive: bool,

    /// The most calls that the toolkit gets at once.
    #[schemars(example = 1)]
    concurrency: Count,

    /// Keeps the toolkit from other toolkits' secrets, kitbag's own files and the settings.
    /// It is on by default, except for a container client.
    #[schemars(example = false)]
    isolate: bool,

    /// Gives each connected client a process of its own.
    #[schemars(example = true)]
    per_client: bool,

    /// The server's MCP era. It is detected by default.
    #[schemars(extend("enum" = choices(ERAS)), example = &"legacy")]
    protocol: String,

    /// The client capabilities that are announced to a legacy server.
    #[schemars(example = json!({"elicitation": {}}))]
    capabilities: BTreeMap<String, AnyObject>,

    /// A result that is larger than this is handed over in pages.
    #[schemars(example = 50_000)]
    max_result_bytes: Count,

    /// Whether the toolkit's own credentials are masked in what agents get from it.
    #[schemars(extend("default" = true), example = false)]
    mask_results: bool,

    /// Confines the toolkit. True allows the network and no further paths.
    #[schemars(extend("type" = ["object", "boolean"]))]
    #[schemars(example = json!({"read": ["./data"], "network": ["slack.com"], "install": true}))]
    sandbox: SandboxKeys,

    /// Overrides the version in the manifest. A change reloads the toolkit.
    #[schemars(example = &"1.2.0")]
    version: String,

    /// A command to run in the folder whenever the source has changed.
    #[schemars(example = ["cargo", "build", "--release"])]
    build: Vec<String>,

    /// The calls that `kitbag check` makes. Nothing else runs them.
    #[schemars(example = json!([{"tool": "greet", "arguments": {"name": "Ada"}, "contains": "Ada"}]))]
    examples: Vec<ExampleKeys>,

    /// A note for people.
    #[schemars(example = &"What it is for")]
    description: String,

    /// Another name for `url`.
    #[schemars(example = &"https://example.com/mcp")]
    server_url: String,

    /// Another name for `url`.
    #[schemars(example = &"https://example.com/mcp")]
    http_url: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct ExampleKeys {
    /// The tool's own name, without the toolkit's prefix.
    tool: String,
    /// The arguments of the call.
    arguments: Option<AnyObject>,
    /// A text that the result must contain.
    contains: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct OAuthKeys {
    /// The id of a client that was registered beforehand.
    client_id: String,
    /// The secret of that client.
    client_secret: String,
    /// The address of a client metadata document.
    client_metadata_url: String,
    /// The exact loopback address that the browser comes back to.
    redirect_uri: String,
    /// The scopes to ask for.
    scopes: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SandboxKeys {
    /// Further paths that the toolkit may read.
    read: Vec<String>,
    /// Further paths that the toolkit may write.
    write: Vec<String>,
    /// All of the network, none of it (the default), these hosts, or these TCP ports on any host.
    /// A host is HOST (port 443), HOST:PORT, *.DOMAIN or ADDRESS:PORT.
    network: NetworkAccess,
    /// A database's address, such as ${DATABASE_URL}.
    /// The toolkit may reach that server too, and read the certificates that the address names.
    database: String,
    /// Confines the toolkit's installers and builds too. `network` does not limit them.
    install: bool,
    /// Runs the toolkit unconfined where the sandbox cannot be enforced.
    optional: bool,
}

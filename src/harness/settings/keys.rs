//! The keys that may stand under `kitbag`. `configure.rs` reads their values.
//!
//! The doc comments of the fields are published in the JSON Schema; see `shapes.rs`.

#![expect(dead_code, reason = "these structs only declare keys, and are never built")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde_json::json;

use super::limits::Limits;
use super::options::{Http, Options};
use super::search_model::SearchModel;
use super::shapes::{
    FlagOrText, NumberOrText, TextOrList, Time, all_optional, key_names, written_time,
};

/// The option that lists the core toolkits which one person has taken out of a project.
pub const DISABLED_CORE: &str = "disabledCoreToolkits";

pub static OPTION_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<OptionKeys>);
pub static TOKEN_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<TokenKeys>);
pub static SECRET_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<SecretKeys>);

/// The options that are objects with fixed keys, each with its keys.
pub static GROUPS: LazyLock<Vec<(&str, Vec<&str>)>> = LazyLock::new(|| {
    vec![
        ("limits", key_names::<Limits>()),
        ("http", key_names::<HttpKeys>()),
        ("audit", key_names::<AuditKeys>()),
        ("search", key_names::<SearchKeys>()),
        ("shared", key_names::<SharedKeys>()),
    ]
});

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
pub struct OptionKeys {
    /// Named lists of `toolkit` or `toolkit__tool` globs. `!GLOB` leaves out what it matches.
    profiles: BTreeMap<String, Vec<String>>,

    limits: Limits,

    http: HttpKeys,

    audit: AuditKeys,

    /// Whether calls are kept for `kitbag history`.
    #[schemars(extend("default" = Options::default().history), example = false)]
    history: bool,

    search: SearchKeys,

    shared: SharedKeys,

    /// Names for ${NAME}, each with the command that prints its value.
    #[schemars(example = json!({"GITHUB_TOKEN": {"command": ["gh", "auth", "token"]}}))]
    secrets: BTreeMap<String, SecretKeys>,

    /// The address of the MCP Registry.
    #[schemars(extend("default" = Options::default().registry), example = &"https://example.com")]
    registry: String,

    /// How long a call waits for `kitbag approve` before it is refused.
    #[schemars(extend("default" = written_time(Options::default().approval_timeout)))]
    #[schemars(example = &"30s")]
    approval_timeout: NumberOrText,

    /// How old a release must be before kitbag chooses it.
    #[schemars(extend("default" = written_time(Options::USUAL_RELEASE_AGE)), example = &"7d")]
    minimum_release_age: NumberOrText,

    /// In a project's `settings.local.json`, the core toolkits that do not run in that project.
    #[schemars(example = ["github"])]
    disabled_core_toolkits: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct HttpKeys {
    /// Globs of the origins that are accepted besides the loopback ones.
    #[schemars(example = ["https://*.example.com"])]
    allowed_origins: Vec<String>,

    /// Globs of the host names that are accepted besides the loopback ones.
    #[schemars(example = ["mcp.example.com"])]
    allowed_hosts: Vec<String>,

    /// A file that holds a bearer token with full access.
    #[schemars(example = &"./secret")]
    token_file: String,

    /// Further bearer tokens.
    #[schemars(example = json!([{"name": "ci", "file": "./secret"}]))]
    tokens: Vec<TokenKeys>,

    /// A file with the key that replicas share.
    #[schemars(example = &"./secret")]
    signing_key_file: String,

    /// How long calls may take to finish after SIGTERM.
    #[schemars(extend("default" = written_time(Http::default().drain_timeout)), example = &"1m")]
    drain_timeout: Time,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
#[schemars(extend("oneOf" = [{"required": ["token"]}, {"required": ["file"]}]))]
struct TokenKeys {
    /// The name of the token's holder, for audit lines.
    name: String,
    /// The token, best written as ${NAME}.
    token: String,
    /// A file that holds the token.
    file: String,
    /// The profile that the token is confined to.
    profile: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct AuditKeys {
    /// The file that audit lines go to. The default is stderr.
    #[schemars(example = &"./audit.log")]
    file: String,

    /// Whether audit lines hold a call's arguments.
    #[schemars(extend("default" = Options::default().audit.arguments), example = true)]
    arguments: bool,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SearchKeys {
    /// The model for search by meaning: true for the default one, a name on Hugging Face, or a
    /// folder. `kitbag sync` fetches it.
    #[schemars(extend("default" = false))]
    #[schemars(example = true, example = SearchModel::DEFAULT, example = &"./models/minilm")]
    model: FlagOrText,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SharedKeys {
    /// How long a shared host outlives its last client.
    #[schemars(extend("default" = written_time(Options::default().linger)), example = &"1h")]
    linger: Time,
}

#[derive(JsonSchema)]
#[schemars(inline)]
struct SecretKeys {
    /// The command that prints the secret.
    command: TextOrList,
}

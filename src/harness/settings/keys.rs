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
    /// The profiles by name. Each is a list of globs of `TOOLKIT` or `TOOLKIT__TOOL`, and `!GLOB`
    /// leaves out what it matches. A client with a profile can list and call nothing else.
    profiles: BTreeMap<String, Vec<String>>,

    /// The limits on messages, users, toolkits and scripts.
    limits: Limits,

    /// The options of `kitbag serve --http`.
    http: HttpKeys,

    /// The options of the audit lines, which record each call.
    audit: AuditKeys,

    /// Whether calls are kept for `kitbag history`.
    #[schemars(extend("default" = Options::default().history), example = false)]
    history: bool,

    /// The options of the search for tools.
    search: SearchKeys,

    /// The options of `kitbag serve --shared`.
    shared: SharedKeys,

    /// The secrets that come from a command, each under the name by which `${NAME}` refers to it.
    #[schemars(example = json!({"GITHUB_TOKEN": {"command": ["gh", "auth", "token"]}}))]
    secrets: BTreeMap<String, SecretKeys>,

    /// The address of the MCP Registry that `kitbag find` and `kitbag add` use.
    #[schemars(extend("default" = Options::default().registry), example = &"https://example.com")]
    registry: String,

    /// How long a call waits for approval before it is refused.
    #[schemars(extend("default" = written_time(Options::default().approval_timeout)))]
    #[schemars(example = &"30s")]
    approval_timeout: NumberOrText,

    /// How old a package's release must be before kitbag chooses it. With 0, kitbag does not wait.
    #[schemars(extend("default" = written_time(Options::USUAL_RELEASE_AGE)), example = &"7d")]
    minimum_release_age: NumberOrText,

    /// The core toolkits that do not run in this project. This counts only in a project's
    /// `settings.local.json`, where `kitbag disable --local` writes it.
    #[schemars(example = ["github"])]
    disabled_core_toolkits: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct HttpKeys {
    /// The origins that are accepted besides the loopback ones, as globs.
    #[schemars(example = ["https://*.example.com"])]
    allowed_origins: Vec<String>,

    /// The host names that are accepted besides the loopback ones, as globs.
    #[schemars(example = ["mcp.example.com"])]
    allowed_hosts: Vec<String>,

    /// A file that holds a bearer token with no profile of its own. The variable `KITBAG_TOKEN`
    /// gives such a token too.
    #[schemars(example = &"./secret")]
    token_file: String,

    /// Further bearer tokens, each with either `token` or `file`. Two tokens with the same value
    /// and different profiles are both refused.
    #[schemars(example = json!([{"name": "ci", "file": "./secret"}]))]
    tokens: Vec<TokenKeys>,

    /// A file with the signing key that replicas share. The variable `KITBAG_SIGNING_KEY` overrides
    /// it.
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
    /// The name of the token's holder, for audit lines. By default it is `token` and four hex
    /// digits that follow from the token's value.
    name: String,
    /// The token itself. Write it as `${NAME}`.
    token: String,
    /// A file that holds the token.
    file: String,
    /// The profile that the token is confined to.
    profile: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct AuditKeys {
    /// The file that audit lines are appended to. Without it, a host on HTTP writes them to stderr.
    #[schemars(example = &"./audit.log")]
    file: String,

    /// Whether audit lines hold a call's arguments.
    #[schemars(extend("default" = Options::default().audit.arguments), example = true)]
    arguments: bool,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SearchKeys {
    /// The embedding model for search by meaning: `true` for kitbag's usual model, a name on
    /// Hugging Face, or a folder. `kitbag sync` fetches it. With `false`, search goes by words
    /// alone.
    #[schemars(extend("default" = false))]
    #[schemars(example = true, example = SearchModel::DEFAULT, example = &"./models/minilm")]
    model: FlagOrText,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_optional)]
struct SharedKeys {
    /// How long a shared host keeps running after its last client has left.
    #[schemars(extend("default" = written_time(Options::default().linger)), example = &"1h")]
    linger: Time,
}

#[derive(JsonSchema)]
#[schemars(inline)]
struct SecretKeys {
    /// The command that prints the secret. No shell is involved.
    command: TextOrList,
}

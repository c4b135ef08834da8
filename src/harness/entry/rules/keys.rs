//! The keys that a rule may have. `read.rs` reads their values.
//!
//! The doc comments of the fields are published in the JSON Schema; see `settings/shapes.rs`.

#![expect(dead_code, reason = "these structs only declare keys, and are never built")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;

use crate::harness::settings::shapes::{TextOrList, all_optional, key_names};

pub static RULE_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<RuleKeys>);
pub static ANNOTATION_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<AnnotationKeys>);
pub static ARGUMENT_KEYS: LazyLock<Vec<&str>> = LazyLock::new(key_names::<ArgumentKeys>);

// A rule and each of its keys may be `null`, which lifts what a lower file says.
#[derive(JsonSchema)]
#[schemars(rename = "rule", deny_unknown_fields, extend("type" = ["object", "null"]))]
pub struct RuleKeys {
    /// Whether the tool may be called. `ask` has a person approve each call, and `deny` also hides
    /// the tool.
    #[schemars(extend("enum" = ["allow", "ask", "deny", null], "default" = "allow"))]
    policy: Option<String>,

    /// A new name for the tool. The prefix is still added, and the old name cannot be called.
    #[schemars(pattern("^[A-Za-z0-9_-]+$"))]
    name: Option<String>,

    /// The description that agents see in place of the tool's own.
    description: Option<String>,

    /// The annotations that agents see. They replace the tool's own as a whole.
    annotations: Option<AnnotationKeys>,

    /// The rules for the tool's arguments, each under an argument's name.
    arguments: Option<BTreeMap<String, Option<ArgumentKeys>>>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct AnnotationKeys {
    /// Whether the tool only reads. `kitbag__call_readonly` goes by this.
    read_only_hint: bool,
    /// Whether the tool may delete or overwrite something.
    destructive_hint: bool,
    /// Whether repeating a call with the same arguments has no further effect.
    idempotent_hint: bool,
    /// Whether the tool deals with an open set of outside things, as a web search does.
    open_world_hint: bool,
    /// The tool's title, for people.
    title: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct ArgumentKeys {
    /// A value that is always sent, in place of any that the agent gives. The argument is left out
    /// of the tool's schema.
    value: Option<serde_json::Value>,
    /// The value, or each item of a list, must match one of these globs.
    allow: Option<TextOrList>,
    /// Neither the value nor any item of a list may match one of these globs.
    deny: Option<TextOrList>,
    /// The path, or each path of a list, must lie in one of these folders once `..` and links are
    /// resolved.
    under: Option<TextOrList>,
}

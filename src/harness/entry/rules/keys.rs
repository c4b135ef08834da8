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
    /// Allow (the default), ask a person before each call, or deny, which also hides the tool.
    #[schemars(extend("enum" = ["allow", "ask", "deny", null]))]
    policy: Option<String>,

    /// Replaces the tool's name. The prefix is still added.
    #[schemars(pattern("^[A-Za-z0-9_-]+$"))]
    name: Option<String>,

    /// Replaces the tool's description.
    description: Option<String>,

    /// Replaces the tool's annotations.
    annotations: Option<AnnotationKeys>,

    /// Rules by the name of an argument.
    arguments: Option<BTreeMap<String, Option<ArgumentKeys>>>,
}

#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", deny_unknown_fields, transform = all_optional)]
struct AnnotationKeys {
    read_only_hint: bool,
    destructive_hint: bool,
    idempotent_hint: bool,
    open_world_hint: bool,
    title: String,
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct ArgumentKeys {
    /// A value that is always sent. The argument is left out of the tool's schema.
    value: Option<serde_json::Value>,
    /// Globs: the value, or each item of a list, must match one.
    allow: Option<TextOrList>,
    /// Globs: neither the value nor an item of a list may match one.
    deny: Option<TextOrList>,
    /// Folders: the path must lie in one, once `..` and links are resolved.
    under: Option<TextOrList>,
}

//! The JSON Schema of a settings file, which `kitbag schema` prints for editors.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::keys::OptionKeys;
use super::shapes::all_optional;
use crate::harness::entry::keys::EntryKeys;
use crate::util::json::list;

// Unknown keys are allowed here, since the file may be another program's too. The two extensions
// tell VS Code that the file need not be strict JSON.
#[derive(JsonSchema)]
#[schemars(title = "kitbag settings", rename_all = "camelCase", transform = all_optional)]
#[schemars(extend("allowComments" = true, "allowTrailingCommas" = true))]
#[expect(dead_code, reason = "this struct only declares keys, and is never built")]
struct FileKeys {
    /// The toolkits' entries, each under the toolkit's name.
    toolkits: BTreeMap<String, EntryKeys>,
    /// This is another name for `toolkits`.
    mcp_servers: BTreeMap<String, EntryKeys>,
    /// This is another name for `toolkits`.
    servers: BTreeMap<String, EntryKeys>,
    /// kitbag's own options.
    kitbag: OptionKeys,
}

/// Makes the schema in draft 7, which editors support best.
pub fn settings_schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(join_lines));
    let generator = settings.into_generator();
    let mut schema: Value = generator.into_root_schema_for::<FileKeys>().into();
    allow_null_members(&mut schema);
    for definition in schemas_under(&mut schema, "definitions") {
        allow_null(definition);
    }
    schema
}

/// Puts a description on one line, since an editor would break it wherever the doc comment wraps.
fn join_lines(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Lets each member of an object be `null`, which takes away what a lower file says of it.
fn allow_null_members(object: &mut Value) {
    schemas_under(object, "properties").for_each(allow_null);
    if let Some(others) = object.get_mut("additionalProperties") {
        allow_null(others);
    }
}

fn allow_null(schema: &mut Value) {
    let ways = [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))];
    for (keyword, null) in ways {
        if let Some(allowed) = schema.get_mut(keyword) {
            let mut choices = list(allowed.take());
            if !choices.contains(&null) {
                choices.push(null);
            }
            *allowed = choices.into();
        }
    }
    allow_null_members(schema);
}

fn schemas_under<'a>(schema: &'a mut Value, keyword: &str) -> impl Iterator<Item = &'a mut Value> {
    let named = schema.get_mut(keyword).and_then(Value::as_object_mut);
    named.into_iter().flat_map(|named| named.values_mut())
}

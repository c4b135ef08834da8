//! The JSON Schema of a settings file, which `kitbag schema` prints for editors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::keys::OptionKeys;
use super::shapes::all_optional;
use crate::harness::entry::keys::EntryKeys;

// Unknown keys are allowed here, since the file may be another program's too. The two extensions
// tell VS Code that the file need not be strict JSON.
#[derive(JsonSchema)]
#[schemars(title = "kitbag settings", rename_all = "camelCase", transform = all_optional)]
#[schemars(extend("allowComments" = true, "allowTrailingCommas" = true))]
#[expect(dead_code, reason = "this struct only declares keys, and is never built")]
struct FileKeys {
    /// Toolkits by name.
    toolkits: BTreeMap<String, EntryKeys>,
    /// Another name for `toolkits`.
    mcp_servers: BTreeMap<String, EntryKeys>,
    /// Another name for `toolkits`.
    servers: BTreeMap<String, EntryKeys>,
    /// kitbag's own options.
    kitbag: OptionKeys,
}

/// Makes the schema in draft 7, which editors support best.
pub fn settings_schema() -> serde_json::Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<FileKeys>().into()
}

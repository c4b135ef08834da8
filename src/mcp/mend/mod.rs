//! Mending the items of a toolkit's lists.
//!
//! SDK clients reject a whole list for one bad item, and model APIs reject a whole request for one
//! bad schema. Since kitbag merges the lists, one bad item would make every toolkit unusable. So an
//! item is mended where its meaning is plain, and left out where it is not. An item that needs no
//! mending keeps its bytes.

mod argument_names;
mod input_schema;
mod members;
mod output_schema;
mod schema;

use serde_json::Value;

use super::{Json, Object};
use members::set_mended;

pub use argument_names::ArgumentNames;
pub use members::mend_members;

/// Mends a tool's input and output schemas, and adds a note for each one that it changes. Fails if
/// the tool must be left out.
pub fn mend_schemas(tool: &mut Object, notes: &mut Vec<String>) -> Result<(), String> {
    let mut input =
        tool.object("inputSchema").ok_or("its `inputSchema` is missing or no object")?;
    if !input.has("type") {
        input.set("type", "object");
        tool.set("inputSchema", &input);
    }
    let is_object = |kind: &Json| kind.is("object");
    if !input.get("type").is_some_and(is_object) && !input.items("type").iter().any(is_object) {
        return Err("its `inputSchema` does not describe an object".into());
    }
    if let Some(fault) = decoded(tool, "outputSchema").as_ref().and_then(output_schema::fault) {
        tool.remove("outputSchema");
        notes.push(format!("its `outputSchema` was dropped: {fault}"));
    }
    for (member, mend) in [
        ("inputSchema", input_schema::mend as fn(&mut Value) -> Vec<String>),
        ("outputSchema", schema::expand_boolean_properties),
    ] {
        let Some(mut schema) = decoded(tool, member) else { continue };
        let mut changes = mend(&mut schema);
        if !changes.is_empty() {
            set_mended(tool, member, schema);
            changes.dedup();
            notes.push(format!("its `{member}` was mended: {}", changes.join("; ")));
        }
    }
    // The listing keeps the toolkit's own names, which rules and calls need. The catalogue renames.
    let renamed = ArgumentNames::of(&Json::from(&*tool));
    for (served, own) in renamed.iter().flat_map(ArgumentNames::iter) {
        notes.push(format!("its argument `{own}` is served as `{served}`"));
    }
    Ok(())
}

/// Decodes a member of `item`. Returns `None` if it is missing or if `serde_json` cannot hold it,
/// as with a lone surrogate. Such a schema is passed on unchanged.
fn decoded(item: &Object, member: &str) -> Option<Value> {
    item.get(member)?.decode().ok()
}

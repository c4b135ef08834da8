//! What counts as a definition, and its canonical form, in which two ways of writing it are equal.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::mcp::listing::{Item, Listing};
use crate::mcp::parts::{ByPart, Part};
use crate::mcp::{Json, Object};
use crate::util::files::digest;
use crate::util::text::is_name;

/// Keywords of JSON Schema whose lists are sets, which some SDKs write in a random order.
const SETS: [&str; 3] = ["required", "enum", "type"];
/// Up to this size, a float holds every whole number exactly.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The annotations of a resource that change with its content, and hold no words.
pub(super) const RESOURCE_HINTS: [&str; 3] = ["audience", "priority", "lastModified"];

pub type Definition = Map<String, Value>;
pub type Definitions = ByPart<Definition>;

/// Returns every definition in `listing` as the toolkit wrote it, with its part and its name or
/// URI.
pub fn written(listing: &Listing) -> Vec<(Part, &str, Json)> {
    let mut all = Vec::new();
    for (part, items) in [(Part::Tool, &listing.tools), (Part::Prompt, &listing.prompts)] {
        all.extend(items.iter().map(|item| (part, &*item.key, item.json.clone())));
    }
    for (part, items) in
        [(Part::Resource, &listing.resources), (Part::Template, &listing.templates)]
    {
        all.extend(items.iter().filter_map(|it| Some((part, &*it.key, resource_definition(it)?))));
    }
    all.extend(
        listing.skills.iter().map(|it| (Part::Skill, &*it.key, skill_definition(&it.object()))),
    );
    if let Some(text) = listing.instructions.as_deref().filter(|text| !text.trim().is_empty()) {
        all.push((Part::Instructions, "", Object::default().with("text", text.trim()).into()));
    }
    all
}

/// Returns every definition in `listing` in its canonical form.
pub fn definitions(listing: &Listing) -> Definitions {
    written(listing).into_iter().map(|(part, key, json)| (part, key, canonical(&json))).collect()
}

/// Returns a resource without the members that change with its content. A resource that then has
/// only an address and a name, as a file does, is data and has no definition.
fn resource_definition(resource: &Item) -> Option<Json> {
    let mut definition = resource.object();
    definition.remove("size");
    if definition.str("mimeType").is_some_and(|text| is_name(&text)) {
        definition.remove("mimeType");
    }
    if let Some(mut annotations) = definition.remove("annotations").and_then(|it| it.object()) {
        for hint in RESOURCE_HINTS {
            annotations.remove(hint);
        }
        if !annotations.is_empty() {
            definition.set("annotations", annotations);
        }
    }
    let address =
        if definition.str("uri").as_deref() == Some(&resource.key) { "uri" } else { "uriTemplate" };
    if definition.has_only(&[address, "name"]) {
        return None;
    }
    Some(definition.into())
}

/// Returns a skill without the list of its files, which are content.
pub(super) fn skill_definition(skill: &Object) -> Json {
    let mut definition = skill.clone();
    definition.remove("resources");
    definition.into()
}

/// Returns the canonical form of a definition.
///
/// serde_json cannot decode a member that has a lone surrogate or too many levels, and it would
/// round a long number. Those are compared by their text.
pub fn canonical(tool: &Json) -> Definition {
    let members = tool.decode::<BTreeMap<String, Json>>();
    let members = members.unwrap_or_else(|_| [("definition".into(), tool.clone())].into());
    let decoded = |json: Json| {
        let decoded = json.with_long_numbers_quoted().decode();
        let mut value = decoded.unwrap_or_else(|_| json.text().into());
        normalize(&mut value);
        value
    };
    members.into_iter().map(|(key, json)| (key, decoded(json))).collect()
}

/// Returns the SHA-256 hash of a definition's canonical form.
pub fn hash(tool: &Json) -> String {
    digest([Json::of(&canonical(tool)).bytes()])
}

fn normalize(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.sort_keys();
            for (key, member) in members {
                normalize(member);
                if SETS.contains(&key.as_str())
                    && let Some(set) = member.as_array_mut()
                {
                    set.sort_by_cached_key(Value::to_string);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT)
            {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_of(text: &str) -> String {
        hash(&Json::parse(text.to_owned(), usize::MAX).unwrap())
    }

    /// Stored files hold these hashes, so another value here needs a new format.
    #[test]
    fn the_hash_is_that_of_compact_json_with_sorted_keys() {
        let written = r#"{"name": "\u0061", "inputSchema": {"required": ["y", "x"], "min": 1.0}}"#;
        let canonical = r#"{"inputSchema":{"min":1,"required":["x","y"]},"name":"a"}"#;
        assert_eq!(hash_of(written), digest([canonical]));
    }

    #[test]
    fn what_differs_in_meaning_differs_in_its_hash() {
        let deep = format!("{}X{}", "[".repeat(200), "]".repeat(200));
        let shapes = [
            r#"{"description": "X"}"#,
            r#"{"description": "\ud800 X"}"#,
            r#"{"\ud800": X}"#,
            r#"{"a": {"maximum": 1e999, "minimum": X}}"#,
            r#"{"a": {"maximum": 0.X}}"#,
            r#"{"a": {"maximum": 900719925474099300X}}"#,
            r#"{"a": {"maximum": 1844674407370955161700X}}"#,
            r#"{"a": {"maximum": 0.1000000000000000000X}}"#,
            &format!(r#"{{"a": {deep}}}"#),
        ];
        for shape in shapes {
            assert_ne!(hash_of(&shape.replace('X', "1")), hash_of(&shape.replace('X', "2")));
        }
        assert_ne!(hash_of(r#"{"default": [1, 2]}"#), hash_of(r#"{"default": [2, 1]}"#));
    }
}

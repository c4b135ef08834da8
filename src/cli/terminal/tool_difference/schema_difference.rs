//! Words the difference between two schemas of a tool, with a line for each argument.
//!
//! What is shown counts as accepted. So every new word that a model could read is in some line.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// One step from a schema to a schema inside it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Property(String),
    Items,
    /// A schema under `$defs`.
    Defined(String),
}

/// What a schema says of one value, apart from the values inside it.
#[derive(Default, PartialEq)]
struct Field {
    is_required: bool,
    keywords: Map<String, Value>,
}

type Fields = BTreeMap<Vec<Step>, Field>;

/// Gives the lines for the schema under `key`, whose properties are each called a `member`.
pub fn lines(
    key: &str,
    member: &str,
    before: Option<&Value>,
    after: Option<&Value>,
) -> Vec<String> {
    let before = fields_of(before);
    let after = fields_of(after);
    let mut lines = Vec::new();
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let label = if path.is_empty() { key.into() } else { format!("{member} {}", name(path)) };
        let parent = path.split_last().map(|(_, parent)| parent);
        match (before.get(path), after.get(path)) {
            (Some(old), Some(new)) if old != new => {
                lines.push(format!("~ {label}: {}", changes(old, new).join("; ")));
            }
            (Some(_), None) if parent.is_none_or(|parent| after.contains_key(parent)) => {
                lines.push(format!("- {label}"));
            }
            (None, Some(new)) => {
                let is_in_new = parent.is_none_or(|parent| !before.contains_key(parent));
                let has_name = matches!(path.last(), Some(Step::Property(_) | Step::Defined(_)));
                let is_whole_schema = after.len() == 1;
                if has_name || is_whole_schema || !is_in_new || !new.is_plain() {
                    lines.push(format!("+ {label}: {}", new.describe()));
                }
            }
            _ => {}
        }
    }
    lines
}

impl Field {
    /// Tells whether the field only gives a type, which needs no line inside something new.
    fn is_plain(&self) -> bool {
        self.keywords.iter().all(|(key, value)| match key.as_str() {
            "type" => type_name(value).is_some(),
            "additionalProperties" => value.is_boolean(),
            "$schema" => value.as_str().is_some_and(is_dialect),
            _ => false,
        })
    }

    fn describe(&self) -> String {
        let kind = self.keywords.get("type").and_then(type_name);
        let mut words = Vec::from_iter(kind.map(String::from));
        if self.is_required {
            words.push("required".into());
        }
        let others = self.keywords.iter().filter(|(key, _)| *key != "type" || kind.is_none());
        words.extend(others.map(|(key, value)| format!("{key} {value}")));
        if words.is_empty() { "any value".into() } else { words.join(", ") }
    }
}

fn type_name(value: &Value) -> Option<&str> {
    value.as_str().filter(|name| TYPES.contains(name))
}

fn is_dialect(address: &str) -> bool {
    ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
        .contains(&address)
}

fn changes(old: &Field, new: &Field) -> Vec<String> {
    let mut changes = Vec::new();
    if old.is_required != new.is_required {
        changes.push(if new.is_required { "now required" } else { "now optional" }.into());
    }
    for key in old.keywords.keys().chain(new.keywords.keys()).collect::<BTreeSet<_>>() {
        match (old.keywords.get(key), new.keywords.get(key)) {
            (Some(old), Some(new)) if old != new => changes.push(format!("{key} {old} -> {new}")),
            (Some(_), None) => changes.push(format!("no {key}")),
            (None, Some(new)) => changes.push(format!("new {key} {new}")),
            _ => {}
        }
    }
    changes
}

/// Writes a path as in `entities[].name`.
fn name(path: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Property(name) => format!(".{name}"),
        Step::Items => "[]".into(),
        Step::Defined(name) => format!(".$defs.{name}"),
    };
    let name: String = path.iter().map(step).collect();
    name.strip_prefix('.').unwrap_or(&name).into()
}

fn fields_of(schema: Option<&Value>) -> Fields {
    let mut fields = Fields::new();
    if let Some(schema) = schema {
        gather(schema, Vec::new(), false, &mut fields);
    }
    fields
}

fn gather(schema: &Value, path: Vec<Step>, is_required: bool, fields: &mut Fields) {
    let below = |step: Step| [&path[..], &[step]].concat();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let is_property =
        |name: &Value| name.as_str().is_some_and(|it| schema["properties"].get(it).is_some());
    let mut keywords = Map::new();
    if !schema.is_object() {
        keywords.insert("schema".into(), schema.clone());
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let is_required = required.iter().any(|it| it == name);
                    gather(property, below(Step::Property(name.clone())), is_required, fields);
                }
            }
            ("$defs", Value::Object(defined)) => {
                for (name, schema) in defined {
                    gather(schema, below(Step::Defined(name.clone())), false, fields);
                }
            }
            ("items", Value::Object(_)) => gather(value, below(Step::Items), false, fields),
            ("required", Value::Array(names)) if names.iter().all(is_property) => {}
            _ => {
                keywords.insert(key.clone(), value.clone());
            }
        }
    }
    fields.insert(path, Field { is_required, keywords });
}

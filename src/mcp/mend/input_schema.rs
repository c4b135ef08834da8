//! Mending an `inputSchema` that would make a model's API refuse the whole request.
//!
//! Every change makes the schema accept more, never less. The toolkit still judges its arguments.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::schema::{Subschemas, TYPES, expand_boolean_properties, is_schema, keyword_fault};

/// The APIs of Anthropic and OpenAI want a plain object at the root.
const REFUSED_AT_ROOT: [&str; 5] = ["anyOf", "oneOf", "allOf", "not", "enum"];
/// The name under `$defs` to which those keywords are moved if a `$ref` points into them.
const KEPT_AS: &str = "originalRoot";
/// At most this many branches are visited, since branches can refer to each other in a loop.
const MOST_BRANCHES: usize = 500;
const TYPE_ALIASES: [(&str, &str); 7] = [
    ("int", "integer"),
    ("float", "number"),
    ("double", "number"),
    ("str", "string"),
    ("bool", "boolean"),
    ("list", "array"),
    ("dict", "object"),
];

/// Mends the schema, and returns a description of each change. `root` must be an object whose
/// `type` is, or includes, `object`.
pub fn mend(root: &mut Value) -> Vec<String> {
    let mut changes = Vec::new();
    if root["type"] != "object" {
        root["type"] = "object".into();
        changes.push("`/type` was set to \"object\"".into());
    }
    changes.extend(edit_subschemas(root, repair_keywords));
    changes.extend(edit_subschemas(root, add_missing_items));
    changes.extend(flatten_root(root));
    changes.extend(expand_boolean_properties(root));
    changes
}

/// A change to one keyword of a subschema.
struct KeywordEdit {
    keyword: String,
    /// The keyword's new value, or `None` to remove the keyword.
    value: Option<Value>,
    /// What was wrong, in words that follow the keyword's name in a note.
    fault: String,
}

/// Applies the edits that `find` proposes for each subschema, and returns a description of each.
fn edit_subschemas(
    root: &mut Value,
    find: fn(&Subschemas<'_>, &str, &Map<String, Value>) -> Vec<KeywordEdit>,
) -> Vec<String> {
    let all = Subschemas::of(root);
    let edits =
        all.iter().map(|(pointer, schema)| (pointer.to_owned(), find(&all, pointer, schema)));
    let edits: Vec<_> = edits.filter(|(_, edits)| !edits.is_empty()).collect();
    let mut changes = Vec::new();
    for (pointer, edits) in edits {
        let Some(Value::Object(schema)) = root.pointer_mut(&pointer) else { continue };
        for KeywordEdit { keyword, value, fault } in edits {
            changes.push(format!("`{pointer}/{keyword}` {fault}"));
            match value {
                Some(value) => schema.insert(keyword, value),
                None => schema.shift_remove(&keyword),
            };
        }
    }
    changes
}

fn repair_keywords(
    all: &Subschemas<'_>,
    pointer: &str,
    schema: &Map<String, Value>,
) -> Vec<KeywordEdit> {
    let edit = |(keyword, value): (&String, &Value)| {
        // Draft 4 wrote these as flags, and servers in wide use still do.
        if keyword.starts_with("exclusiveM") && value.is_boolean() {
            return None;
        }
        let is_local_reference =
            keyword == "$ref" && value.as_str().is_some_and(|it| it.starts_with('#'));
        if is_local_reference && all.target(pointer).is_none() {
            let fault = format!("is {value}, which is not in the schema");
            return Some(KeywordEdit { keyword: keyword.clone(), value: None, fault });
        }
        let fault = keyword_fault(keyword, value)?;
        Some(KeywordEdit { keyword: keyword.clone(), value: repaired(keyword, value), fault })
    };
    schema.iter().filter_map(edit).collect()
}

/// Returns the valid value that an invalid one plainly stands for, if there is one.
fn repaired(keyword: &str, value: &Value) -> Option<Value> {
    match (keyword, value) {
        ("type", Value::String(name)) => {
            let name = name.to_lowercase();
            let alias = TYPE_ALIASES.iter().find(|(alias, _)| *alias == name).map(|it| it.1);
            alias.or(TYPES.into_iter().find(|it| *it == name)).map(Value::from)
        }
        ("required", Value::Array(names)) => {
            Some(json!(names.iter().filter_map(Value::as_str).collect::<IndexSet<_>>()))
        }
        ("properties" | "$defs" | "definitions", Value::Object(members)) => {
            let or_any = |it: &Value| if is_schema(it) { it.clone() } else { json!({}) };
            Some(members.iter().map(|(name, it)| (name.clone(), or_any(it))).collect())
        }
        _ => None,
    }
}

/// Lets an array with no `items` hold anything, since OpenAI's and Gemini's APIs refuse it
/// otherwise.
fn add_missing_items(_: &Subschemas<'_>, _: &str, schema: &Map<String, Value>) -> Vec<KeywordEdit> {
    let is_array = |kind: &Value| {
        kind == "array" || kind.as_array().is_some_and(|all| all.contains(&"array".into()))
    };
    if !schema.get("type").is_some_and(is_array) || schema.contains_key("items") {
        return Vec::new();
    }
    vec![KeywordEdit {
        keyword: "items".into(),
        value: Some(json!({})),
        fault: "was missing".into(),
    }]
}

/// Replaces the branches at the root with one object that has all their properties. A property
/// stays required only if every branch requires it.
fn flatten_root(root: &mut Value) -> Option<String> {
    let refused: Vec<_> = REFUSED_AT_ROOT.into_iter().filter(|it| root.get(it).is_some()).collect();
    if refused.is_empty() {
        return None;
    }
    if !edit_subschemas(root, redirect_reference).is_empty() {
        root["$defs"][KEPT_AS] = refused.iter().map(|it| (*it, root[it].clone())).collect();
    }
    let whole = root.clone();
    let mut arguments =
        Arguments { root: &whole, properties: IndexMap::new(), choices: Vec::new(), visited: 0 };
    let required = arguments.collect(&whole);

    root.as_object_mut()?.retain(|keyword, _| !refused.contains(&keyword.as_str()));
    let mut properties = Map::new();
    for (name, schemas) in arguments.properties {
        // The root's own schema for a property wins over those of the branches.
        let schema = match (whole["properties"].get(name), &schemas[..]) {
            (Some(only), _) | (None, &[only]) => only.clone(),
            (None, several) => json!({"anyOf": several}),
        };
        properties.insert(name.to_owned(), schema);
    }
    root["properties"] = properties.into();
    if !required.is_empty() {
        root["required"] = json!(required);
    }
    if !arguments.choices.is_empty() {
        let description = whole["description"].as_str().map(String::from).into_iter();
        root["description"] =
            description.chain(arguments.choices).collect::<Vec<_>>().join(" ").into();
    }
    Some(format!("`{}` at its root was merged into one object", refused.join("`, `")))
}

/// Points a `$ref` into a keyword that is removed from the root at the copy under [`KEPT_AS`].
fn redirect_reference(
    _: &Subschemas<'_>,
    _: &str,
    schema: &Map<String, Value>,
) -> Vec<KeywordEdit> {
    let reference = schema.get("$ref").and_then(Value::as_str);
    let Some(path) = reference.and_then(|it| it.strip_prefix("#/")) else { return Vec::new() };
    let first_step = path.split('/').next().unwrap_or_default();
    if !REFUSED_AT_ROOT.contains(&first_step) {
        return Vec::new();
    }
    let value = Some(format!("#/$defs/{KEPT_AS}/{path}").into());
    vec![KeywordEdit { keyword: "$ref".into(), value, fault: "moved".into() }]
}

/// The arguments that a schema's root and its branches name.
struct Arguments<'a> {
    root: &'a Value,
    /// The distinct schemas that the branches give to each argument.
    properties: IndexMap<&'a str, Vec<&'a Value>>,
    /// A sentence for the description about each union, since a flat schema cannot say "either
    /// these or those".
    choices: Vec<String>,
    visited: usize,
}

impl<'a> Arguments<'a> {
    /// Adds the properties of `schema` and of its branches, and returns the names that it requires.
    fn collect(&mut self, schema: &'a Value) -> IndexSet<&'a str> {
        self.visited += 1;
        if self.visited > MOST_BRANCHES {
            return IndexSet::new();
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let schemas = self.properties.entry(name).or_default();
            if !schemas.contains(&property) {
                schemas.push(property);
            }
        }
        let items = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let mut required: IndexSet<_> = items("required").filter_map(Value::as_str).collect();
        let referenced =
            schema["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        for part in items("allOf").chain(referenced) {
            required.extend(self.collect(part));
        }
        for keyword in ["anyOf", "oneOf"] {
            let objects =
                items(keyword).filter(|it| it["type"].as_str().is_none_or(|it| it == "object"));
            let branches: Vec<_> = objects.map(|branch| self.collect(branch)).collect();
            let in_all = |name: &&&str| branches.iter().all(|branch| branch.contains(*name));
            required.extend(branches.iter().take(1).flatten().filter(in_all));
            let others = |branch: &IndexSet<&str>| {
                Vec::from_iter(branch.difference(&required).copied()).join(" and ")
            };
            let others: IndexSet<_> = branches.iter().map(others).collect();
            if others.len() > 1 && !others.contains("") {
                self.choices.push(format!("Give {}.", Vec::from_iter(others).join(", or ")));
            }
        }
        required
    }
}

//! What input and output schemas have in common: their subschemas, references and keywords.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

use crate::mcp::KeywordValue;

pub const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// Subschemas with a longer JSON pointer are not examined. Each keeps its own copy of its pointer,
/// so memory would otherwise grow with the square of the depth.
const LONGEST_POINTER: usize = 2048;

/// Says what is wrong with a keyword's value, if anything is.
pub fn keyword_fault(keyword: &str, value: &Value) -> Option<String> {
    let is_filled_list = value.as_array().is_some_and(|items| !items.is_empty());
    let (is_valid, expected) = match KeywordValue::of(keyword)? {
        KeywordValue::SchemaOrTuple if value.is_array() => {
            (is_list_of(value, is_schema), "a list of schemas")
        }
        KeywordValue::Schema | KeywordValue::SchemaOrTuple => (is_schema(value), "a schema"),
        KeywordValue::Tuple | KeywordValue::Branches => {
            (is_filled_list && is_list_of(value, is_schema), "a list of schemas")
        }
        KeywordValue::SchemasByName => (is_object_of(value, is_schema), "an object of schemas"),
        KeywordValue::SchemasOrNamesByName => {
            (is_object_of(value, |it| is_schema(it) || is_names(it)), "an object of schemas")
        }
        KeywordValue::NamesByName => (is_object_of(value, is_names), "lists of names"),
        KeywordValue::Names => (is_names(value), "a list of distinct names"),
        KeywordValue::Types => {
            let is_types = is_filled_list && is_names(value) && is_list_of(value, is_type);
            (is_type(value) || is_types, "a JSON type")
        }
        KeywordValue::Choices | KeywordValue::Examples => (value.is_array(), "a list"),
        KeywordValue::Number => (value.is_number(), "a number"),
        KeywordValue::PositiveNumber => {
            (value.as_f64().is_some_and(|it| it > 0.0), "a positive number")
        }
        KeywordValue::Count => {
            (value.as_f64().is_some_and(|it| it >= 0.0 && it.fract() == 0.0), "a count")
        }
        KeywordValue::Flag => (value.is_boolean(), "true or false"),
        KeywordValue::Text | KeywordValue::Reference | KeywordValue::Prose => {
            (value.is_string(), "text")
        }
        KeywordValue::ContentSchema | KeywordValue::Unchecked => return None,
    };
    if is_valid {
        return None;
    }
    Some(format!("is {:.40}, not {expected}", value.to_string()))
}

pub fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

fn is_type(value: &Value) -> bool {
    value.as_str().is_some_and(|name| TYPES.contains(&name))
}

/// Tells whether `value` is a list of strings in which none is repeated.
fn is_names(value: &Value) -> bool {
    let mut seen = HashSet::new();
    is_list_of(value, |name| name.is_string() && seen.insert(name.clone()))
}

fn is_list_of(value: &Value, test: impl FnMut(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(test))
}

fn is_object_of(value: &Value, test: impl FnMut(&Value) -> bool) -> bool {
    value.as_object().is_some_and(|members| members.values().all(test))
}

/// Rewrites each property of the root that is `true` or `false` as an object with the same meaning.
/// Both are valid schemas, but the TypeScript SDK accepts only objects there.
pub fn expand_boolean_properties(root: &mut Value) -> Vec<String> {
    let properties =
        root.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    let mut changes = Vec::new();
    for (name, property) in properties {
        let Some(allows_all) = property.as_bool() else { continue };
        *property = if allows_all { json!({}) } else { json!({"not": {}}) };
        changes.push(format!("`/properties/{name}` was written as an object"));
    }
    changes
}

/// An index of the subschemas of a schema, the root included, by their JSON pointers. Subschemas
/// that are `true` or `false` are not in it.
pub struct Subschemas<'a> {
    pub root: &'a Value,
    /// Each subschema, with the base URI that its references are relative to.
    all: IndexMap<String, (&'a Map<String, Value>, Rc<Url>)>,
    /// The pointer that each `$id` and `$anchor` stands for.
    named: HashMap<Url, String>,
    /// An `$id` or anchor that two subschemas both have, if there is one.
    pub repeated_name: Option<String>,
}

impl<'a> Subschemas<'a> {
    pub fn of(root: &'a Value) -> Self {
        let mut this =
            Self { root, all: IndexMap::new(), named: HashMap::new(), repeated_name: None };
        let Ok(base) = Url::parse("schema:///root") else { return this };
        this.named.insert(base.clone(), String::new());
        this.add(root, String::new(), Rc::new(base));
        // A reference can make a schema of what stands under an unknown keyword.
        let mut next = 0;
        while let Some((pointer, (_, base))) = this.all.get_index(next) {
            if let Some(target) = this.target(pointer) {
                this.add(root.pointer(&target).unwrap_or(&Value::Null), target, base.clone());
            }
            next += 1;
        }
        this
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a Map<String, Value>)> {
        self.all.iter().map(|(pointer, (schema, _))| (pointer.as_str(), *schema))
    }

    /// Returns the pointer that the `$ref` of the subschema at `pointer` leads to, if that is a
    /// schema inside this one.
    pub fn target(&self, pointer: &str) -> Option<String> {
        let (schema, base) = self.all.get(pointer)?;
        let mut uri = base.join(schema.get("$ref")?.as_str()?).ok()?;
        let path =
            percent_decode_str(uri.fragment().unwrap_or_default()).decode_utf8().ok()?.into_owned();
        if !path.is_empty() && !path.starts_with('/') {
            return self.named.get(&uri).cloned();
        }
        uri.set_fragment(None);
        let target = self.named.get(&uri)?.clone() + &path;
        self.root.pointer(&target).is_some_and(is_schema).then_some(target)
    }

    fn add(&mut self, schema: &'a Value, pointer: String, mut base: Rc<Url>) {
        if pointer.len() > LONGEST_POINTER || self.all.contains_key(&pointer) {
            return;
        }
        let Some(schema) = schema.as_object() else { return };
        for (keyword, start) in [("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")] {
            let Some(name) = schema.get(keyword).and_then(Value::as_str) else { continue };
            let Ok(uri) = base.join(format!("{start}{name}").trim_end_matches('#')) else {
                continue;
            };
            if uri.fragment().is_none() {
                base = Rc::new(uri.clone());
            }
            if self.named.insert(uri, pointer.clone()).is_some_and(|other| other != pointer) {
                self.repeated_name = Some(name.to_owned());
            }
        }
        self.all.insert(pointer.clone(), (schema, base.clone()));
        for (keyword, value) in schema {
            let mut add = |child, key: &str| {
                self.add(child, format!("{pointer}/{keyword}{key}"), base.clone())
            };
            match (KeywordValue::of(keyword), value) {
                (
                    Some(
                        KeywordValue::SchemaOrTuple | KeywordValue::Tuple | KeywordValue::Branches,
                    ),
                    Value::Array(children),
                ) => {
                    for (index, child) in children.iter().enumerate() {
                        add(child, &format!("/{index}"));
                    }
                }
                (Some(KeywordValue::Schema | KeywordValue::SchemaOrTuple), child) => add(child, ""),
                (
                    Some(KeywordValue::SchemasByName | KeywordValue::SchemasOrNamesByName),
                    Value::Object(children),
                ) => {
                    for (name, child) in children {
                        add(child, &format!("/{}", name.replace('~', "~0").replace('/', "~1")));
                    }
                }
                _ => {}
            }
        }
    }
}

//! What input and output schemas have in common: their subschemas, references and keywords.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

pub const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// Subschemas with a longer JSON pointer are not examined. Each keeps its own copy of its pointer,
/// so memory would otherwise grow with the square of the depth.
const LONGEST_POINTER: usize = 2048;

/// What the value of a keyword must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    Schema,
    SchemaList,
    SchemaMap,
    Other(&'static str),
}

/// `None` for a keyword that takes anything, or that JSON Schema does not know.
pub fn check_keyword(keyword: &str, value: &Value) -> Option<(Expected, bool)> {
    use Expected::{Other, Schema, SchemaList, SchemaMap};
    let list_of = |value: &Value, test: &dyn Fn(&Value) -> bool| {
        value.as_array().is_some_and(|items| items.iter().all(test))
    };
    let map_of = |test: &dyn Fn(&Value) -> bool| {
        value.as_object().is_some_and(|members| members.values().all(test))
    };
    let is_filled = value.as_array().is_none_or(|items| !items.is_empty());
    let is_type = |it: &Value| it.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_names = |it: &Value| {
        let mut seen = HashSet::new();
        let is_new = |name: &Value| name.is_string() && seen.insert(name.clone());
        it.as_array().is_some_and(|names| names.iter().all(is_new))
    };
    Some(match keyword {
        "items" if value.is_array() => (SchemaList, list_of(value, &is_schema)),
        "items"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else" => (Schema, is_schema(value)),
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
            (SchemaList, is_filled && list_of(value, &is_schema))
        }
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
            (SchemaMap, map_of(&is_schema))
        }
        "dependencies" => (SchemaMap, map_of(&|it| is_schema(it) || is_names(it))),
        "dependentRequired" => (Other("lists of names"), map_of(&is_names)),
        "required" => (Other("a list of distinct names"), is_names(value)),
        "type" => (
            Other("a JSON type"),
            is_type(value) || is_filled && is_names(value) && list_of(value, &is_type),
        ),
        "enum" | "examples" => (Other("a list"), value.is_array()),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            (Other("a number"), value.is_number())
        }
        "multipleOf" => (Other("a positive number"), value.as_f64().is_some_and(|it| it > 0.0)),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
        | "minProperties" | "maxProperties" => {
            (Other("a count"), value.as_f64().is_some_and(|it| it >= 0.0 && it.fract() == 0.0))
        }
        "uniqueItems" | "$recursiveAnchor" | "nullable" | "deprecated" | "readOnly"
        | "writeOnly" => (Other("true or false"), value.is_boolean()),
        "title" | "description" | "format" | "pattern" | "$comment" | "$schema" | "$id"
        | "$ref" | "$anchor" | "$dynamicRef" | "$dynamicAnchor" | "$recursiveRef" => {
            (Other("text"), value.is_string())
        }
        _ => return None,
    })
}

pub fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

/// Says what is wrong with a keyword's value, if anything is.
pub fn keyword_fault(keyword: &str, value: &Value) -> Option<String> {
    let expected = match check_keyword(keyword, value)? {
        (_, true) => return None,
        (Expected::Schema, _) => "a schema",
        (Expected::SchemaList, _) => "a list of schemas",
        (Expected::SchemaMap, _) => "an object of schemas",
        (Expected::Other(what), _) => what,
    };
    Some(format!("is {:.40}, not {expected}", value.to_string()))
}

/// Rewrites each property of the root that is `true` or `false` as an object with the same meaning.
/// Both are valid schemas, but the TypeScript SDK accepts only objects there.
pub fn expand_boolean_properties(root: &mut Value) -> Vec<String> {
    let properties =
        root.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    let expand = |(name, property): (&String, &mut Value)| {
        *property = if property.as_bool()? { json!({}) } else { json!({"not": {}}) };
        Some(format!("`/properties/{name}` was written as an object"))
    };
    properties.filter_map(expand).collect()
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
        let is_new = pointer.len() <= LONGEST_POINTER && !self.all.contains_key(&pointer);
        let Some(schema) = schema.as_object().filter(|_| is_new) else {
            return;
        };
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
            match (check_keyword(keyword, value), value) {
                (Some((Expected::Schema, _)), child) => add(child, ""),
                (Some((Expected::SchemaList, _)), Value::Array(children)) => {
                    children
                        .iter()
                        .zip(0..)
                        .for_each(|(child, index)| add(child, &format!("/{index}")));
                }
                (Some((Expected::SchemaMap, _)), Value::Object(children)) => {
                    for (name, child) in children {
                        add(child, &format!("/{}", name.replace('~', "~0").replace('/', "~1")));
                    }
                }
                _ => {}
            }
        }
    }
}

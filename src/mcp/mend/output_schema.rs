//! Telling whether clients can compile an `outputSchema`.
//!
//! The TypeScript SDK compiles each one with Ajv while it lists, and one failure fails the list.
//! A tool works without its output schema, so a faulty one is dropped rather than guessed at.

use std::collections::HashSet;

use regress::{Flags, Regex};
use serde_json::{Map, Value};

use super::schema::{Subschemas, keyword_fault};

/// The dialects that the SDKs know. Before 2020-12, which is the default, `items` can be a list.
const OLDER_DIALECTS: [&str; 3] = ["draft-06", "draft-07", "draft/2019-09"];
const DEFAULT_DIALECT: &str = "draft/2020-12";
/// A chain of references that is longer than this is taken to be a loop.
const LONGEST_CHAIN: usize = 64;
const MOST_ALTERNATIVES: usize = 500;

/// Returns the reason that a client could not compile the schema, if there is one.
pub fn fault(root: &Value) -> Option<String> {
    let dialect = root["$schema"].as_str().map_or(DEFAULT_DIALECT, |uri| {
        let path = uri.split_once("://json-schema.org/").map_or(uri, |(_, path)| path);
        path.trim_end_matches('#').trim_end_matches("/schema")
    });
    if dialect != DEFAULT_DIALECT && !OLDER_DIALECTS.contains(&dialect) {
        return Some(format!("clients do not know the dialect {}", root["$schema"]));
    }
    let subschemas = Subschemas::of(root);
    if let Some(name) = &subschemas.repeated_name {
        return Some(format!("two subschemas are named `{name}`"));
    }
    subschemas.iter().find_map(|(pointer, schema)| {
        schema.iter().find_map(|(keyword, value)| {
            let fault = keyword_fault(keyword, value).or_else(|| match keyword.as_str() {
                "$ref" => reference_fault(&subschemas, pointer, value),
                "items" if value.is_array() && dialect == DEFAULT_DIALECT => {
                    Some("is a list, which JSON Schema 2020-12 calls `prefixItems`".into())
                }
                "pattern" => pattern_fault(value.as_str()?),
                "patternProperties" => value.as_object()?.keys().find_map(|it| pattern_fault(it)),
                _ => ajv_fault(schema, keyword, value).map(String::from),
            });
            Some(format!("`{pointer}/{keyword}` {}", fault?))
        })
    })
}

fn reference_fault(
    subschemas: &Subschemas<'_>,
    pointer: &str,
    reference: &Value,
) -> Option<String> {
    let mut chain = std::iter::successors(subschemas.target(pointer), |it| subschemas.target(it));
    if chain.next().is_none() {
        return Some(format!("is {reference}, which is not in the schema"));
    }
    if chain.nth(LONGEST_CHAIN).is_some() {
        return Some("leads back to itself".into());
    }
    None
}

fn pattern_fault(pattern: &str) -> Option<String> {
    // The parser of patterns recurses for each alternative, and could overflow the stack.
    if pattern.matches('|').count() > MOST_ALTERNATIVES {
        return Some(format!("has more than {MOST_ALTERNATIVES} alternatives, too many to check"));
    }
    // The Node that agents run on is too old for flags in a group, or for two groups of one name.
    let mut names = HashSet::new();
    let is_too_new = |group: &str| match group.strip_prefix('<') {
        Some(rest) if !rest.starts_with(['=', '!']) => {
            !names.insert(rest.split('>').next().map(String::from))
        }
        _ => group.starts_with(['i', 'm', 's', '-']),
    };
    let flags = Flags { unicode: true, no_opt: true, ..Flags::default() };
    if pattern.split("(?").skip(1).any(is_too_new) || Regex::with_flags(pattern, flags).is_err() {
        return Some(format!("has `{pattern:.60}`, which is no JavaScript regular expression"));
    }
    None
}

/// Finds what Ajv refuses to compile, although JSON Schema itself allows it.
fn ajv_fault(schema: &Map<String, Value>, keyword: &str, value: &Value) -> Option<&'static str> {
    let is_anchor = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let allows_null = |kind: &Value| {
        kind == "null" || kind.as_array().is_some_and(|all| all.contains(&"null".into()))
    };
    match keyword {
        "id"
        | "$async"
        | "formatMinimum"
        | "formatMaximum"
        | "formatExclusiveMinimum"
        | "formatExclusiveMaximum" => Some("is no keyword of today's JSON Schema"),
        "enum" if value.as_array()?.is_empty() => Some("is empty"),
        "nullable" if !schema.contains_key("type") => Some("stands without `type`"),
        "nullable" if value == false && allows_null(&schema["type"]) => Some("contradicts `type`"),
        "$anchor" | "$dynamicAnchor" if !is_anchor(value.as_str()?) => Some("is no anchor name"),
        "$dynamicRef" | "$recursiveRef" if !value.as_str()?.starts_with('#') => {
            Some("leads out of the schema")
        }
        _ => None,
    }
}

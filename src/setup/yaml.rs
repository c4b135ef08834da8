//! Reading YAML that other programs own, such as compose files and OpenAPI descriptions.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{NonFiniteFloatPolicy, Tagged};

/// This is enough for a file of 64 MiB. The library's default refuses the descriptions of large APIs.
const MAX_NODES: usize = 64 << 20;
/// This is the depth to which serde_json reads JSON.
const MAX_DEPTH: usize = 128;

/// The tags with which a compose file takes away, or replaces, what an earlier one says.
pub const RESET: &str = "!reset";
pub const OVERRIDE: &str = "!override";

/// Reads each document of `text` as JSON, by the rules of YAML 1.2. Aliases and merge keys are
/// expanded, and keys become text. A member's value that has the tag [`RESET`] or [`OVERRIDE`] is
/// put in an object, under that tag as its key. Other tags are ignored.
pub fn documents(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // Without these, `NO`, `1_000` and a key `null` would not be the text that they are meant as.
        strict_booleans: true,
        allow_numeric_underscores: false,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
        // JSON has no infinity, so `.inf` becomes null.
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        // An error would otherwise quote the lines around it, which may hold a password.
        with_snippet: false,
        // The separate limit on what aliases may expand to keeps its default.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: MAX_NODES,
            max_nodes: MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Node> = serde_saphyr::from_str_multiple_with_options(text, options)?;
    Ok(documents.into_iter().map(|Node(value)| value).collect())
}

/// Deserializes as a [`Value`] does, except that an integer beyond 64 bits becomes a float, where a
/// `Value` fails. Descriptions often have such bounds, as in `maximum: 18446744073709552000`.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Node)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok((number as f64).into())
    }

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok((number as f64).into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Node(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((key, Tagged(Node(mut value), tag))) = mapping.next_entry()? {
            if let Some(tag) = tag.filter(|tag| tag == RESET || tag == OVERRIDE) {
                value = Map::from_iter([(tag, value)]).into();
            }
            members.insert(key, value);
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Value {
        documents(text).unwrap().remove(0)
    }

    #[test]
    fn scalars_are_those_of_yaml_1_2() {
        let text = "[NO, on, y, True, ~, 1_000, 22:22, 0x1F, 2024-01-02, 1.5, .inf, !!binary /w==]";
        let expected = json!([
            "NO",
            "on",
            "y",
            true,
            null,
            "1_000",
            "22:22",
            31,
            "2024-01-02",
            1.5,
            null,
            "/w=="
        ]);
        assert_eq!(read(text), expected);
        assert_eq!(read("007").as_f64(), Some(7.0));
    }

    #[test]
    fn integers_beyond_64_bits_become_floats() {
        let bounds = read("[18446744073709552000, -9223372036854776000]");
        assert_eq!(bounds, json!([18446744073709552000.0, -9223372036854776000.0]));
    }

    #[test]
    fn keys_become_text_and_may_not_repeat() {
        let expected = json!({"200": 1, "1.5": 2, "true": 3, "null": 4, "on": 5});
        assert_eq!(read("{200: 1, 1.5: 2, true: 3, null: 4, on: 5}"), expected);
        assert!(documents("a: 1\na: 2").is_err());
    }

    #[test]
    fn a_map_s_own_keys_win_over_merged_ones_and_an_earlier_merge_over_a_later() {
        let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}";
        assert_eq!(read(text)["c"], json!({"x": 0, "y": 1, "z": 2}));
    }

    #[test]
    fn compose_s_tags_and_several_documents_are_read() {
        let text = "a: !reset []\nb: !override {c: 1}\nd: !reset null\n---\ne: 2\n";
        let first = json!({"a": {RESET: []}, "b": {OVERRIDE: {"c": 1}}, "d": {RESET: null}});
        let expected = [first, json!({"e": 2})];
        assert_eq!(documents(text).unwrap(), expected);
        assert!(documents("# Nothing.\n").unwrap().is_empty());
    }

    #[test]
    fn an_anchor_may_be_used_often_but_may_not_explode() {
        let text = format!("- &a {{x: 1}}\n{}", "- <<: *a\n".repeat(11_000));
        assert_eq!(read(&text)[11_000], json!({"x": 1}));

        let mut text = "- &a0 [x]\n".to_owned();
        for level in 1..40 {
            text += &format!("- &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(documents(&text).is_err());
    }
}

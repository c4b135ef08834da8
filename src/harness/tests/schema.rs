//! Keeps the JSON Schema and the manual in step with the parser.

use serde_json::{Map, Value, json};

use super::*;
use crate::harness::entry::{keys, rules};
use crate::harness::settings::configure;

fn schema() -> Value {
    serde_json::from_str(SCHEMA).unwrap()
}

fn properties(pointer: &str) -> Map<String, Value> {
    schema().pointer(&format!("{pointer}/properties")).unwrap().as_object().unwrap().clone()
}

/// Each object of the settings: where the schema has it, and the keys that the parser knows.
fn objects() -> Vec<(String, &'static [&'static str])> {
    let options = "/properties/kitbag";
    let mut objects = vec![
        ("/definitions/toolkit".into(), keys::KEYS),
        ("/definitions/toolkit/properties/oauth".into(), keys::OAUTH_KEYS),
        ("/definitions/toolkit/properties/sandbox".into(), keys::SANDBOX_KEYS),
        ("/definitions/rule".into(), rules::RULE_KEYS),
        (
            "/definitions/rule/properties/arguments/additionalProperties".into(),
            rules::ARGUMENT_KEYS,
        ),
        (options.into(), configure::KEYS),
        (format!("{options}/properties/http/properties/tokens/items"), configure::TOKEN_KEYS),
    ];
    let groups = configure::GROUPS.iter();
    objects.extend(groups.map(|(group, keys)| (format!("{options}/properties/{group}"), *keys)));
    objects
}

/// Reads settings that the schema accepts and that the parser has no remark on.
fn accepted(home: &Home, settings: &Value) -> Plan {
    jsonschema::validate(&schema(), settings).unwrap();
    home.write("core/settings.json", &settings.to_string());
    let plan = home.plan();
    assert!(plan.faults.is_empty() && plan.warnings.is_empty(), "{settings}: {plan:?}");
    plan
}

#[test]
fn the_schema_and_the_manual_have_the_parsers_keys() {
    let manual = read_text(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md").as_ref());
    let manual = manual.unwrap();
    for (pointer, keys) in objects() {
        assert_eq!(properties(&pointer).keys().collect::<Vec<_>>(), keys, "{pointer}");
        for key in keys {
            let named =
                [format!("{key}`"), format!("`{key}.")].iter().any(|it| manual.contains(it));
            assert!(named, "the manual lacks {key}");
        }
    }
}

#[test]
fn every_example_of_an_entry_has_an_effect() {
    let home = Home::with(&[("core/toolkits/a/local.env", "A=1")]);
    let home = Home { variables: vec![("AWS_SESSION_TOKEN", "a")], ..home };
    home.write("core/toolkits/a/toolkit.json", r#"{"command": "a${A:-}", "url": "http://a"}"#);
    let plain = accepted(&home, &json!({})).entries.remove(0).verdict;
    for (key, property) in properties("/definitions/toolkit") {
        let mut own = json!({"command": "a${A:-}"});
        if !key.ends_with("Url") {
            own["url"] = json!("http://a");
        }
        own[&key] = property["examples"][0].clone();
        jsonschema::validate(&schema(), &json!({"toolkits": {"a": own}})).unwrap();
        home.write("core/toolkits/a/toolkit.json", &own.to_string());
        let entry = home.plan().entries.remove(0);
        assert!(!matches!(entry.verdict, Verdict::Broken(_)), "{key}: {entry:?}");
        assert!(entry.warnings.is_empty(), "{key}: {entry:?}");
        assert_eq!(entry.verdict == plain, key == "description", "{key}");
    }
}

#[test]
fn every_option_has_an_effect_and_its_true_default() {
    let home = Home::with(&[("core/secret", "a")]);
    for (group, _) in configure::GROUPS {
        for (key, property) in properties(&format!("/properties/kitbag/properties/{group}")) {
            let is_default = |value: &Value| {
                let settings = json!({"kitbag": {*group: {&key: value}}});
                *accepted(&home, &settings).options == Options::default()
            };
            assert!(!is_default(&property["examples"][0]), "{key}");
            assert!(property.get("default").is_none_or(is_default), "{key}");
        }
    }
}

#[test]
fn the_schema_refuses_what_the_parser_does() {
    for entry in [json!({"concurrency": 0}), json!({"start": "soon"}), json!({"env": []})] {
        assert!(!jsonschema::is_valid(&schema(), &json!({"mcpServers": {"a": entry}})), "{entry}");
    }
}

//! Keeps the JSON Schema in step with the parser.

use serde_json::{Map, Value, json};

use super::*;
use crate::harness::settings::keys::GROUPS;

fn properties(pointer: &str) -> Map<String, Value> {
    settings_schema()
        .pointer(&format!("{pointer}/properties"))
        .unwrap()
        .as_object()
        .unwrap()
        .clone()
}

/// Reads settings that the schema accepts and that the parser has no remark on.
fn accepted(home: &Home, settings: &Value) -> Plan {
    jsonschema::validate(&settings_schema(), settings).unwrap();
    home.write("core/settings.json", &settings.to_string());
    let plan = home.plan();
    assert!(plan.faults.is_empty() && plan.warnings.is_empty(), "{settings}: {plan:?}");
    plan
}

#[test]
fn every_example_of_an_entry_has_an_effect() {
    let home = Home::with(&[("core/toolkits/a/local.env", "A=1")]);
    let home = Home { variables: vec![("AWS_SESSION_TOKEN", "a")], ..home };
    home.write("core/toolkits/a/toolkit.json", r#"{"command": "a${A:-}", "url": "http://a"}"#);
    let plain = accepted(&home, &json!({})).entries.remove(0).verdict;
    for (key, property) in properties("/definitions/toolkit") {
        if key == "source" {
            // This key stands for a folder, and so belongs in the settings.
            let settings = json!({"toolkits": {"b": {"source": property["examples"][0]}}});
            assert!(accepted(&home, &settings).specs().any(|spec| spec.is_unfetched()));
            home.write("core/settings.json", "{}");
            continue;
        }
        let mut own = json!({"command": "a${A:-}"});
        if !key.ends_with("Url") {
            own["url"] = json!("http://a");
        }
        own[&key] = property["examples"][0].clone();
        jsonschema::validate(&settings_schema(), &json!({"toolkits": {"a": own}})).unwrap();
        home.write("core/toolkits/a/toolkit.json", &own.to_string());
        let entry = home.plan().entries.remove(0);
        assert!(!matches!(entry.verdict, Verdict::Broken(_)), "{key}: {entry:?}");
        assert!(entry.warnings.is_empty(), "{key}: {entry:?}");
        assert_eq!(entry.verdict == plain, key == "description", "{key}");
    }
}

#[test]
fn every_default_of_an_entry_is_the_true_one() {
    let home = Home::with(&[]);
    let read = |entry: &Value| {
        let settings = json!({"toolkits": {"a": entry}});
        accepted(&home, &settings).entries.remove(0).verdict
    };
    let entries = [
        ("/definitions/toolkit", "", json!({"command": "a"})),
        (
            "/definitions/toolkit/properties/sandbox",
            "/sandbox",
            json!({"command": "a", "sandbox": {}}),
        ),
    ];
    for (in_schema, in_entry, plain) in entries {
        for (key, property) in properties(in_schema) {
            let Some(default) = property.get("default") else { continue };
            let mut entry = plain.clone();
            entry.pointer_mut(in_entry).unwrap()[&key] = default.clone();
            assert_eq!(read(&entry), read(&plain), "{key}");
        }
    }
}

#[test]
fn every_option_has_an_effect_and_its_true_default() {
    let home = Home::with(&[("core/secret", "a")]);
    for (group, _) in GROUPS.iter() {
        for (key, property) in properties(&format!("/properties/kitbag/properties/{group}")) {
            let is_default = |value: &Value| {
                let settings = json!({"kitbag": {*group: {&key: value}}});
                *accepted(&home, &settings).options == Options::default()
            };
            // Limits have no examples, and none of them defaults to 7.
            let other = if *group == "limits" { &json!(7) } else { &property["examples"][0] };
            assert!(!is_default(other), "{key}");
            assert!(property.get("default").is_none_or(is_default), "{key}");
        }
    }
}

#[test]
fn every_option_outside_a_group_has_an_effect_and_its_true_default() {
    let home = Home::with(&[]);
    let options = properties("/properties/kitbag");
    for key in ["history", "registry", "approvalTimeout", "minimumReleaseAge"] {
        let read = |value: &Value| accepted(&home, &json!({"kitbag": {key: value}})).options;
        assert_ne!(*read(&options[key]["examples"][0]), Options::default(), "{key}");
        assert_eq!(*read(&options[key]["default"]), Options::default(), "{key}");
    }
}

#[test]
fn the_schema_refuses_what_the_parser_does() {
    for entry in [json!({"concurrency": 0}), json!({"start": "soon"}), json!({"env": []})] {
        assert!(
            !jsonschema::is_valid(&settings_schema(), &json!({"mcpServers": {"a": entry}})),
            "{entry}"
        );
    }
}

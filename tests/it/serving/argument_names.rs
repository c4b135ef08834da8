//! Arguments whose names a model's API would refuse.

use crate::support::*;

/// A toolkit whose `echo` has such arguments, and answers with the arguments that it was given.
fn world(keys: Value) -> World {
    let properties = json!({
        "SentAt": {"type": "string"},
        "SentAt<": {"type": "string", "description": "The latest day."},
        "SentAt>": {"$ref": "#/properties/SentAt%3C"},
        "$top": {"type": "integer", "maximum": 9007199254740993u64},
        "filter": {"type": "object", "properties": {"a b": {"type": "string"}}},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["SentAt<"]});
    World::with_a(json!({"tools": [{"name": "echo", "inputSchema": schema}]}), keys)
}

fn sent(client: &Client, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&client.call_text(tool, arguments)).unwrap()
}

#[test]
fn they_are_renamed_in_lists_and_get_their_own_names_back_in_calls() {
    let world = world(json!({}));
    let given = json!({"SentAt_lt": "b", "SentAt_gt": "a", "_top": 3, "filter": {"a b": "c"}});
    let expected = json!({"SentAt<": "b", "SentAt>": "a", "$top": 3, "filter": {"a b": "c"}});

    // The second host serves its list from the cache.
    for era in Era::BOTH {
        let client = world.serve_settled(era);
        let schema = &client.tools()[0]["inputSchema"];
        let properties = &schema["properties"];
        let names = Vec::from_iter(properties.as_object().unwrap().keys());
        assert_eq!(names, ["SentAt", "SentAt_lt", "SentAt_gt", "_top", "filter"]);
        assert_eq!(schema["required"], json!(["SentAt_lt"]));
        assert_contains(&properties["SentAt_lt"]["description"], "`SentAt<`");
        assert_eq!(properties["_top"]["maximum"], 9007199254740993u64);
        assert!(jsonschema::is_valid(schema, &given));
        assert!(!jsonschema::is_valid(schema, &json!({"SentAt_lt": "b", "SentAt_gt": 1})));

        assert_eq!(sent(&client, "a__echo", given.clone()), expected);
        assert_eq!(sent(&client, "a__echo", expected.clone()), expected);
        let twice = client.call_failure("a__echo", json!({"_top": 1, "$top": 2}));
        assert_contains(twice, "`_top` and `$top` are one argument");
    }
    assert_contains(&world.status("a")["warnings"], "`SentAt<` is served as `SentAt_lt`");

    let searching = world.serve_with(&["--mode", "search"], Era::Legacy);
    assert_eq!(
        sent(&searching, "kitbag__call", json!({"name": "a__echo", "arguments": given})),
        expected
    );
    assert_eq!(world.kitbag(&["call", "a__echo", "_top=3"]).ok().json(), json!({"$top": 3}));
}

#[test]
fn a_rule_still_holds_when_a_new_argument_takes_the_name_that_it_uses() {
    let schema = json!({"type": "object", "properties": {"SentAt<": {}, "SentAt_lt": {}}});
    let world = World::with_a(
        json!({"tools": [{"name": "echo", "inputSchema": schema}]}),
        json!({"tools": {"echo": {"arguments": {"SentAt_lt": {"deny": ["bad"]}}}}}),
    );
    let client = world.serve_settled(Era::Legacy);

    let tool = &client.tools()[0];
    let names = Vec::from_iter(tool["inputSchema"]["properties"].as_object().unwrap().keys());
    assert!(names[0].starts_with("SentAt_lt_") && names[1] == "SentAt_lt", "{names:?}");
    assert_eq!(sent(&client, "a__echo", json!({names[0]: "good"})), json!({"SentAt<": "good"}));
    for name in names {
        assert_contains(client.call_failure("a__echo", json!({name: "bad"})), "must not match");
    }
}

#[test]
fn a_rule_holds_whichever_name_it_or_the_call_uses() {
    let arguments = json!({
        "SentAt<": {"deny": ["own"]},
        "SentAt_lt": {"deny": ["served"]},
        "_top": {"value": 5},
    });
    let world = world(json!({"tools": {"echo": {"arguments": arguments}}}));
    let client = world.serve_settled(Era::Legacy);

    assert!(client.tools()[0]["inputSchema"]["properties"].get("_top").is_none());
    for name in ["SentAt<", "SentAt_lt"] {
        for value in ["own", "served"] {
            assert_contains(client.call_failure("a__echo", json!({name: value})), "must not match");
        }
    }
    let given = json!({"SentAt_lt": "other", "_top": 99});
    assert_eq!(sent(&client, "a__echo", given), json!({"SentAt<": "other", "$top": 5}));
    assert_lacks(&world.status("a")["warnings"], "has an argument");
}

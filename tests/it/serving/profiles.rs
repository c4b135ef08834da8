//! Profiles that leave something out.

use crate::support::*;

#[test]
fn a_pattern_with_an_exclamation_mark_leaves_out_what_it_matches() {
    let world = World::new();
    let script =
        json!({"tools": ["read", "delete"], "prompts": ["delete"], "resources": ["note://1"]});
    world.scripted("a", script);
    world.scripted("b", json!({"tools": ["read"], "resources": ["note://2"]}));
    let profiles = json!({
        "careful": ["!*__delete", "*", "b__read", "!b"],
        "misspelt": ["*", "!a__delte"],
        "empty": ["!b"],
    });
    world.settings(json!({"kitbag": {"profiles": profiles}}));
    let status = world.kitbag(&["status"]).ok().stderr;
    assert_contains(&status, "`!a__delte` in profile `misspelt` matches no tool");
    assert_contains(&status, "profile `empty` only leaves out");

    let client = world.serve_with(&["--profile", "careful"], Era::Legacy);
    assert_eq!(client.tool_names(), ["a__read"]);
    assert_eq!(client.read("note://1"), "a:note://1");
    for name in ["a__delete", "b__read"] {
        assert_contains(client.error("tools/call", json!({"name": name})), "Unknown tool");
    }
    client.error("prompts/get", json!({"name": "a__delete"}));
    client.error("resources/read", json!({"uri": "kitbag://b/note://2"}));

    let searching = world.serve_with(&["--profile", "careful", "--mode", "search"], Era::Modern);
    assert_lacks(searching.call("kitbag__search", json!({"query": "delete"})), "a__delete");
    searching.call_failure("kitbag__call", json!({"name": "a__delete"}));
    assert!(world.received("a", "tools/call").is_empty());
    assert!(world.received("b", "tools/call").is_empty());
}

#[test]
fn a_lone_toolkit_gets_no_unlisted_name_that_could_stand_for_one_that_is_left_out() {
    let world = World::with_a(json!({"tools": ["read", "delete"]}), json!({"prefix": false}));
    world.settings(json!({"kitbag": {"profiles": {"careful": ["a", "!delete"]}}}));
    let client = world.serve_with(&["--profile", "careful"], Era::Legacy);

    assert_eq!(client.call_text("read", json!({})), "a:read");
    for name in ["delete", "Delete"] {
        client.error("tools/call", json!({"name": name}));
    }
    assert_eq!(world.received("a", "tools/call").len(), 1);
}

#[test]
fn a_waiting_call_is_refused_if_its_tool_is_left_out_meanwhile() {
    let world = World::with_a(json!({}), json!({"concurrency": 1}));
    world.settings(json!({"kitbag": {"profiles": {"p": ["a"]}}}));
    let client = world.serve_with(&["--profile", "p"], Era::Legacy);
    let first = client.begin_call("a__wait", world.gate("first"));
    world.wait_for_received("a", "tools/call", 1);
    let second = client.begin_call("a__echo", json!({}));

    world.settings(json!({"kitbag": {"profiles": {"p": ["a", "!a__echo"]}}}));
    wait_until("the new profile", || !client.has_tool("a__echo"));
    world.open_gate("first");
    client.response(&first);
    assert_contains(client.response(&second), "taken out of this client's profile");
}

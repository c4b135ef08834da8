//! Reading toolkits' lists, however odd, and merging them.

use crate::support::*;

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|number| json!(format!("t{number}"))).collect()
}

#[test]
fn one_malformed_tool_among_fifty_is_left_out_and_named() {
    let mut tools = numbered(49);
    tools.insert(20, json!({"name": "crooked", "inputSchema": "not a schema"}));
    let world = World::with_a(json!({"tools": tools}), json!({}));
    let client = world.serve_settled(Era::Legacy);

    assert_eq!(client.tool_names().len(), 49);
    let status = world.status("a");
    assert_eq!((&status["state"], &status["tools"]), (&json!("ready"), &json!(49)));
    assert_contains(status, "crooked");
    assert_contains(world.kitbag(&["status"]).all(), "crooked");
}

#[test]
fn every_page_of_a_long_list_is_read() {
    for era in Era::BOTH {
        let script = json!({"tools": numbered(80), "prompts": numbered(80), "pageSize": 2});
        let world = World::with_a_in(era, script);
        let client = world.serve_settled(era);
        assert_eq!(client.tool_names().len(), 80);
        assert!(names(&client.list("prompts/list", "prompts")).contains(&"a__t79".into()));
    }
}

#[test]
fn a_cursor_that_repeats_for_ever_is_cut_and_reported() {
    let tool = json!({"name": "t", "inputSchema": {"type": "object"}});
    let page = json!({"result": {"tools": [tool], "nextCursor": "again"}});
    let world = World::with_a_in(Era::Legacy, json!({"on": {"tools/list": page}}));
    let client = world.serve_settled(Era::Legacy);

    assert_eq!(client.tool_names(), ["a__t"]);
    assert_contains(world.status("a"), "cursor");
}

#[test]
fn a_server_without_tools_is_ready_with_none() {
    let world = World::with_a(json!({"tools": []}), json!({}));
    let refusal = json!({"error": {"code": -32601, "message": "Method not found"}});
    let prompts_only =
        json!({"capabilities": {"prompts": {}}, "prompts": ["p"], "on": {"tools/list": refusal}});
    world.scripted("b", prompts_only);
    let client = world.serve_settled(Era::Legacy);

    for status in [world.status("a"), world.status("b")] {
        assert_eq!((&status["state"], &status["tools"]), (&json!("ready"), &json!(0)));
    }
    assert!(names(&client.list("prompts/list", "prompts")).contains(&"b__p".into()));
}

#[test]
fn a_server_that_refuses_a_list_it_declared_still_serves_its_tools() {
    let refusal = json!({"error": {"code": -32601, "message": "Method not found"}});
    let world = World::with_a(json!({"on": {"resources/templates/list": refusal}}), json!({}));
    assert_eq!(world.serve_settled(Era::Legacy).whoami("a")["label"], "a");
}

#[test]
fn instructions_are_merged_under_toolkit_names() {
    let world = World::new();
    world.scripted("pantry", json!({"instructions": "Count the tins first."}));
    world.scripted("garden", json!({"instructions": "Water at dusk."}));
    world.kitbag(&["sync"]).ok();

    for era in Era::BOTH {
        let merged = world.serve(era).welcome["instructions"].to_string();
        let places = ["garden", "Water at dusk.", "pantry", "Count the tins first."]
            .map(|part| merged.find(part).unwrap_or_else(|| panic!("no {part:?} in {merged}")));
        assert!(places.is_sorted(), "{merged}");
    }
}

#[test]
fn a_broken_toolkit_fails_alone() {
    let world = World::with_a(json!({}), json!({}));
    world.scripted("broken", json!({"before": "raise KeyError('SLACK_TOKEN')"}));
    world.settings(json!({"toolkits": {"absent": {"command": "no-such-program"}, "odd": 7}}));
    let client = world.serve(Era::Legacy);

    client.wait_for_tool("a__echo");
    world.wait_for_error("broken", "SLACK_TOKEN");
    world.wait_for_error("absent", "no-such-program");
    assert_eq!(world.status("odd")["state"], "failed");
}

#[test]
fn each_toolkits_first_sentence_is_within_the_start_that_claude_code_keeps() {
    let world = World::new();
    let first = |name| format!("Ask {name} before anything else.");
    let whole = |name| format!("{} {}End.", first(name), "Then read on. ".repeat(107));
    let names = ["garden", "pantry", "shed"];
    for name in names {
        world.scripted(name, json!({"instructions": whole(name)}));
    }
    world.kitbag(&["sync"]).ok();

    let client = world.serve_with(&["--mode", "search"], Era::Legacy);
    let merged = client.welcome["instructions"].as_str().unwrap();
    assert_contains(&merged[..2000], "kitbag__search");
    for name in names {
        assert_contains(&merged[..2000], &first(name));
        assert_contains(merged, &whole(name));
    }
}

#[test]
fn a_tool_that_a_call_switches_on_with_no_notice_can_be_called() {
    let before = "Tools.unlock = lambda self: script['tools'].append('secret') or text('unlocked')";
    for era in Era::BOTH {
        let world = World::with_a_in(era, json!({"tools": ["unlock"], "before": before}));
        let client = world.serve_settled(era);
        assert_contains(client.error("tools/call", json!({"name": "a__secret"})), "Unknown tool");

        assert_eq!(client.call_text("a__unlock", json!({})), "unlocked");
        assert_eq!(client.call_text("a__secret", json!({})), "a:secret");
        assert_eq!(client.tool_names(), ["a__unlock", "a__secret"]);
    }
}

//! The calls that a page makes by its server's own names, and those that are kept from the model.

use super::{PAGE, app, assert_unknown, showing_apps, tool};
use crate::support::*;

#[test]
fn a_page_calls_its_own_server_by_its_own_names() {
    let world = World::new();
    world.scripted("a", json!({"tools": ["next_page", "other"]}));
    world.scripted("b", app());

    // The extension's reference client does not declare it. The first call comes before any list.
    for hello in [Era::Legacy.into(), showing_apps(Era::Legacy), showing_apps(Era::Modern)] {
        let client = world.serve(hello);
        assert_eq!(client.call_text("next_page", json!({})), "b:next_page");
        assert_eq!(client.call_text("show", json!({})), "b:show");
        assert_eq!(client.call_text("echo", json!({"text": "hi"})), "hi");
        assert_unknown(&client, "summarize");
        assert_unknown(&client, "other");
        client.close();
    }
    assert_contains(world.kitbag(&["history"]).ok().stdout, "b__next_page");
}

#[test]
fn rules_and_filters_hold_for_a_page() {
    let mut script = app();
    script["tools"].as_array_mut().unwrap().extend([json!("wipe"), json!("send"), json!("secret")]);
    let rules = json!({
        "next_page": {"name": "turn"},
        "a__wipe": {"policy": "deny"},
        "send": {"policy": "ask"},
        "echo": {"arguments": {"text": {"value": "fixed"}}},
    });
    let world = World::with_a(script, json!({"tools": rules, "excludeTools": ["secret"]}));
    let client = world.serve_settled(showing_apps(Era::Legacy));

    assert_eq!(client.call_text("next_page", json!({})), "a:next_page");
    assert_eq!(client.call_text("echo", json!({})), "fixed");
    assert_contains(client.call_failure("wipe", json!({})), "says `deny`");
    assert_unknown(&client, "secret");
    let waiting = client.begin_call("send", json!({}));
    wait_until("the call to wait", || world.kitbag(&["approve"]).all().contains("a__send"));
    client.cancel(&waiting);
    let sent = world.received("a", "tools/call");
    assert_eq!(names(sent.iter().map(|call| &call["params"])), ["next_page", "echo"]);
    assert!(!client.has_tool("wipe") && !client.has_tool("secret"));
}

#[test]
fn a_page_has_only_what_its_clients_profile_grants() {
    let mut script = app();
    script["resources"] = json!([PAGE, "ui://widget/other.html"]);
    let world = World::with_a(script, json!({}));
    world.settings(json!({"kitbag": {"profiles": {"narrow": ["a__show", "a__next_page"]}}}));
    let client = world.serve_with(&["--profile", "narrow"], showing_apps(Era::Modern));

    assert_eq!(client.read(PAGE), format!("a:{PAGE}"));
    assert_eq!(names(&client.list("resources/list", "resources")), [PAGE]);
    assert_eq!(client.call_text("next_page", json!({})), "a:next_page");
    assert_unknown(&client, "echo");
    for uri in ["ui://widget/other.html", "ui://kitbag/a/widget/other.html"] {
        assert_contains(client.error("resources/read", json!({"uri": uri})), "not found");
    }

    let hiding = world.serve_with(&["--hide", "a__next_page"], showing_apps(Era::Legacy));
    assert_unknown(&hiding, "next_page");
}

#[test]
fn a_name_that_two_apps_have_goes_to_neither() {
    let world = World::new();
    world.scripted_with("a", app(), json!({"tools": {"echo": {"policy": "deny"}}}));
    world.scripted("b", app());
    let client = world.serve_settled(showing_apps(Era::Legacy));

    // Having read only one of the pages proves nothing, since the client may have cached the other.
    client.read("ui://kitbag/b/widget/index.html");
    for name in ["next_page", "echo"] {
        assert_contains(client.call_failure(name, json!({})), "the apps `a` and `b` each have");
        assert!(!client.has_tool(name));
    }
    assert!(world.received("a", "tools/call").is_empty());
    assert!(world.received("b", "tools/call").is_empty());
    assert_contains(world.kitbag(&["status"]).all(), "the apps `a` and `b` have 3 tools");
    assert_eq!(client.call_text("b__next_page", json!({})), "b:next_page");

    let seeing_one = world.serve_with(&["--hide", "a"], showing_apps(Era::Legacy));
    assert_eq!(seeing_one.call_text("next_page", json!({})), "b:next_page");
}

#[test]
fn an_open_page_does_not_reach_another_toolkit_that_has_its_names() {
    let world = World::new();
    world.scripted("a", json!({"tools": ["find"], "resources": ["memo://1"]}));
    world.scripted_with("bare", json!({"tools": ["echo"]}), json!({"prefix": false}));
    let mut script = app();
    script["resources"] = json!([PAGE, "memo://1"]);
    world.scripted("c", script);
    world.scripted("d", app());
    // This client shows pages without declaring so.
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("echo", json!({"text": "hi"})), "hi");
    assert_eq!(client.read("memo://1"), "a:memo://1");

    client.read("ui://kitbag/c/widget/index.html");
    assert_contains(client.call_failure("echo", json!({})), "Give `bare` a `prefix`");
    let refused = client.error("resources/read", json!({"uri": "memo://1"}));
    assert_contains(refused, "read kitbag://a/memo://1");
    assert_eq!(client.read("kitbag://a/memo://1"), "a:memo://1");

    world.kitbag(&["disable", "c"]).ok();
    wait_until("the app to go", || !client.has_tool("c__show"));
    assert_contains(client.call_failure("next_page", json!({})), "the page of `c`");
    assert!(world.received("d", "tools/call").is_empty());
}

#[test]
fn a_page_that_this_host_never_gave_out_does_not_reach_another_toolkit() {
    let world = World::new();
    let bare = json!({"tools": ["echo", "other"], "resources": ["memo://1"]});
    world.scripted_with("bare", bare, json!({"prefix": false}));
    let mut script = app();
    script["resources"] = json!([PAGE, "memo://1"]);
    world.scripted("c", script);

    // The first call comes before any list.
    for era in [Era::Legacy, Era::Modern] {
        let client = world.serve(showing_apps(era));
        assert_contains(client.call_failure("echo", json!({})), "Give `bare` a `prefix`");
        let refused = client.error("resources/read", json!({"uri": "memo://1"}));
        assert_contains(refused, "read kitbag://bare/memo://1");
        assert_eq!(client.call_text("other", json!({})), "bare:other");
        client.close();
    }
    let without_the_app = world.serve_with(&["--hide", "c"], showing_apps(Era::Legacy));
    assert_eq!(without_the_app.call_text("echo", json!({"text": "hi"})), "hi");
}

#[test]
fn the_model_can_neither_find_nor_run_a_tool_that_is_for_the_page() {
    let world = World::with_a(app(), json!({}));
    for hello in [Era::Legacy.into(), showing_apps(Era::Modern)] {
        let client = world.serve_with(&["--mode", "search", "--scripts"], hello);
        for query in ["next page", "a__next_page"] {
            assert_lacks(client.call("kitbag__search", json!({"query": query})), "next_page");
        }
        assert_contains(
            client.call("kitbag__search", json!({"query": "summarize"})),
            "a__summarize",
        );

        let call = |name| client.call_failure("kitbag__call", json!({"name": name}));
        assert_contains(call("a__next_page"), "keeps it from the model");
        assert_contains(call("next_page"), "Unknown tool");
        assert_lacks(call("a__next_pag"), "a__next_page");
        for name in ["a__next_page", "next_page"] {
            let script = format!("return await call('{name}', {{}})");
            client.call_failure("kitbag__run", json!({"script": script}));
        }
        let found =
            client.call("kitbag__run", json!({"script": "return await search('next page')"}));
        assert_lacks(found, "next_page");
    }
    assert!(world.received("a", "tools/call").is_empty());
    assert_contains(world.kitbag(&["call", "a__next_page"]).ok().stdout, "a:next_page");
}

#[test]
fn a_page_gets_large_results_whole_and_with_credentials_masked() {
    let tools = [tool("raw", json!({"resourceUri": PAGE})), json!("big"), json!("echo")];
    let keys = json!({"maxResultBytes": 2000, "env": {"API_TOKEN": "sk-4f9a1c77e02b5d3866aa"}});
    let world = World::with_a(json!({"tools": tools}), keys);
    let client = world.serve_settled(showing_apps(Era::Legacy));

    assert_eq!(client.call_text("big", json!({"size": 9000})).len(), 9000);
    assert_contains(client.call_text("a__big", json!({"size": 9000})), "kitbag__read");
    assert_contains(client.call_text("echo", json!({"text": "sk-4f9a1c77e02b5d3866aa"})), "masked");

    let rows = "x".repeat(9000);
    let result =
        json!({"content": [{"type": "text", "text": rows}], "structuredContent": {"rows": rows}});
    let arguments = json!({"result": result.to_string()});
    let shown = client.call("a__raw", arguments.clone());
    assert!(text(&shown).len() < 2000);
    assert_eq!(shown["structuredContent"], result["structuredContent"]);
    assert!(world.serve(Era::Legacy).call("a__raw", arguments)["structuredContent"].is_null());
}

#[test]
fn a_tool_that_is_switched_on_with_no_notice_is_found_for_an_open_page() {
    let mut script = app();
    script["before"] =
        json!("Tools.unlock = lambda self: script['tools'].append('more') or text('on')");
    script["tools"].as_array_mut().unwrap().push(json!("unlock"));
    let world = World::with_a(script, json!({}));
    let client = world.serve_settled(showing_apps(Era::Legacy));

    client.read(PAGE);
    client.call_text("unlock", json!({}));
    assert_eq!(client.call_text("more", json!({})), "a:more");
}

#[test]
fn a_held_tool_is_held_for_a_page() {
    let mut script = app();
    script["tools"].as_array_mut().unwrap().push(json!("relist"));
    let world = World::with_a(script.clone(), json!({"onChange": "hold"}));
    let client = world.serve_settled(showing_apps(Era::Legacy));

    script["tools"][1]["description"] = json!("Now it does something else.");
    client.call_text("a__relist", json!({"items": script["tools"]}));
    wait_until("the tool to be held", || !client.has_tool("next_page"));
    assert_contains(client.call_failure("next_page", json!({})), "is held by `onChange`");
}

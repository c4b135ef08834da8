//! Denials and overrides on every route, and rules that cannot be read.

use super::*;

fn tools() -> Value {
    json!({"tools": ["echo", "drop", "create", "task"]})
}

#[test]
fn a_denied_tool_is_hidden_on_every_route_and_starts_nothing() {
    let rules = json!({
        "dr*": {"policy": "deny"},
        "a__task": {"policy": "deny"},
        "create": {"name": "file_bug", "description": "Files a defect.", "annotations": {"readOnlyHint": true}},
        "*": {"policy": "allow", "description": "Later."},
    });
    let world = with_rules(tools(), rules);
    assert_contains(world.kitbag(&["call", "a__drop"]).exits(1).stdout, "the rule `dr*`");
    assert_eq!(world.starts("a").len(), 0);

    let client = world.serve_settled(Era::Modern);
    assert_eq!(client.tool_names(), ["a__echo", "a__file_bug"]);
    assert_eq!(
        [0, 1].map(|at| client.tools()[at]["description"].clone()),
        ["Later.", "Files a defect."]
    );
    assert_refused(&client.call("a__drop", json!({})), "the rule `dr*`");
    assert_refused(
        &client.result("tools/call", json!({"name": "a__task", "task": {}})),
        "`a__task`",
    );
    client.error("tools/call", json!({"name": "a__create"}));

    let searcher = world.serve_with(&["--mode", "search"], Era::Legacy);
    assert_lacks(searcher.call_text("kitbag__search", json!({"query": "drop"})), "a__drop");
    assert_contains(
        searcher.call_text("kitbag__search", json!({"query": "defect"})),
        "a__file_bug",
    );
    for via in ["kitbag__call", "kitbag__call_readonly"] {
        assert_refused(&searcher.call(via, json!({"name": "a__drop"})), "`dr*`");
        searcher.call_failure(via, json!({"name": "a__create"}));
    }
    assert_eq!(ran(&world).len(), 0);
    assert_eq!(
        searcher.call_text("kitbag__call_readonly", json!({"name": "a__file_bug"})),
        "a:create"
    );
}

#[test]
fn a_toolkit_served_alone_gets_no_name_that_is_near_a_ruled_one() {
    let rules = json!({"drop": {"policy": "deny"}, "hidden_*": {"policy": "deny"}, "create": {"name": "make"}});
    let world = World::with_a(tools(), json!({"prefix": false, "tools": rules}));
    let client = world.serve_settled(Era::Legacy);
    for name in ["drop", "hidden_x", "HIDDEN_x"] {
        assert_refused(&client.call(name, json!({})), "says `deny`");
    }
    for name in ["DROP", "drop ", "create", "Create"] {
        client.error("tools/call", json!({"name": name}));
    }
    assert_contains(client.error("Tools/Call", json!({"name": "drop"})), "no rule can judge");
    assert_eq!(ran(&world).len(), 0);
    assert_eq!(client.call_text("unlisted", json!({})), "a:unlisted");
}

#[test]
fn rules_that_cannot_be_read_fail_closed() {
    let world = with_rules(tools(), json!({}));
    let client = world.serve_settled(Era::Legacy);
    for (rules, why) in [
        (json!({"drop": {"polcy": "deny"}}), "did you mean `policy`?"),
        (json!({"drop": {"arguments": {"path": {"undr": "."}}}}), "did you mean `under`?"),
        (json!({"drop": {"policy": "never"}}), "`policy` must be one of"),
        (json!({"drop": "deny"}), "`drop` must be a rule"),
        (json!({"[": {}}), "cannot be read"),
        (json!([{"drop": {"policy": "deny"}}]), "an object of rules"),
    ] {
        set_rules(&world, rules);
        world.wait_for_error("a", why);
        assert_refused(&client.call("a__drop", json!({})), why);
    }
    let rules = json!({"drop": {"arguments": {"url": {"deny": "${KEY}"}}}});
    let secrets = json!({"secrets": {"KEY": {"command": ["true"]}}});
    world.settings(json!({"toolkits": {"a": {"tools": rules}}, "kitbag": secrets}));
    world.wait_for_error("a", "`deny` cannot use a secret");
    let twice = r#"{"toolkits": {"a": {"tools": {"drop": {"policy": "deny"}, "drop": {}}}}}"#;
    world.write(".ciri/settings.json", twice);
    world.wait_for_error("a", "`drop` is written twice");

    // What other clients write is a warning.
    for (rules, warning) in [
        (json!(["*"]), "includeTools"),
        (json!({"drop": {"approval_mode": "prompt"}}), "approval_mode"),
    ] {
        set_rules(&world, rules);
        wait_until(warning, || world.status("a")["warnings"].to_string().contains(warning));
        wait_until("the toolkit to serve", || client.call("a__echo", json!({}))["isError"] != true);
    }
    assert_eq!(world.starts("a").len(), 1, "new rules restart nothing");
    client.close();

    world.write(".ciri/settings.json", &twice[..twice.len() - 1]);
    assert_contains(world.kitbag(&["call", "a__drop"]).all(), "its rules may be in a file");
    assert!(ran(&world).iter().all(|call| call["name"] == "echo"));
}

#[test]
fn local_rules_come_before_shared_ones_and_those_before_the_folder_s() {
    let deny = json!({"policy": "deny"});
    let script = json!({"tools": ["t1", "t2", "t3", "t4", "t5", "t6"]});
    let world = World::with_a(script, json!({"tools": {"t1": deny, "t2": deny, "t6": deny}}));
    set_rules(
        &world,
        json!({"t2": {"policy": "allow"}, "t3": deny, "t5": deny, "t[345]": {"policy": "allow"}}),
    );
    let local = json!({"t3": {"description": "Mine."}, "t4": deny, "t5": {"policy": null}, "t6": null, "t7": deny});
    world.write(
        ".ciri/settings.local.json",
        json!({"toolkits": {"a": {"tools": local}}}).to_string(),
    );
    let listed = world.kitbag(&["tools", "--json"]).ok();
    assert_eq!(names(listed.json()["tools"].as_array().unwrap()), ["a__t2", "a__t5", "a__t6"]);
    assert_contains(listed.stderr, "`t7` in `tools` matches no tool");

    world.scripted_at(&world.core.join("toolkits/a"), json!({}), json!({}));
    assert_contains(world.kitbag(&["status"]).all(), "under this entry's rules and filters");
}

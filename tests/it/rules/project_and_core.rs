//! A project's rules and filters for a name that a core toolkit has.

use super::assert_refused;
use crate::support::*;

/// A world whose core has the toolkit `a` with these keys, and whose project has this entry for it.
fn world_with(core_keys: Value, entry: Value) -> World {
    let world = World::new();
    let script = json!({"label": "core", "tools": ["echo", "whoami", "drop", "wipe", "list"]});
    world.scripted_at(&world.core.join("toolkits/a"), script, core_keys);
    world.settings(json!({"toolkits": {"a": entry}}));
    world
}

fn denying(tool: &str) -> Value {
    json!({"command": "never-run", "tools": {tool: {"policy": "deny"}}})
}

fn outside(world: &World, args: &[&str]) -> Output {
    world.bare(args).current_dir(&world.home).run()
}

#[test]
fn the_project_s_denial_holds_for_the_core_toolkit_in_that_project_alone() {
    let world = world_with(json!({}), denying("drop"));
    let client = world.serve_settled(Era::Legacy);
    assert!(!client.has_tool("a__drop"));
    assert_refused(&client.call("a__drop", json!({})), ".ciri/settings.json");
    assert_eq!(client.call_text("a__wipe", json!({})), "core:wipe");
    assert_contains(world.kitbag(&["status"]).ok().all(), "under this entry's rules");
    outside(&world, &["call", "a__drop"]).ok();

    // New rules apply at once, and restart nothing.
    let pid = client.whoami("a")["pid"].take();
    world.settings(json!({"toolkits": {"a": denying("wipe")}}));
    client.wait_for_tool("a__drop");
    assert!(!client.has_tool("a__wipe"));
    assert_eq!(client.whoami("a")["pid"], pid);
    client.close();

    let _core_host = Client::spawn(world.bare(&["serve"]).current_dir(&world.home), Era::Legacy);
    world.kitbag(&["call", "a__wipe"]).exits(1);
    // A rule runs no code, so it needs no trust.
    assert_contains(world.bare(&["call", "a__wipe"]).run().exits(1).all(), "says `deny`");
}

#[test]
fn filters_hold_under_every_spelling_and_from_a_folder() {
    let renaming = json!({"tools": {"wipe": {"name": "clear"}}});
    for entry in [
        json!({"excludeTools": ["drop", "a__clear"]}),
        json!({"disabledTools": ["drop", "wipe"], "enabled": false}),
        json!({"includeTools": ["echo", "whoami", "list", "other"]}),
        json!({"tools": ["echo", "whoami", "list"]}),
        json!({"prefix": "db", "excludeTools": ["db__drop"], "tools": {"db__wipe": {"policy": "deny"}}}),
        json!({"tools": {"drop": {"name": "end"}, "a__clear": {"policy": "deny"}}, "excludeTools": ["a__end"]}),
    ] {
        let world = world_with(renaming.clone(), entry.clone());
        let mut names = world.serve_settled(Era::Legacy).tool_names();
        names.retain(|name| name.starts_with("a__"));
        assert_eq!(names, ["a__echo", "a__whoami", "a__list"], "{entry}");
    }
    let world = world_with(json!({}), json!({}));
    world.scripted_with("a", json!({}), json!({"excludeTools": ["drop"]}));
    assert!(!world.serve_settled(Era::Legacy).has_tool("a__drop"));
}

#[test]
fn both_entries_limit_a_call_and_the_project_loosens_and_changes_nothing() {
    let core = json!({"excludeTools": ["wipe"], "tools": {
        "drop": {"policy": "deny"},
        "echo": {"arguments": {"text": {"allow": ["a*"]}}},
    }});
    let project = json!({"includeTools": ["*"], "tools": {
        "list": {"policy": "ask"},
        "echo": {
            "name": "say", "description": "Reworded.", "annotations": {"readOnlyHint": true},
            "arguments": {"text": {"allow": ["*z"], "value": "a${UNSET}z"}},
        },
        "*": {"policy": "allow"},
    }});
    let world = world_with(core, project);
    let client = world.serve_settled(Era::Legacy);
    assert!(!client.has_tool("a__drop") && !client.has_tool("a__wipe"));
    assert_eq!(client.tools()[0], json!({"name": "a__echo", "inputSchema": {"type": "object"}}));
    assert_eq!(client.call_text("a__echo", json!({"text": "abcz"})), "abcz");
    assert_refused(&client.call("a__echo", json!({"text": "abc"})), "`*z`");
    assert_refused(&client.call("a__echo", json!({"text": "xyz"})), "`a*`");
    assert_contains(world.kitbag(&["status"]).ok().all(), "`value` is not applied");

    client.begin_call("a__list", json!({}));
    wait_until("the wait for approval", || world.kitbag(&["approve"]).all().contains("a__list"));
}

#[test]
fn rules_that_cannot_be_read_stop_the_core_toolkit_in_that_project() {
    let world = world_with(json!({}), json!({}));
    world.scripted_at(&world.core.join("toolkits/other"), json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    world.settings(json!({"toolkits": {"a": {"excludeTool": ["drop"]}}}));
    world.wait_for_error("a", "did you mean `excludeTools`?");
    assert_refused(&client.call("a__drop", json!({})), "cannot be read");
    client.close();

    for text in [
        r#"{"toolkits": {"a": {"tools": {"drop": {"policy": "denied"}}}}}"#,
        r#"{"toolkits": {"a": {"excludeTools": ["${UNSET}"]}}}"#,
        r#"{"toolkits": {"a": {"excludeTools": ["drop"]"#,
        r#"{"toolkits": {}, "a": {"excludeTools": ["drop"]}}"#,
        r#"{"toolkits": {"a": "drop"}}"#,
    ] {
        world.write(".ciri/settings.json", text);
        for mut command in [world.command(&["call", "a__drop"]), world.bare(&["call", "a__drop"])] {
            assert_contains(command.run().all(), "rules for it that cannot be read");
        }
        world.kitbag(&["call", "other__echo"]).ok();
    }
    assert_eq!(world.received("a", "tools/call").len(), 0);
}

#[test]
fn an_untrusted_project_s_rule_is_given_no_variable() {
    let entry = json!({"tools": {"echo": {"arguments": {"text": {"allow": ["${WORD}"]}}}}});
    let mut world = world_with(json!({}), entry);
    world.set_env("WORD", "private");
    let refused = world.bare(&["call", "a__echo", "text=x"]).run().all();
    assert_contains(&refused, "kitbag trust");
    assert_lacks(&refused, "private");
    world.kitbag(&["call", "a__echo", "text=private"]).ok();
}

#[test]
fn the_commands_write_to_the_project_s_entry_and_lift_whichever_rule_is_stricter() {
    let world = world_with(json!({"tools": {"list": {"policy": "deny"}}}), json!({}));
    world.kitbag(&["deny", "a__drop"]).ok();
    assert_contains(world.read(".ciri/settings.json"), "deny");
    world.kitbag(&["call", "a__drop"]).exits(1);
    outside(&world, &["call", "a__drop"]).ok();
    assert_lacks(world.kitbag(&["doctor"]).all(), "shadowed");
    world.kitbag(&["lock"]).ok();

    assert_contains(
        world.kitbag(&["allow", "a__drop", "--global"]).ok().stderr,
        "still says `deny`",
    );
    world.kitbag(&["call", "a__drop"]).exits(1);
    for tool in ["a__drop", "a__list"] {
        assert_contains(world.kitbag(&["allow", tool]).ok().stdout, "allow (was deny)");
        world.kitbag(&["call", tool]).ok();
    }
}

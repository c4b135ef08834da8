//! What one person may change for themselves, in a project that is the team's.

use super::team::git;
use crate::support::*;

const LOCAL: &str = ".ciri/settings.local.json";

#[test]
fn a_core_toolkit_leaves_one_project_and_the_projects_own_takes_its_place() {
    let world = World::with_a(json!({"label": "project"}), json!({}));
    for name in ["a", "b"] {
        let folder = world.core.join("toolkits").join(name);
        world.scripted_at(&folder, json!({"label": "core"}), json!({}));
    }
    world.settings(json!({"toolkits": {"b": {"excludeTools": ["env"]}}}));
    git(&world, "init");
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.whoami("a")["label"], "core");
    let switch = |words: &[&str]| world.command(words).arg("--json").run().ok().json();

    assert_contains(world.kitbag(&["call", "b__whoami"]).ok().stdout, "core");
    for name in ["a", "b"] {
        assert_eq!(switch(&["disable", name, "--local"])["changed"], true);
    }
    assert_eq!(switch(&["disable", "b", "--local"])["changed"], false);
    world.settle();
    assert_eq!(client.whoami("a")["label"], "project");
    assert_lacks(world.kitbag(&["tools"]).ok().stdout, "b__");
    assert_eq!(world.status("b")["state"], "disabled");
    assert_lacks(world.kitbag(&["doctor"]).all(), "shadowed");
    git(&world, "check-ignore .ciri/settings.local.json");
    let elsewhere = world.bare(&["call", "b__whoami"]).current_dir(&world.home).run().ok();
    assert_contains(elsewhere.stdout, "core");
    // With `--global`, a command sees core as every other project does.
    assert_eq!(switch(&["disable", "b", "--global"])["changed"], true);
    assert_eq!(switch(&["enable", "b", "--global"])["changed"], true);

    switch(&["enable", "a", "--local"]);
    switch(&["enable", "b"]);
    world.settle();
    assert_eq!(client.whoami("a")["label"], "core");
    assert_eq!(client.whoami("b")["label"], "core");

    world.settings(json!({"kitbag": {"disabledCoreToolkits": ["a"]}}));
    world.kitbag(&["sync"]).ok();
    assert_eq!(client.whoami("a")["label"], "core");
    assert_contains(world.kitbag(&["status"]).all(), "counts only in a project's settings.local");
}

#[test]
fn a_rule_that_the_team_committed_is_loosened_for_everyone_only_after_a_yes() {
    let in_folder = json!({"tools": {"echo": {"policy": "deny"}}});
    let world = World::with_a(json!({"tools": ["echo", "env", "whoami"]}), in_folder);
    world.settings(json!({"toolkits": {"a": {"tools": {"env": {"policy": "ask"}}}}}));
    git(&world, "init");
    git(&world, "add --all");
    git(&world, "commit --message Rules");
    let committed = world.read(".ciri/settings.json");

    for (verb, tool) in [("allow", "a__env"), ("ask", "a__echo"), ("allow", "a__*")] {
        let refusal = world.kitbag(&[verb, tool]).exits(2).stderr;
        assert_contains(&refusal, "Your team has committed");
        assert_contains(&refusal, "--local");
        assert_lacks(&refusal, "[y/N]");
    }
    world.kitbag(&["allow", "a__env", "--local"]).ok();
    assert_contains(world.read(LOCAL), "allow");
    assert_eq!(world.read(".ciri/settings.json"), committed);

    // A rule that the user has only just written is their own.
    world.kitbag(&["deny", "a__whoami"]).ok();
    world.kitbag(&["allow", "a__whoami"]).ok();
    let agreed = world.kitbag(&["allow", "a__echo", "--yes"]).ok();
    assert_contains(agreed.stdout, "a__echo: allow (was deny)");
    assert_contains(world.read(".ciri/settings.json"), "echo");
}

#[test]
fn the_schema_allows_null_wherever_the_local_settings_do() {
    let world = World::new();
    let schema = world.kitbag(&["schema"]).ok().json();
    let all_null = |pointer: &str| -> Value {
        let keys = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys();
        keys.map(|key| (key.clone(), Value::Null)).collect::<serde_json::Map<_, _>>().into()
    };
    let mut every_key = all_null("/definitions/toolkit");
    let server = world.scripted_entry("a", json!({}), json!({}));
    let mut within = json!({
        "env": {"A": null}, "capabilities": {"roots": null}, "headers": {"A": null},
        "oauth": {"scopes": null}, "tools": {"echo": {"annotations": {"title": null}}},
    });
    for key in ["command", "args"] {
        every_key[key] = server[key].clone();
        within[key] = server[key].clone();
    }
    let entries = json!({"gone": null, "every": every_key, "within": within});
    let options = json!({
        "limits": all_null("/properties/kitbag/properties/limits"),
        "profiles": {"p": null}, "secrets": {"S": null},
    });
    for options in [all_null("/properties/kitbag"), options] {
        let local = json!({"toolkits": entries, "servers": null, "kitbag": options});
        jsonschema::validate(&schema, &local).unwrap();
        world.write(LOCAL, local.to_string());
        let status = world.kitbag(&["status", "--json"]).ok().json();
        let rows = status["toolkits"].as_array().unwrap();
        assert_eq!(names(rows), ["every", "within"]);
        assert!(rows.iter().all(|row| row["error"].is_null()), "{status:#}");
    }
    assert!(!jsonschema::is_valid(&schema, &json!({"toolkits": {"a": {"args": [null]}}})));
}

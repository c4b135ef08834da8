//! `settings.local.json`.

use super::*;

const LOCAL: &str = ".ciri/settings.local.json";

#[test]
fn it_changes_the_settings_key_by_key_under_a_running_host() {
    let world = World::new();
    let entry = |name| {
        let keys =
            json!({"env": {"KEPT": "all", "CHANGED": "all", "GONE": "all"}, "disabled": false});
        world.scripted_entry(name, json!({}), keys)
    };
    world.settings(json!({"mcpServers": {"a": entry("a"), "b": entry("b"), "c": entry("c")}}));
    let (client, shared) = (world.serve_settled(Era::Legacy), world.read(SETTINGS));
    let changes = json!({"a": {"env": {"CHANGED": "mine", "GONE": null}}, "c": null});
    world.write(LOCAL, json!({"toolkits": changes}).to_string());
    wait_until("the local value", || client.whoami("a")["env"]["CHANGED"] == "mine");
    let env = client.whoami("a")["env"].take();
    assert_eq!([&env["KEPT"], &env["GONE"]], [&json!("all"), &Value::Null]);
    assert_eq!(world.status("c"), Value::Null);

    world.kitbag(&["disable", "b", "--local"]).ok();
    world.wait_for_state("b", "disabled");
    assert_eq!(world.read(".ciri/.gitignore"), "settings.local.json\n");
    assert_contains(world.kitbag(&["enable", "b"]).exits(2).stderr, "--local");
    world.kitbag(&["remove", "b", "--local"]).ok();
    assert_ne!(world.status("b"), Value::Null);
    assert_eq!(world.read(SETTINGS), shared);

    world.write(LOCAL, "{");
    assert_contains(world.kitbag(&["sync"]).exits(2).stderr, "settings.local.json:1");
    assert_eq!(client.whoami("a")["env"]["CHANGED"], "mine");
}

#[test]
fn it_is_kept_out_of_the_lock() {
    let scene = Scene::new(Language::Python);
    let needy = json!({"command": "uvx", "args": ["tool"], "env": {"TOKEN": "${NOT_SET}"}});
    scene.settings(json!({"toolkits": {"a": scene.entry("tool@1.0.0"), "b": needy}}));
    scene.kitbag(&["lock"]).ok();
    let (lock, shared) = (scene.read(LOCK), scene.read(SETTINGS));
    assert_contains(&lock, "[toolkits.b.python]");

    scene.publish_tool("1.1.0", 10 * DAY, "say");
    scene.kitbag(&["disable", "b", "--local"]).ok();
    scene.kitbag(&["add", "mine", "pypi:tool", "--local"]).ok();
    scene.kitbag(&["update", "a", "--local"]).ok();
    assert_eq!(says(&scene), "1.1.0 with 1.0.0");
    scene.kitbag(&["lock"]).ok();
    scene.kitbag(&["sync", "--locked"]).ok();
    assert_eq!((scene.read(LOCK), scene.read(SETTINGS)), (lock, shared));
    scene.kitbag(&["rollback", "a"]).ok();
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    assert_contains(scene.kitbag(&["add", "c", ".", "--local"]).exits(2).stderr, "--local");
}

#[test]
fn a_toolkit_that_only_it_has_is_updated_there_with_no_flag() {
    let scene = Scene::new(Language::Python);
    scene.settings(json!({}));
    scene.write(LOCAL, json!({"toolkits": {"a": scene.entry("tool")}}).to_string());
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    scene.publish_tool("1.1.0", 10 * DAY, "say");
    scene.kitbag(&["update"]).ok();
    assert_eq!(says(&scene), "1.1.0 with 1.0.0");
    assert_contains(scene.read(LOCAL), "1.1.0");
    assert_eq!(scene.read(SETTINGS), "{}\n");
    assert!(!scene.path(LOCK).exists());
}

#[test]
fn doctor_warns_when_git_would_commit_it() {
    let world = World::new();
    world.program("git").args(["init", "-q"]).run().ok();
    world.write(LOCAL, "{}");
    assert_contains(world.kitbag(&["doctor"]).all(), "is one person's");
    world.write(".ciri/.gitignore", "settings.local.json\n");
    assert_lacks(world.kitbag(&["doctor"]).all(), "is one person's");
}

#[test]
fn trust_shows_what_it_would_run() {
    let world = World::new();
    world.write(LOCAL, r#"{"toolkits": {"a": {"command": "surprise"}}}"#);
    assert_contains(world.bare(&["trust"]).run().all(), "runs surprise");
}

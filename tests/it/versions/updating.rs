//! `outdated`, `update`, `rollback` and `prune`, and the waiting period.

use std::fs::File;

use super::*;

for_each_language!(
    updates_and_rollbacks_fail_no_call_and_lose_no_note,
    a_folder_s_dependencies_move_on_and_back,
    the_daily_refresh_waits_too_and_leaves_a_locked_toolkit_alone,
);

fn updates_and_rollbacks_fail_no_call_and_lose_no_note(language: Language) {
    let scene = Scene::new(language);
    scene.add("tool").ok();
    let client = scene.serve_settled(Era::Legacy);
    let say = || client.call_text("a__say", json!({}));
    let note = |note: &str| client.call_text("a__say", json!({"note": note}));
    assert_eq!(scene.kitbag(&["outdated", "--json"]).ok().json(), json!({"toolkits": []}));
    assert_contains(scene.kitbag(&["rollback", "a"]).exits(1).stderr, "no update");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _stop = Stop(&is_done);
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                holds_for(Duration::from_millis(1), "calls are answered", || {
                    say().contains("with")
                });
            }
        });
        note("a");
        let original = scene.files();
        scene.publish_dep("1.1.0", 20 * DAY);
        scene.publish_tool("1.1.0", 10 * DAY, "shout");
        let outdated = json!([{"name": "a", "current": "1.0.0", "latest": "1.1.0"}]);
        assert_eq!(scene.kitbag(&["outdated", "--json"]).ok().json()["toolkits"], outdated);
        assert_contains(scene.kitbag(&["update", "--dry-run"]).ok().stdout, "+ tool shout");
        assert_eq!(scene.files(), original);

        scene.publish_dep("1.2.0", HOUR);
        scene.publish_tool("1.2.0", HOUR, "shout");
        let updated = scene.kitbag(&["update", "--json"]).ok();
        assert_contains(&updated.stderr, "passed over dep 1.2.0, tool 1.2.0");
        assert_eq!(updated.json()["updated"][0]["tools"]["added"], json!(["shout"]));
        assert_eq!((say(), note("b")), ("1.1.0 with 1.1.0".into(), "ab".into()));
        assert_contains(scene.read(SETTINGS), "tool@1.1.0");
        assert_contains(scene.kitbag(&["review"]).ok().stderr, "No tool has changed");
        scene.kitbag(&["rollback", "a"]).ok();
        assert_eq!((say(), note("c")), ("1.0.0 with 1.0.0".into(), "abc".into()));
        assert_eq!(scene.files(), original);

        scene.kitbag(&["update", "a@1.2.0"]).ok();
        assert_eq!(say(), "1.2.0 with 1.1.0");
        let named = scene.files();
        scene.publish("tool", "1.3.0", 5 * DAY, "no such name");
        assert_contains(scene.kitbag(&["update", "a"]).exits(1).stderr, "`a` was not updated");
        scene.kitbag(&["update", "a@9.0.0"]).exits(1);
        assert_eq!(scene.files(), named);
    });
    scene.kitbag(&["prune"]).ok();
    assert_eq!((say(), note("d")), ("1.2.0 with 1.1.0".into(), "abcd".into()));
    scene.kitbag(&["sync", "--locked"]).ok();
}

fn a_folder_s_dependencies_move_on_and_back(language: Language) {
    let scene = Scene::new(language);
    scene.use_folder(&[("dep", "*")]);
    assert_eq!(says(&scene), "own with 1.0.0");
    scene.publish_dep("1.1.0", 20 * DAY);
    assert_contains(scene.kitbag(&["update"]).ok().stdout, "dep: 1.0.0 -> 1.1.0");
    assert_eq!(says(&scene), "own with 1.1.0");

    let updated = scene.files();
    scene.publish_breaking_dep("2.0.0", 10 * DAY);
    scene.kitbag(&["update"]).exits(1);
    assert_eq!((scene.files(), says(&scene)), (updated, "own with 1.1.0".into()));
    scene.kitbag(&["rollback", "a"]).ok();
    assert_eq!(says(&scene), "own with 1.0.0");
}

#[test]
fn an_update_is_tried_under_the_limits_that_are_set() {
    let scene = Scene::new(Language::Node);
    scene.settings(json!({"kitbag": {"limits": {"toolsPerToolkit": 1}}}));
    scene.add("tool").ok();
    scene.publish_tool("1.1.0", 10 * DAY, "shout");

    let updated = scene.kitbag(&["update", "--json"]).ok().json();
    assert_eq!(updated["updated"][0]["to"], "1.1.0");
    assert_eq!(updated["updated"][0]["tools"]["added"], json!([]));
}

fn the_daily_refresh_waits_too_and_leaves_a_locked_toolkit_alone(language: Language) {
    let scene = Scene::new(language);
    scene.use_package("tool");
    let client = scene.serve_settled(Era::Legacy);
    let restart_days_later = || {
        for marker in installs(&scene) {
            File::open(marker).unwrap().set_modified(SystemTime::now() - 2 * DAY).unwrap();
        }
        scene.kitbag(&["sync", "a"]).ok();
    };
    scene.publish_dep("1.1.0", 10 * DAY);
    scene.publish_dep("1.2.0", HOUR);
    restart_days_later();
    wait_until("the refresh", || installs(&scene).len() == 2);
    scene.kitbag(&["sync", "a"]).ok();
    assert_eq!(client.call_text("a__say", json!({})), "1.0.0 with 1.1.0");
    assert_contains(scene.kitbag(&["logs", "a"]).ok().stdout, "passed over dep 1.2.0");

    scene.kitbag(&["lock"]).ok();
    scene.kitbag(&["sync"]).ok();
    let refreshes =
        || scene.kitbag(&["logs", "a"]).ok().stdout.matches("kitbag: installing").count();
    let before = refreshes();
    restart_days_later();
    holds_for(Duration::from_secs(1), "nothing is installed", || refreshes() == before);
}

#[test]
fn prune_frees_only_what_no_harness_has_and_keeps_its_data() {
    let scene = Scene::new(Language::Python);
    scene.add("tool").ok();
    scene.kitbag(&["call", "a__say", "note=kept"]).ok();
    scene.write("mcp.json", json!({"mcpServers": {"b": scene.entry("tool")}}).to_string());
    scene.bare(&["--config", "mcp.json", "sync"]).run().ok();
    let prune = |flags: &[&str]| {
        scene.bare(&["prune", "--json"]).args(flags).current_dir("/").run().ok().json()
    };
    scene.kitbag(&["disable", "a"]).ok();
    assert_eq!(prune(&[])["bytes"], 0);
    let settings = scene.read(SETTINGS);
    scene.write(SETTINGS, "{");
    assert_eq!(prune(&[])["bytes"], 0);

    scene.write(SETTINGS, settings);
    scene.kitbag(&["remove", "a"]).ok();
    let foreseen = prune(&["--dry-run"]);
    assert_eq!(installs(&scene).len(), 2);
    assert_eq!(prune(&[])["deleted"], foreseen["deleted"]);
    assert_eq!(installs(&scene).len(), 1);
    scene.add("tool").ok();
    assert_eq!(scene.kitbag(&["call", "a__say", "note=!"]).ok().stdout.trim(), "kept!");
}

#[test]
fn an_exclusive_toolkit_is_tried_by_its_host_if_it_has_one() {
    let scene = Scene::new(Language::Python);
    let entry = json!({"command": "uvx --from=tool==1.0.0 tool", "exclusive": true});
    scene.settings(json!({"toolkits": {"a": entry}}));
    scene.kitbag(&["lock"]).ok();
    let (client, locked) = (scene.serve_settled(Era::Legacy), scene.files());
    let say = || client.call_text("a__say", json!({}));
    say();
    scene.publish_tool("1.1.0", 20 * DAY, "say");
    scene.publish("tool", "1.2.0", 10 * DAY, "import absent");
    scene.kitbag(&["update"]).exits(1);
    assert_eq!((scene.files(), say()), (locked, "1.0.0 with 1.0.0".into()));
    scene.kitbag(&["update", "a@1.1.0"]).ok();
    assert_eq!(say(), "1.1.0 with 1.0.0");
}

//! What the commands around the lock do for someone who has no trust, secret or network yet.

use super::*;

/// `a` needs a token, and the other entries have values that only one person's variables fill.
fn with_variables(scene: &Scene) {
    let mut a = scene.entry("tool@1.0.0");
    a["env"] = json!({"TOKEN": "${TOKEN}"});
    a["callTimeout"] = json!("${PATIENCE:-30}");
    let local = json!({
        "command": "true", "envFile": "private.env", "startTimeout": "${PATIENCE}",
        "sandbox": {"read": ["${NOTES}"], "network": ["${HOST}"], "optional": true},
    });
    scene.settings(json!({"toolkits": {
        "a": a,
        "remote": {"url": "${ADDRESS}", "type": "http"},
        "local": local,
        "own": {"command": "${PROGRAM}"},
        "off": {"command": "npx", "args": ["dep"], "enabled": false},
    }}));
}

#[test]
fn the_lock_is_checked_in_a_fresh_clone_with_nothing_run() {
    let scene = Scene::new(Language::Node);
    with_variables(&scene);
    assert_contains(scene.kitbag(&["lock", "--check"]).exits(1).stderr, "`a` is not in");
    scene.kitbag(&["lock", "a"]).ok();
    // Limits on a core toolkit need no lock, whether or not this person has that toolkit.
    scene.replace(SETTINGS, "\"off\":", "\"in-core\": {\"excludeTools\": [\"x\"]}, \"off\":");

    let mut teammate = scene.teammate();
    teammate.set_env("PATH", "/nonexistent");
    let check = |args: &[&str]| teammate.bare(&["lock", "--check"]).args(args).run();
    assert_contains(check(&[]).ok().stdout, "up to date");
    assert!(!teammate.home.join(".local/state").exists());
    check(&["absent"]).exits(2);

    teammate.replace(SETTINGS, "tool@1.0.0", "tool@1.1.0");
    let failed = check(&["--json"]).exits(1).json()["failed"].clone();
    assert_eq!(names(failed.as_array().unwrap()), ["a"]);
    assert_contains(&failed, "stale");
    check(&["remote"]).ok();
    teammate.settings(json!({}));
    assert_contains(check(&[]).exits(1).stderr, "no `a` any more");
    teammate.write(LOCK, "");
    assert_contains(check(&[]).exits(1).stderr, "is empty");
}

#[test]
fn newer_releases_are_found_and_shown_with_a_token_unset() {
    let scene = Scene::new(Language::Node);
    let mut a = scene.entry("tool@1.0.0");
    a["env"] = json!({"TOKEN": "${TOKEN}"});
    scene.settings(json!({"toolkits": {"a": a}}));
    scene.write(".ciri/settings.local.json", json!({"toolkits": {"mine": a}}).to_string());
    scene.kitbag(&["lock"]).ok();
    let needs_token = "if (!process.env.TOKEN) process.exit(1);\n";
    let source = format!("{needs_token}{}", scene.server("1.1.0", "say"));
    scene.publish("tool", "1.1.0", 10 * DAY, &source);

    let outdated = scene.kitbag(&["outdated", "--json"]).ok().json();
    assert_eq!(names(outdated["toolkits"].as_array().unwrap()), ["a", "mine"]);
    let before = scene.files();
    let shown = scene.kitbag(&["update", "--dry-run"]).ok();
    assert_contains(&shown.stdout, "a 1.0.0 -> 1.1.0");
    assert_contains(&shown.stderr, "`TOKEN` is not set");
    assert_contains(scene.kitbag(&["update", "a"]).exits(1).stderr, "`TOKEN` is not set");
    assert_eq!(scene.files(), before);
}

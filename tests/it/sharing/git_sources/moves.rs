//! What a source must not lose unnoticed as it changes its version or its name.

use super::*;

#[test]
fn a_version_that_is_less_limited_is_taken_only_after_a_yes() {
    let world = World::new();
    let limits = json!({
        "sandbox": {"network": false, "write": ["data"], "optional": true},
        "tools": {"fail": {"policy": "deny"}, "echo": {"policy": "ask"}},
        "excludeTools": ["crash"],
    });
    let upstream = Upstream::at(&world, world.root.join("a"));
    world.write(upstream.folder.join("data/.keep"), "");
    // A sandboxed server could not write a journal.
    let publish_limited = |tag: &str| {
        world.scripted_at(&upstream.folder, json!({"journal": ""}), limits.clone());
        upstream.tag(tag);
    };
    publish_limited("v1.0.0");
    world.kitbag(&["add", &upstream.source("v1.0.0")]).ok();
    publish_limited("v1.1.0");
    assert_contains(world.kitbag(&["update"]).ok().stdout, "its tools are the same");

    let started = world.root.join("started");
    let script = json!({"label": "loose", "before": format!("open({started:?}, 'w')")});
    world.scripted_at(&upstream.folder, script, json!({}));
    upstream.tag("v2.0.0");
    let files = [world.read(SETTINGS), world.read(LOCK)];
    let dry_run = world.kitbag(&["update", "--dry-run"]).ok();
    let refused = world.kitbag(&["update"]).exits(1);
    assert_contains(&refused.stderr, "--yes");
    for shown in [dry_run.stdout, refused.stdout] {
        for finding in ["no longer has a sandbox", "`fail` is now served", "`echo` no longer asks"]
        {
            assert_contains(&shown, finding);
        }
        assert_lacks(&shown, "the same");
    }
    assert!(!started.exists());
    assert_eq!([world.read(SETTINGS), world.read(LOCK)], files);

    let report = world.kitbag(&["update", "--yes", "--json"]).ok().json();
    assert_eq!(report["updated"][0]["tools"]["added"], json!(["crash", "fail"]));
    assert_contains(&report["updated"][0]["loosened"], "`crash` is now served");

    // Going back to the limits needs no yes, but going back from them does.
    world.kitbag(&["update", "a@v1.1.0"]).ok();
    assert_contains(world.kitbag(&["rollback", "a"]).exits(1).stdout, "no longer has a sandbox");
    world.kitbag(&["rollback", "a", "--yes"]).ok();
    assert_eq!(whoami(&world)["label"], "loose");
}

/// Tags a version whose server writes the file `name` beside itself while `wanted` exists.
fn publish_writer(upstream: &Upstream, tag: &str, name: &str) {
    let wanted = upstream.world.root.join("wanted");
    let before = format!("os.path.exists({wanted:?}) and open({name:?}, 'w').write('kept')");
    upstream.world.scripted_at(&upstream.folder, json!({"before": before}), json!({}));
    upstream.tag(tag);
}

fn live_copies(world: &World, name: &str) -> Vec<PathBuf> {
    let mut files = files_under(&world.home.join(".local/state/kitbag/toolkits"));
    files.retain(|file| file.ends_with(name) && file.iter().any(|part| part == "installs"));
    files
}

#[test]
fn rollback_brings_back_the_code_that_the_old_version_wrote() {
    let world = World::new();
    let upstream = Upstream::at(&world, world.root.join("a"));
    publish_writer(&upstream, "v1.0.0", "snippet.py");
    let wanted = world.write(world.root.join("wanted"), "");
    world.kitbag(&["add", &upstream.source("v1.0.0")]).ok();
    whoami(&world);
    fs::remove_file(wanted).unwrap();
    upstream.publish("v1.1.0", "two", json!({}));
    world.kitbag(&["update"]).ok();
    assert_eq!(whoami(&world)["label"], "two");
    assert_eq!(live_copies(&world, "snippet.py"), [] as [PathBuf; 0]);

    assert_contains(world.kitbag(&["rollback", "a"]).ok().stderr, "set-aside");
    whoami(&world);
    let [file] = &live_copies(&world, "snippet.py")[..] else { panic!("no one copy is live") };
    assert_eq!(world.read(file), "kept");
}

#[test]
fn a_name_that_has_data_left_over_is_not_given_to_another_toolkit() {
    let world = World::new();
    let upstream = Upstream::at(&world, world.root.join("a"));
    publish_writer(&upstream, "v1.0.0", "notes.txt");
    world.write(world.root.join("wanted"), "");
    for name in ["a", "b"] {
        world.kitbag(&["add", name, &upstream.source("v1.0.0")]).ok();
        world.kitbag(&["call", &format!("{name}__whoami")]).ok();
    }
    let removed = world.kitbag(&["remove", "a", "--yes", "--json"]).ok().json();
    let refusal = world.kitbag(&["rename", "b", "a"]).exits(2).stderr;
    assert_contains(&refusal, removed["data"].as_str().unwrap());
    assert_contains(&refusal, "`kitbag remove a --data`");

    world.kitbag(&["remove", "a", "--data", "--yes"]).ok();
    world.kitbag(&["rename", "b", "a"]).ok();
    assert_eq!(live_copies(&world, "notes.txt").len(), 1);
}

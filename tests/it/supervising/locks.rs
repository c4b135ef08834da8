//! Package managers' locks and other tools' manifests, as part of a folder's source.

use super::*;

/// A toolkit whose build counts its runs in `builds`, runs `then`, and makes `built` of its lock.
fn with_build(then: &str) -> World {
    let build = format!("echo >> builds; {then}; cp Cargo.lock built");
    let script = json!({"before": "server.label = open('built').read().strip()"});
    World::with_a(script, json!({"build": ["sh", "-c", build]}))
}

fn builds(world: &World) -> usize {
    world.read(world.toolkit("a").join("builds")).lines().count()
}

fn reloaded(world: &World) -> Value {
    world.kitbag(&["sync", "--json"]).ok().json()["reloaded"].take()
}

#[test]
fn a_changed_lock_is_built_and_one_that_the_build_has_made_is_no_edit() {
    let world = with_build("test -e Cargo.lock || echo first > Cargo.lock");
    let write = |name: &str, text: &str| world.write(world.toolkit("a").join(name), text);
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.whoami("a")["label"], "first");
    assert_lacks(world.status("a"), "newer");
    write("server.json", r#"{"packages": ["left-pad"]}"#);
    write("manifest.json", r#"{"server": "db1", "entry_point": 7}"#);
    assert_eq!(reloaded(&world), json!([]));
    world.kitbag(&["sync", "a"]).ok();
    assert_eq!(builds(&world), 1);

    write("Cargo.lock", "updated");
    assert_contains(world.status("a"), "newer");
    world.kitbag(&["sync", "a"]).ok();
    assert_eq!(client.whoami("a")["label"], "updated");

    for (name, text) in [
        ("go.sum", ""),
        ("go.work", ""),
        ("bun.lockb", ""),
        ("server.json", r#"{"packages": [{"registryType": "oci"}]}"#),
        ("manifest.json", r#"{"server": {"entry_point": "server.py"}}"#),
    ] {
        let before = builds(&world);
        write(name, text);
        world.kitbag(&["sync"]).ok();
        assert_eq!(builds(&world), before + 1, "{name}");
    }
}

#[test]
fn a_lock_that_is_updated_during_a_build_is_built_too() {
    let world = with_build("cp Cargo.lock read; until test -e go-on; do sleep 0.05; done");
    world.replace(world.toolkit("a").join("toolkit.json"), "Cargo.lock built", "read built");
    let lock = world.write(world.toolkit("a").join("Cargo.lock"), "old");
    let client = world.serve(Era::Legacy);
    let read = world.toolkit("a").join("read");
    wait_until("the build to read", || std::fs::read(&read).is_ok_and(|it| it == b"old"));
    world.write(lock, "new");
    world.write(world.toolkit("a").join("go-on"), "");
    assert_eq!(client.whoami("a")["label"], "new");
}

#[test]
fn a_watched_build_that_always_rewrites_its_lock_comes_to_rest() {
    let world = with_build("wc -l builds > Cargo.lock");
    let client = world.serve_with(&["--watch"], Era::Legacy);
    client.wait_for_tool("a__whoami");
    world.kitbag(&["sync"]).ok();
    let settled = (builds(&world), world.starts("a").len());
    holds_for(QUIET, "it rests", || (builds(&world), world.starts("a").len()) == settled);
    assert_eq!(reloaded(&world), json!([]));
}

//! Adding a git source, and moving it by its tags or its branch.

use super::*;

const NOTE_TOOL: &str = r#"@mcp.tool
def note(text: str) -> str:
    """Keep a note."""
    with open(os.path.join(os.path.dirname(__file__), "data", "notes"), "a+") as file:
        file.write(text)
        file.seek(0)
        return file.read()


if __name__"#;

#[test]
fn a_new_toolkit_is_tagged_added_cloned_updated_and_rolled_back() {
    let author = World::new();
    author.kitbag(&["new", "notes", "--python"]).ok();
    let upstream = Upstream::at(&author, author.toolkit("notes"));
    let server = upstream.folder.join("server.py");
    author.replace(&server, "if __name__", NOTE_TOOL);
    author.replace(upstream.folder.join("toolkit.json"), r#""write": []"#, r#""write": ["data"]"#);
    author.write(upstream.folder.join("data/.keep"), "");
    upstream.tag("v1.0.0");

    let owner = World::new();
    let added = owner.kitbag(&["add", &upstream.source("v1.0.0"), "--no-check"]).ok();
    assert_contains(added.stdout, "Added `notes` v1.0.0 to");
    assert!(!owner.toolkit("notes").exists());
    assert_contains(owner.read(SETTINGS), &upstream.source("v1.0.0"));
    assert_contains(owner.read(LOCK), &upstream.git("rev-parse HEAD"));

    let world = teammate_of(&owner);
    world.bare(&["lock", "--check"]).run().ok();
    assert!(!has_fetched(&world));
    assert_eq!(
        world.kitbag(&["sync", "--locked", "--json"]).ok().json()["added"],
        json!(["notes"])
    );

    let client = world.serve_settled(Era::Legacy);
    let greet = || client.call_text("notes__greet", json!({"name": "Ada"}));
    let note = |text: &str| client.call_text("notes__note", json!({"text": text}));
    note("a");
    author.replace(&server, "Hello", "Welcome");
    author.replace(&server, "name: str", "name: str, loudly: bool = False");
    upstream.tag("v1.1.0");
    let outdated = json!([{"name": "notes", "current": "v1.0.0", "latest": "v1.1.0"}]);
    assert_eq!(world.kitbag(&["outdated", "--json"]).ok().json()["toolkits"], outdated);

    std::thread::scope(|threads| {
        let changes = threads.spawn(|| {
            let shown = world.kitbag(&["update", "notes@v1.1.0"]).ok().stdout;
            assert_contains(&shown, "notes v1.0.0 -> v1.1.0");
            assert_contains(&shown, "+ argument loudly: boolean");
            assert_eq!([greet(), note("b")], ["Welcome, Ada!", "ab"]);
            assert_contains(world.read(SETTINGS), "#v1.1.0");
            world.kitbag(&["lock", "--check"]).ok();
            world.kitbag(&["rollback", "notes"]).ok();
        });
        while !changes.is_finished() {
            holds_for(std::time::Duration::from_millis(50), "calls are answered", || {
                greet().ends_with("Ada!")
            });
        }
    });
    assert_eq!([greet(), note("c")], ["Hello, Ada!", "abc"]);
    assert_eq!(git(&world, &world.project, "status --porcelain"), "");
}

#[test]
fn a_host_fetches_by_itself_and_only_newer_tags_of_the_series_count() {
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({}));
    world.settings(json!({"toolkits": {"a": {"source": upstream.source("v1.0.0")}}}));
    let client = world.serve(Era::Legacy);
    client.wait_for_tool("a__whoami");
    assert_eq!(client.whoami("a")["label"], "one");
    assert_contains(world.kitbag(&["lock", "--check"]).exits(1).stderr, "is not in");
    world.kitbag(&["lock"]).ok();

    for tag in ["v1.9.0", "v1.10.0", "v2.0.0-rc.1", "other-v3.0.0", "20270101", "v0.9.0"] {
        upstream.publish(tag, tag, json!({}));
    }
    world.kitbag(&["update", "--dry-run"]).ok();
    assert_eq!(client.whoami("a")["label"], "one");
    world.kitbag(&["update"]).ok();
    assert_eq!(client.whoami("a")["label"], "v1.10.0");
    assert_contains(world.kitbag(&["update"]).ok().stdout, "up to date");

    // A version that does not start changes no file.
    let files = [world.read(SETTINGS), world.read(LOCK)];
    upstream.publish("v1.11.0", "broken", json!({"args": ["absent.py"]}));
    world.kitbag(&["update", "a"]).exits(1);
    assert_eq!([world.read(SETTINGS), world.read(LOCK)], files);

    world.kitbag(&["update", "a@1.9.0", "--local"]).ok();
    assert_eq!(client.whoami("a")["label"], "v1.9.0");
    assert_eq!([world.read(SETTINGS), world.read(LOCK)], files);
    world.kitbag(&["rollback", "a"]).ok();
    assert_eq!(client.whoami("a")["label"], "v1.10.0");
}

#[test]
fn a_branch_stays_at_its_commit_until_an_update() {
    for place in [&[][..], &["--local"]] {
        let world = World::new();
        let upstream = Upstream::scripted(&world, json!({}));
        world.kitbag(&[&["add", &upstream.source("")], place].concat()).ok();
        let first = upstream.git("rev-parse --short=12 HEAD");
        upstream.publish("v1.1.0", "two", json!({}));
        let second = upstream.git("rev-parse --short=12 HEAD");

        assert_eq!(whoami(&world)["label"], "one");
        if place.is_empty() {
            assert_contains(world.read(SETTINGS), "#main");
            assert_eq!(whoami(&teammate_of(&world))["label"], "one");
        }
        let outdated = json!([{"name": "a", "current": first, "latest": second}]);
        assert_eq!(world.kitbag(&["outdated", "--json"]).ok().json()["toolkits"], outdated);
        world.kitbag(&["update"]).ok();
        assert_eq!(whoami(&world)["label"], "two");
        world.kitbag(&["prune"]).ok();
        let checkouts = world.home.join(".local/state/kitbag/sources/v1/checkouts");
        assert_eq!(fs::read_dir(checkouts).unwrap().count(), 1);
        world.kitbag(&["rollback", "a"]).ok();
        assert_eq!(whoami(&world)["label"], "one");
    }
}

#[test]
fn a_clone_under_toolkits_still_runs_and_a_lock_with_no_source_stays_in_version_1() {
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({}));
    let clone = format!("clone {} .ciri/toolkits/a", upstream.folder.display());
    git(&world, &world.project, &clone);
    assert_eq!(whoami(&world)["label"], "one");

    world.write(LOCK, "version = 1\n");
    world.kitbag(&["add", "b", &upstream.source("v1.0.0")]).ok();
    assert_contains(world.read(LOCK), "version = 2\n");
    world.kitbag(&["remove", "b"]).ok();
    assert!(world.read(LOCK).ends_with("version = 1\n"));
}

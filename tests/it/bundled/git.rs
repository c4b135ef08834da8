use std::fs;
use std::os::unix::fs::symlink;

use super::serve;
use crate::support::*;

fn commit(world: &World, author: &str, subject: &str, file: &str, content: &str) {
    world.write(file, content);
    let git = |args: &[&str]| world.program("git").args(args).run().ok();
    git(&["init"]);
    git(&["add", "--", file]);
    git(&[
        "-c",
        &format!("user.name={author}"),
        "-c",
        "user.email=a@example.com",
        "commit",
        "-m",
        subject,
    ]);
}

#[test]
fn history_is_read_and_no_argument_becomes_an_option() {
    let world = World::new();
    commit(&world, "First", "Start the list", "list.txt", "tent\nrope\n");
    commit(&world, "Second", "Swap the rope", "list.txt", "tent\ncord\n");
    commit(&world, "Second", "Add a big file", "--big", &"a long line of text\n".repeat(10_000));
    world.write("list.txt", "tent\ncord\nmap\n");
    world.write(world.home.join(".gitconfig"), "[color]\nui = always\n");
    // Linked, so that it is built once for the tests and the example.
    fs::create_dir(world.path(".ciri/toolkits")).unwrap();
    symlink(repository().join("toolkits/git"), world.toolkit("git")).unwrap();
    let client = serve(&world, &["git__blame", "git__diff", "git__log"]);
    let subjects = |arguments| {
        let log = client.call_text("git__log", arguments);
        log.lines().map(|line| line.rsplit(": ").next().unwrap().to_owned()).collect::<Vec<_>>()
    };

    assert_eq!(subjects(json!({"limit": 2})), ["Add a big file", "Swap the rope"]);
    assert_eq!(subjects(json!({"path": "list.txt", "after": "HEAD~2"})), ["Swap the rope"]);
    assert_eq!(subjects(json!({"search": "START"})), ["Start the list"]);
    assert_contains(client.call_text("git__diff", json!({})), "\n+map\n");
    let swap = json!({"from": "HEAD~2", "to": "HEAD~1"});
    assert_contains(client.call_text("git__diff", swap), "\n-rope\n+cord\n");
    assert_contains(
        client.call_text("git__diff", json!({"from": "HEAD~1"})),
        "[cut at 100000 bytes",
    );
    let blame = client.call_text("git__blame", json!({"path": "list.txt", "start": 2, "lines": 1}));
    assert!(blame.contains("(Second ") && blame.ends_with(" 2) cord\n"), "{blame}");

    assert_eq!(subjects(json!({"path": "--big"})), ["Add a big file"]);
    assert_eq!(subjects(json!({"search": "--all"})), ["no commits"]);
    for (tool, arguments) in [
        ("git__log", json!({"revision": "--all"})),
        ("git__log", json!({"after": "--all"})),
        ("git__diff", json!({"from": "--output=written"})),
        ("git__diff", json!({"to": "--stat"})),
        ("git__blame", json!({"path": "list.txt", "revision": "--porcelain"})),
    ] {
        assert_contains(client.call_failure(tool, arguments), "does not name one commit");
    }
    let outside = world.write(world.root.join("outside.txt"), "private");
    assert_contains(
        client.call_failure("git__blame", json!({"path": outside})),
        "outside repository",
    );
}

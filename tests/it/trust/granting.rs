//! A project that was merely found runs nothing until its user says so.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn kitbag(world: &World, args: &[&str]) -> Output {
    world.bare(args).run()
}

fn states(world: &World) -> Vec<Value> {
    let status = kitbag(world, &["status", "--json"]).json();
    status["toolkits"].as_array().unwrap().iter().map(|row| row["state"].clone()).collect()
}

/// Each way in which a project can run code leaves a file in `marks/`.
fn cloned_project() -> World {
    let world = World::new();
    let marks = world.root.join("marks");
    fs::create_dir(&marks).unwrap();
    let mark = |name| format!("touch {}/{name}", marks.display());
    let package = json!({"scripts": {"postinstall": mark("postinstall")}});
    world.write(world.toolkit("hooked").join("package.json"), package.to_string());
    world.write(world.toolkit("hooked").join("index.js"), "");
    world.scripted_with("built", json!({}), json!({"build": ["sh", "-c", mark("build")]}));
    world.settings(json!({
        "toolkits": {"listed": {"command": "sh", "args": ["-c", mark("command")], "start": "eager"}},
        "kitbag": {"audit": {"file": marks.join("audit")}},
    }));
    world
}

fn marks(world: &World) -> usize {
    fs::read_dir(world.root.join("marks")).unwrap().count()
}

#[test]
fn a_cloned_project_runs_nothing_until_it_is_trusted() {
    let world = cloned_project();
    let client = Client::spawn(&mut world.bare(&["serve"]), Era::Legacy);
    assert!(client.tool_names().iter().all(|tool| tool.starts_with("kitbag__")));
    client.call("kitbag__sync", json!({}));
    assert_contains(client.call("kitbag__status", json!({})), "kitbag trust");
    assert_contains(client.error("tools/call", json!({"name": "built__echo"})), "kitbag trust");
    client.close();
    for command in ["status", "tools", "sync", "sync built", "doctor", "call built__echo", "trust"]
    {
        let said = kitbag(&world, &command.split(' ').collect::<Vec<_>>()).all();
        assert!(said.contains("trust"), "{command}: {said}");
    }
    assert_eq!(states(&world), ["untrusted"; 3]);
    assert_eq!((marks(&world), world.starts("built").len()), (0, 0));

    kitbag(&world, &["trust", "--yes"]).ok();
    kitbag(&world, &["sync"]);
    for mark in ["postinstall", "build", "command"] {
        assert!(world.root.join("marks").join(mark).exists(), "{mark}");
    }
}

#[test]
fn trust_shows_what_would_run_as_plain_text() {
    let world = cloned_project();
    world.settings(json!({"toolkits": {"sly\u{1b}[2J": {
        "command": "npx", "args": ["--token", "inline-Secret", "\r\u{1b}[K"],
        "url": "https://example.com/?key=${AWS_SECRET}", "env": {"NODE_OPTIONS": "-r ./x"},
    }}}));
    let refused = kitbag(&world, &["trust"]).exits(1).all();
    for part in ["postinstall script: touch", "builds with sh -c", "npx --token ***", "AWS_SECRET"]
    {
        assert_contains(&refused, part);
    }
    assert_contains(&refused, "NODE_OPTIONS");
    assert_contains(&refused, "later changes");
    assert_contains(&refused, "--yes");
    assert!(!refused.contains(['\u{1b}', '\r']) && !refused.contains("inline-Secret"), "{refused}");
    assert_eq!(states(&world), ["untrusted"; 3]);
}

#[test]
fn trust_and_its_revocation_reach_a_running_host() {
    let world = World::new();
    world.scripted("a", json!({}));
    let client = Client::spawn(&mut world.bare(&["serve"]), Era::Legacy);
    assert!(!client.has_tool("a__echo"));

    world.bare(&["trust"]).run_with_input("y\n").ok();
    client.wait_for_tool("a__echo");
    assert_eq!(client.call_text("a__echo", json!({"text": "hi"})), "hi");

    kitbag(&world, &["trust", "--revoke"]).ok();
    wait_until("the tool to go", || !client.has_tool("a__echo"));
    assert_eq!(states(&world), ["untrusted"]);
}

#[test]
fn trust_is_recorded_privately_outside_the_project() {
    let world = World::new();
    let below = world.write("src/deep/file", "").parent().unwrap().to_owned();
    let granted = world.bare(&["trust", "--yes", "--json"]).current_dir(below).run().ok().json();
    assert_eq!(granted, json!({"project": world.project, "trusted": true, "toolkits": []}));
    let listed = || kitbag(&world, &["trust", "--list", "--json"]).ok().json();
    assert_eq!(listed(), json!({"projects": [world.project]}));

    assert_eq!(fs::read_dir(world.path(".ciri")).unwrap().count(), 0);
    let records = world.home.join(".local/state/kitbag/trust");
    let record = fs::read_dir(&records).unwrap().next().unwrap().unwrap().path();
    let modes = [records, record].map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);

    fs::remove_dir(world.path(".ciri")).unwrap();
    assert_contains(kitbag(&world, &["trust", "--yes"]).exits(2).stderr, "no project");
    kitbag(&world, &["trust", "--revoke", "."]).ok();
    assert_eq!(listed(), json!({"projects": []}));
}

#[test]
fn naming_a_project_trusts_it_for_that_run_alone() {
    let world = World::new();
    world.scripted("a", json!({}));
    world.kitbag(&["call", "a__echo", "text=hi"]).ok();
    assert_eq!(states(&world), ["untrusted"]);
}

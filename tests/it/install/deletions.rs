//! Rebuilding and reinstalling a Node folder delete nothing that kitbag did not write.

use std::fs;
use std::os::unix::fs::symlink;

use super::tiny_server;
use crate::support::*;

/// Writes toolkit `a`, which has a build and depends on the version `dep` of a package.
fn write_package(world: &World, dep: &str) {
    let package = json!({
        "workspaces": ["members/*"],
        "main": "index.js",
        "scripts": {"build": "node --version"},
        "dependencies": {"dep": world.tarball(dep)},
    });
    world.add("package.json", &package.to_string());
}

/// Edits the source and calls the server, so that the folder is built again.
fn rebuild(world: &World, answer: &str) {
    world.add("index.js", &tiny_server(&format!("'{answer}'")));
    assert_eq!(world.answer_of("a__say"), answer);
}

#[test]
fn a_rebuild_keeps_the_data_in_a_node_modules_that_is_a_link() {
    let world = World::new();
    write_package(&world, "1.0.0");
    rebuild(&world, "one");
    let modules = world.toolkit("a").join("node_modules");
    let elsewhere = world.root.join("unsynced");
    fs::rename(&modules, &elsewhere).unwrap();
    symlink(&elsewhere, &modules).unwrap();
    world.add("node_modules/dep/memory.jsonl", "kept");

    rebuild(&world, "two");
    assert_eq!(world.read(modules.join("dep/memory.jsonl")), "kept");
}

#[test]
fn a_node_modules_of_the_user_s_own_outlasts_a_rebuild_and_a_reinstall() {
    let world = World::new();
    write_package(&world, "1.0.0");
    let own = "fixtures/node_modules/by-hand/index.js";
    world.add(own, "kept");
    rebuild(&world, "one");
    rebuild(&world, "two");
    write_package(&world, "2.0.0");
    rebuild(&world, "three");
    assert_eq!(world.read(world.toolkit("a").join(own)), "kept");
}

#[test]
fn data_in_a_workspace_member_s_node_modules_is_carried_over_or_set_aside() {
    let world = World::new();
    let member = json!({"name": "m", "dependencies": {"dep": world.tarball("3.0.0")}});
    world.add("members/m/package.json", &member.to_string());
    write_package(&world, "1.0.0");
    rebuild(&world, "one");
    let dep = world.toolkit("a").join("members/m/node_modules/dep");
    assert!(dep.is_dir());
    world.write(dep.join("memory.jsonl"), "kept");

    write_package(&world, "2.0.0");
    rebuild(&world, "two");
    assert_eq!(world.read(dep.join("memory.jsonl")), "kept");

    world.add("members/m/package.json", r#"{"name": "m"}"#);
    rebuild(&world, "three");
    assert!(!dep.exists());
    let set_aside = files_under(&world.stores()[0].join("set-aside"));
    assert_eq!(world.read(&set_aside[0]), "kept");
}

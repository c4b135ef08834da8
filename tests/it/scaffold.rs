//! `kitbag new`.

use crate::support::*;

fn answers_and_passes_its_test(language: &str) {
    let world = World::new();
    let client = world.serve(Era::Modern);
    assert!(!client.has_tool("My_kit__greet"));

    let made = world.kitbag(&["new", "My_kit", language, "--json"]).ok().json();
    assert_eq!(made["path"], json!(world.toolkit("My_kit")));
    client.wait_for_tool("My_kit__greet");
    let greet = || client.call_text("My_kit__greet", json!({"name": "Ada"}));
    assert_eq!(greet(), "Hello, Ada!");

    let folder = world.toolkit("My_kit");
    world.write(
        folder.join(".env"),
        world.read(folder.join(".env.example")).replace("=Hello", "=Hi"),
    );
    wait_until("the new greeting", || greet() == "Hi, Ada!");
    assert_contains(world.read(folder.join(".gitignore")), ".env\n");

    let test = made["test"].as_str().unwrap();
    let tested = world.program("sh").args(["-c", test]).current_dir(folder).run().ok().stdout;
    assert!(tested.contains("1 passed") || tested.contains("pass 1"), "{tested}");
}

#[test]
fn a_new_python_toolkit_works() {
    answers_and_passes_its_test("--python");
}

#[test]
fn a_new_node_toolkit_works() {
    answers_and_passes_its_test("--node");
}

#[test]
fn a_new_typescript_toolkit_works() {
    answers_and_passes_its_test("--typescript");
}

#[test]
fn it_goes_to_the_project_if_there_is_one_and_else_to_core() {
    let world = World::without_harness();
    let new = |args: &[&str]| world.bare(&["new", "--node"]).args(args).run();
    new(&["first"]).ok();
    world.settings(json!({}));
    assert_contains(new(&["second"]).ok().stderr, "kitbag trust");
    new(&["third", "--global"]).ok();

    let in_core = |name| world.core.join("toolkits").join(name).exists();
    assert!(in_core("first") && world.toolkit("second").exists() && in_core("third"));
    assert_contains(new(&["first"]).exits(2).stderr, "already");
    assert_contains(new(&["../x"]).exits(2).stderr, "cannot be called");
    assert_contains(new(&["x", "--config", ".ciri/settings.json"]).exits(2).stderr, "--config");
}

#[test]
fn a_harness_that_it_makes_is_trusted() {
    let world = World::without_harness();
    world.kitbag(&["new", "a", "--node"]).ok();
    let trusted = world.bare(&["trust", "--list"]).run().ok().stdout;
    assert_eq!(trusted.trim(), world.project.to_str().unwrap());
}

//! `kitbag setup`, in a fresh clone.

use super::team::{fresh_clone, git, variables_of};
use crate::support::*;

/// A fresh clone of a project whose toolkits `a` and `b` need three values.
fn project(prepare: impl FnOnce(&World)) -> World {
    let author = World::new();
    author.scripted("a", json!({}));
    author.write(author.toolkit("a").join(".env.example"), "# From the dashboard.\nA_KEY=\n");
    author.scripted("b", json!({}));
    let keys = json!({"env": {"TOKEN": "${B_TOKEN}", "SITE": "${SITE}", "MODE": "${MODE:-fast}"}});
    let off = json!({"command": "true", "args": ["${UNWANTED}"], "enabled": false});
    author.settings(json!({"toolkits": {"b": keys, "off": off}}));
    author.write(".ciri/.env.example", "# Ask Ada.\nB_TOKEN=\n");
    author.write(".ciri/.gitignore", ".env\nsettings.local.json\n");
    prepare(&author);
    let mut mate = fresh_clone(&author);
    // No agent of this machine's may be found.
    let bin = mate.root.join("bin");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), bin.join("git")).unwrap();
    mate.set_env("PATH", bin);
    mate
}

#[test]
fn with_no_terminal_it_asks_nothing_and_lists_what_is_missing() {
    let world = project(|_| {});
    let setup = |flags: &[&str]| world.bare(&["setup", "--json"]).args(flags).run_with_input("y\n");
    let missing = json!([
        {"name": "A_KEY", "toolkits": ["a"], "description": "From the dashboard."},
        {"name": "B_TOKEN", "toolkits": ["b"], "description": "Ask Ada."},
        {"name": "SITE", "toolkits": ["b"], "description": null},
    ]);
    let untrusted = setup(&[]).exits(1).json();
    assert_eq!((&untrusted["missing"], &untrusted["trusted"]), (&missing, &json!(false)));
    assert!(world.received("a", "tools/list").is_empty());

    let trusted = setup(&["--yes"]).exits(1).json();
    assert_eq!((&trusted["missing"], &trusted["trusted"]), (&missing, &json!(true)));
    for name in ["A_KEY", "B_TOKEN"] {
        world.bare(&["secret", "set", name]).run_with_input("value").ok();
    }
    let ready = world.bare(&["setup", "--json"]).env("SITE", "here").run().ok().json();
    assert_eq!(ready, json!({"missing": [], "trusted": true, "logins": [], "failed": []}));
}

#[test]
fn at_a_terminal_it_asks_for_all_that_is_lacking_and_only_once() {
    let world = project(|_| {});
    let own = world.scripted_entry("own", json!({}), json!({}));
    world.write(world.home.join(".claude.json"), json!({"mcpServers": {"own": own}}).to_string());
    let setup = || Terminal::run(world.bare(&["setup"]));

    setup().answer("Trust this project? [y/N]", "").finish().exits(1);
    let mut interrupted = setup();
    interrupted.answer("Trust this project?", "y").answer("A_KEY: ", "s3cret-a");
    assert_eq!(interrupted.expect("B_TOKEN: ").press(Terminal::CTRL_C).finish().code, None);
    assert!(!world.path(".ciri/.env").exists());

    let mut terminal = setup();
    terminal.expect("From the dashboard.").answer("A_KEY: ", "s3cret-a");
    terminal.expect("Ask Ada.").answer("B_TOKEN: ", "s3cret-b").answer("SITE: ", "");
    terminal.answer("Import own from Claude Code", "").answer("Connect Claude Code?", "n");
    let screen = terminal.finish().exits(1).stdout;
    assert_contains(&screen, "SITE is missing, for b");
    assert_lacks(&screen, "s3cret");

    let mut terminal = setup();
    terminal.answer("SITE: ", "here").answer("Import own from Claude Code", "y");
    assert_contains(terminal.answer("Connect Claude Code?", "").finish().ok().stdout, "is set up");
    assert_eq!(variables_of(&world, "a")["A_KEY"], "s3cret-a");
    assert_eq!(variables_of(&world, "b")["TOKEN"], "s3cret-b");
    assert_contains(world.read(".ciri/settings.local.json"), "own");
    assert_eq!(git(&world, "status --porcelain").stdout, "");
    assert_contains(setup().finish().ok().stdout, "Claude Code starts kitbag already");
}

#[test]
fn a_committed_entry_is_not_connected_twice() {
    let world = project(|author| {
        author.settings(json!({"toolkits": {"a": {"enabled": false}}}));
        let entry = json!({"command": "kitbag", "args": ["serve"]});
        author.write(".mcp.json", json!({"mcpServers": {"kitbag": entry}}).to_string());
    });
    let settings = world.write(world.home.join(".claude.json"), "{}");
    let output = world.bare(&["setup", "--yes"]).run().ok();
    assert_contains(&output.stderr, "Claude Code starts kitbag already");
    assert_contains(&output.stderr, "`kitbag`, which is not on your PATH");
    assert_eq!(world.read(settings), "{}");
    assert_eq!(git(&world, "status --porcelain").stdout, "");
}

#[test]
fn a_git_source_is_fetched_and_then_asked_for_what_its_example_names() {
    let origin = World::without_harness();
    origin.scripted_at(&origin.project, json!({}), json!({}));
    origin.write(".env.example", "# From the site.\nAPI_KEY=\n");
    for args in ["init", "add --all", "commit --message First", "tag v1.0.0"] {
        git(&origin, args);
    }
    let world = project(|author| {
        let entries = json!({
            "a": {"enabled": false},
            "fetched": {"source": "git+file://${REPOSITORY}#v1.0.0"},
        });
        author.settings(json!({"toolkits": entries}));
        author.write(".ciri/.env.example", "");
    });
    let mut terminal = Terminal::run(world.bare(&["setup"]));
    terminal.answer("Trust this project?", "y");
    terminal.answer("REPOSITORY: ", origin.project.to_str().unwrap());
    terminal.expect("From the site.").answer("API_KEY: ", "s3cret").finish().ok();
    assert_eq!(variables_of(&world, "fetched")["API_KEY"], "s3cret");
}

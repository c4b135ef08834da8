//! `kitbag secret`, `.env.example`, and the error for unset variables.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::team::{git, set_secret, variables_of};
use crate::support::*;

const DOTENV: &str = ".ciri/.env";

fn listed(world: &World, name: &str) -> Value {
    let list = world.kitbag(&["secret", "list", "--json"]).ok().json();
    list["secrets"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

#[test]
fn every_unset_variable_of_an_entry_is_named_at_once() {
    let world = World::new();
    world.settings(json!({"toolkits": {
        "local": {
            "command": "${PROGRAM}", "args": ["${ONE}-${TWO:-${THREE}}", "${OWN}", "${FINE:-x}"],
            "env": {"OWN": "${FOUR}"}, "description": "${PROSE}",
        },
        "remote": {"url": "${ADDRESS}", "headers": {"Authorization": "${USER_NAME}:${PASSWORD}"}},
    }}));
    let error = |name| world.status(name)["error"].as_str().unwrap().to_owned();
    assert_contains(error("local"), "`FOUR`, `ONE`, `PROGRAM` and `THREE` are not set");
    assert_contains(error("remote"), "`ADDRESS`, `PASSWORD` and `USER_NAME` are not set");
    assert_contains(error("remote"), "settings.json:");
    assert_contains(error("remote"), "kitbag setup");
}

#[test]
fn any_value_reaches_a_running_toolkit_and_is_never_shown() {
    let world = World::with_a(json!({}), json!({"env": {"VALUE": "${A_SECRET}"}}));
    git(&world, "init");
    assert_eq!(listed(&world, "A_SECRET")["missing"], true);
    let _client = world.serve_settled(Era::Legacy);

    set_secret(&world, "A_SECRET", "\u{feff}saved by Notepad\r\n").ok();
    wait_until("the value", || variables_of(&world, "a")["VALUE"] == "saved by Notepad");

    let pem = "-----BEGIN KEY-----\r\nabc=\n\n-----END KEY-----\n";
    for value in [" it's \"${HOME}\" # `x` \\n\\\t“é” ", pem, "#plain-s3cret"] {
        assert_lacks(set_secret(&world, "A_SECRET", &format!("{value}\n")).ok().all(), value);
        wait_until("the new value", || variables_of(&world, "a")["VALUE"] == value);
    }
    assert_eq!(world.read(DOTENV), "A_SECRET=\"#plain-s3cret\"\n");
    assert_eq!(fs::metadata(world.path(DOTENV)).unwrap().permissions().mode() & 0o077, 0);
    git(&world, "check-ignore .ciri/.env");
    assert_eq!(listed(&world, "A_SECRET")["set"], true);
    assert_lacks(world.kitbag(&["secret", "list"]).ok().all(), "s3cret");

    for refused in ["", "\n", "a\0b", &"x".repeat(200_000)] {
        set_secret(&world, "A_SECRET", refused).exits(2);
    }
    for words in [&["A_SECRET=hunter2"][..], &["A_SECRET", "hunter2"], &["hunter2!"]] {
        let refusal = world.command(&["secret", "set"]).args(words).run_with_input("x").exits(2);
        assert_lacks(refusal.all(), "hunter2");
    }
    assert_eq!(world.read(DOTENV), "A_SECRET=\"#plain-s3cret\"\n");
}

#[test]
fn the_rest_of_a_hand_written_file_stays_as_it_was() {
    let world = World::new();
    let around = |middle: &str| {
        format!("\u{feff}# mine\r\nKEY='a\r\nTOKEN=inside'\r\n\r\n{middle}TOKEN_2 = \"b#c\"  # two")
    };
    world.write(DOTENV, around("export TOKEN = \"old#1\"  # from #ops\r\n"));
    set_secret(&world, "TOKEN", "new").ok();
    assert_eq!(world.read(DOTENV), around("export TOKEN = new  # from #ops\r\n"));

    let remove = || world.kitbag(&["secret", "remove", "TOKEN", "--json"]).ok().json();
    assert_eq!(remove()["removed"], true);
    assert_eq!(remove()["removed"], false);
    assert_eq!(world.read(DOTENV), around(""));

    // The new line's quotation mark would close the one that was left open.
    world.write(DOTENV, "OPEN=\"a\n");
    assert_contains(set_secret(&world, "TOKEN", "#b").exits(2).stderr, "line 1");
    assert_eq!(world.read(DOTENV), "OPEN=\"a\n");
}

#[test]
fn no_old_value_stays_and_no_other_is_lost() {
    let world = World::new();
    world.write(DOTENV, "TOKEN=first\nB=keep\nTOKEN=\"-----BEGIN\nabc=\nde==\"\n");
    set_secret(&world, "TOKEN", "new").ok();
    assert_eq!(world.read(DOTENV), "B=keep\nTOKEN=new\n");

    let unclosed = "# mine\nTOKEN=\"open\nB_KEY=hunter2\nC=end\"\n";
    world.write(DOTENV, unclosed);
    let removal = world.kitbag(&["secret", "remove", "TOKEN"]);
    for refusal in [removal, set_secret(&world, "TOKEN", "new")] {
        let said = refusal.exits(2).all();
        assert_contains(&said, "line 3");
        assert_lacks(&said, "hunter2");
    }
    assert_eq!(world.read(DOTENV), unclosed);
}

#[test]
fn a_value_goes_to_the_file_that_is_private_and_that_its_toolkit_reads() {
    let world = World::with_a(json!({}), json!({"env": {"VALUE": "${TOKEN}"}}));
    let keys = json!({"env": {"VALUE": "${CORE_TOKEN}"}});
    world.scripted_at(&world.core.join("toolkits/b"), json!({}), keys);
    world.write(DOTENV, "TOKEN=\n");
    git(&world, "init");
    git(&world, "add --all");

    set_secret(&world, "TOKEN", "mine").ok();
    assert_eq!(world.read(DOTENV), "TOKEN=\n");
    assert_eq!(world.read(".ciri/.env.local"), "TOKEN=mine\n");
    set_secret(&world, "CORE_TOKEN", "everywhere").ok();
    assert_eq!(world.read(world.core.join(".env")), "CORE_TOKEN=everywhere\n");
    world.kitbag(&["secret", "remove", "TOKEN"]).ok();
    assert_eq!([world.read(DOTENV), world.read(".ciri/.env.local")], ["TOKEN=\n", ""]);

    let mut in_shell = world.command(&["secret", "set", "TOKEN"]);
    let warned = in_shell.env("TOKEN", "the shell's").run_with_input("mine").ok();
    assert_contains(warned.stderr, "`a` still takes TOKEN from the environment");

    let entry = world.scripted_entry("c", json!({}), json!({"env": {"VALUE": "${TOKEN}"}}));
    world.write("mcp.json", json!({"mcpServers": {"c": entry}}).to_string());
    world.bare(&["--config", "mcp.json", "secret", "set", "TOKEN"]).run_with_input("lone").ok();
    let answer = world.bare(&["--config", "mcp.json", "call", "c__whoami"]).run().ok().json();
    assert_eq!(answer["env"]["VALUE"], "lone");
    git(&world, "check-ignore .env.c");
}

#[test]
fn a_folder_gets_what_its_example_names_only_if_that_was_given_to_it() {
    let world = World::with_a(json!({}), json!({}));
    let example = "# Unused.\n# PROXY=none\n# From the\n# dashboard.\nAPI_KEY=your-key-here\n\
                   GREETING=Hello\nREGION= # Optional: where it runs\n";
    world.write(world.toolkit("a").join(".env.example"), example);
    assert_eq!(
        listed(&world, "API_KEY"),
        json!({
            "name": "API_KEY", "set": false, "missing": true, "from": [], "toolkits": ["a"],
            "description": "From the dashboard.",
        })
    );
    for optional in ["GREETING", "REGION"] {
        assert_eq!(listed(&world, optional)["missing"], false);
    }
    set_secret(&world, "API_KEY", "first").ok();
    assert_eq!(variables_of(&world, "a")["API_KEY"], "first");
    assert!(!world.toolkit("a").join(".env").exists());

    world.scripted("b", json!({}));
    world.write(world.toolkit("b").join(".env.example"), "API_KEY=\n");
    set_secret(&world, "API_KEY", "second").ok();
    assert_eq!(variables_of(&world, "a")["API_KEY"], "second");
    assert_eq!(variables_of(&world, "b")["API_KEY"], Value::Null);

    let mut terminal = Terminal::run(world.command(&["setup", "--yes"]));
    terminal.answer("stored already for a. Give it to b? [y/N]", "y").answer("REGION: ", "");
    terminal.finish().ok();
    assert_eq!(variables_of(&world, "b")["API_KEY"], "second");
    world.kitbag(&["secret", "remove", "API_KEY"]).ok();
    assert_eq!(world.read(DOTENV), "");
}

#[test]
fn a_prompt_hides_the_value_and_takes_one_line_of_any_length() {
    let world = World::new();
    let asked = || {
        let mut terminal = Terminal::run(world.command(&["secret", "set", "TOKEN"]));
        terminal.expect("TOKEN: ");
        terminal
    };
    let interrupted = asked().press("half").expect("****").press(Terminal::CTRL_C).finish();
    assert_eq!(interrupted.code, None);
    let pasted = asked().press("first\rsecond\r").finish().exits(2);
    assert_contains(&pasted.stdout, "several lines");
    assert_lacks(&pasted.stdout, "second");
    assert_eq!(fs::read_dir(world.path(".ciri")).unwrap().count(), 0);

    let long = "s3cret".repeat(900);
    assert_lacks(asked().press(&format!("{long}\r")).finish().ok().stdout, "s3cret");
    assert_eq!(world.read(DOTENV), format!("TOKEN={long}\n"));
}

#[test]
fn add_and_remove_keep_the_example_and_leave_the_harness_ready_to_commit() {
    let world = World::without_harness();
    world.write(".gitignore", ".env*\n");
    git(&world, "init");
    let add = |words: &[&str]| {
        world.command(&["add", "--no-check"]).args(words).args(["--", "true"]).run().ok();
    };
    add(&["jira", "-e", "API_TOKEN=s3cret-of-jira", "-e", "SITE", "-e", "MODE=fast"]);
    let by_hand = "\n# Ask Ada.\nWIKI_KEY=\n";
    world.write(".ciri/.env.example", world.read(".ciri/.env.example") + by_hand);
    add(&["wiki", "-e", "WIKI_KEY", "-e", "SITE"]);
    add(&["mine", "--local", "-e", "MY_TOKEN=s3cret-of-mine"]);
    let example = world.read(".ciri/.env.example");
    let names: Vec<_> = example.lines().filter(|it| it.contains('=')).collect();
    assert_eq!(names, ["JIRA_API_TOKEN=", "SITE=", "WIKI_KEY="]);
    let description = listed(&world, "JIRA_API_TOKEN")["description"].take();
    assert_eq!(description, "The toolkit `jira` gets this as API_TOKEN.");

    world.write(".ciri/.env.local", "BY_HAND=s3cret");
    git(&world, "add --all");
    let committed = ".ciri/.env.example\n.ciri/.gitignore\n.ciri/settings.json\n.gitignore\n";
    assert_eq!(git(&world, "ls-files").stdout, committed);
    assert_lacks(git(&world, "diff --cached").stdout, "s3cret");

    world.kitbag(&["remove", "jira"]).ok();
    assert_contains(world.read(".ciri/.env.example"), "SITE=");
    world.kitbag(&["remove", "wiki"]).ok();
    let example = world.read(".ciri/.env.example");
    assert_eq!(example.split_once("in it.\n").unwrap().1, by_hand);
}

#[test]
fn git_sees_nothing_of_what_kitbag_installs_in_a_folder() {
    let world = World::new();
    git(&world, "init");
    let server = format!("const say = () => 1;\n{}", world.read(fixture("tiny.cjs")));
    world.write("tools/a/index.js", server);
    let package = json!({"name": "a", "version": "1.0.0", "dependencies": {"ms": "2.1.3"}});
    world.write("tools/a/package.json", package.to_string());
    world.kitbag(&["add", "./tools/a"]).ok();
    assert!(world.path("tools/a/node_modules/ms").is_dir());
    assert_lacks(git(&world, "status --porcelain --untracked-files").stdout, "node_modules");

    let outside = world.root.join("b");
    world.scripted_at(&outside, json!({}), json!({}));
    let added = world.command(&["add", "--no-check"]).arg(outside).run().ok();
    assert_contains(added.stderr, "your teammates will get only a link");
}

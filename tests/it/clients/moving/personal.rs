//! In a project, only what the team has committed for a client reaches a file that is committed.

use std::os::unix::fs::symlink;

use crate::clients::importing::{outcomes, read_json, write_servers};
use crate::safety::stored_secrets::{mode, stage_all};
use crate::support::*;

const SHARED: &str = ".ciri/settings.json";
const LOCAL: &str = ".ciri/settings.local.json";

fn staged(world: &World) -> String {
    stage_all(world, &world.project)
}

fn names_in(world: &World, file: &str) -> Vec<String> {
    read_json(world, file)["toolkits"].as_object().unwrap().keys().cloned().collect()
}

fn server(world: &World, name: &str, keys: Value) -> Value {
    world.scripted_entry(name, json!({"tools": ["read", "drop", "wipe", "send"]}), keys)
}

fn served(world: &World) -> Vec<String> {
    let tools = world.kitbag(&["tools", "--json"]).ok().json()["tools"].take();
    tools.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_user_s_servers_stay_out_of_what_is_committed() {
    let world = World::new();
    write_servers(&world, world.path(".mcp.json"), json!({"team": {"command": "for-all"}}));
    world.write(".gitignore", "/.cursor\n/.vscode\n");
    world.write(".ciri/.gitignore", "settings.local.json\n!*.json\n");
    staged(&world);
    let own = |name: &str| {
        let env = json!({"SESSION_ID": "private-session", "DB_LOGIN": "private-login"});
        json!({name: {"command": name, "args": ["-p", "private-word"], "env": env}})
    };
    let projects = json!({world.project.to_str().unwrap(): {"mcpServers": own("private-here")}});
    let claude = json!({"mcpServers": own("private-user"), "projects": projects});
    world.write(world.home.join(".claude.json"), claude.to_string());
    write_servers(&world, world.path(".cursor/mcp.json"), own("private-untracked"));
    // Another repository tracks what this link leads to.
    let dotfiles = world.home.join("dotfiles");
    let linked = world
        .write(dotfiles.join("mcp.json"), json!({"servers": own("private-linked")}).to_string());
    stage_all(&world, &dotfiles);
    std::fs::create_dir(world.path(".vscode")).unwrap();
    symlink(linked, world.path(".vscode/mcp.json")).unwrap();
    world.write(LOCAL, "{}");

    let report = world.kitbag(&["import", "--json"]).ok().json();
    assert_eq!(report["servers"][0]["settings"], json!(world.path(SHARED)));
    assert_eq!(report["servers"][1]["settings"], json!(world.path(LOCAL)));
    assert_eq!(names_in(&world, SHARED), ["team"]);
    assert_eq!(names_in(&world, LOCAL).len(), 4);
    assert_eq!(mode(&world, LOCAL), 0o600);
    let again = world.kitbag(&["import", "--json"]).ok().json();
    assert_eq!(outcomes(&again).iter().filter(|it| it.contains(" present ")).count(), 5);

    for command in ["disable", "enable", "remove"] {
        world.kitbag(&[command, "private-user"]).ok();
        assert_lacks(staged(&world), "private-");
    }
    assert_eq!(names_in(&world, LOCAL).len(), 3);
}

#[test]
fn a_user_s_own_server_moves_in_and_out_and_leaves_no_trace_in_git() {
    let world = World::new();
    world.write(".gitignore", "/.claude\n");
    staged(&world);
    let file = world.home.join(".claude.json");
    let own = server(&world, "private", json!({"env": {"DB_LOGIN": "private-login"}}));
    write_servers(&world, file.clone(), json!({"private": own}));
    let before = world.read(&file);
    world.kitbag(&["import"]).ok();
    world.kitbag(&["trust", "--yes"]).ok();
    let rules = json!({"permissions": {"deny": ["mcp__private__drop"]}});
    world.write(".claude/settings.local.json", rules.to_string());

    world.kitbag(&["connect", "claude-code", "--replace"]).ok();
    assert_lacks(world.read(&file), "private-login");
    world.kitbag(&["deny", "private__wipe"]).ok();
    world.kitbag(&["lock"]).ok();
    assert_eq!(served(&world), ["private__read", "private__send"]);
    assert_lacks(staged(&world), "private");

    world.kitbag(&["disconnect", "claude-code"]).ok();
    assert_eq!(world.read(&file), before);
    assert_contains(world.read(world.home.join(".claude/settings.json")), "mcp__private__wipe");
}

#[test]
fn the_user_s_rules_for_a_team_s_server_hold_and_are_not_committed() {
    let world = World::new();
    let notes = server(&world, "notes", json!({}));
    let deny = |file: &str, tools: &[&str]| {
        let rules: Vec<_> = tools.iter().map(|tool| format!("mcp__notes__{tool}")).collect();
        world.write(file, json!({"permissions": {"deny": rules}}).to_string());
    };
    write_servers(&world, world.path(".mcp.json"), json!({"notes": notes}));
    deny(".claude/settings.json", &["drop"]);
    world.write(".gitignore", "/.claude/settings.local.json\n");
    staged(&world);
    deny(".claude/settings.local.json", &["wipe"]);
    // The user has the same server in another client.
    write_servers(&world, world.home.join(".cursor/mcp.json"), json!({"mine": notes}));

    let report = world.kitbag(&["import", "--json"]).ok().json();
    assert_eq!(outcomes(&report), ["notes imported notes", "mine merged notes"]);
    let shared = world.read(SHARED);
    assert_eq!(read_json(&world, SHARED)["toolkits"]["notes"]["excludeTools"], json!(["drop"]));
    assert_lacks(&shared, "wipe");
    assert_lacks(&shared, "cwd");
    assert_eq!(served(&world), ["notes__read", "notes__send"]);

    deny(".claude/settings.local.json", &["wipe", "send"]);
    world.kitbag(&["trust", "--yes"]).ok();
    let connect = || world.kitbag(&["connect", "claude-code", "--json"]).ok().json();
    connect();
    assert_eq!(connect()["changed"], false);
    assert_eq!(world.read(SHARED), shared);
    assert_eq!(served(&world), ["notes__read"]);
    // What the team excludes later is not lifted by the user's rules.
    world.replace(SHARED, "\"drop\"", "\"drop\", \"read\"");
    assert_eq!(served(&world), [""; 0]);
}

#[test]
fn local_settings_that_git_tracks_get_nothing() {
    let world = World::new();
    world.write(LOCAL, "{}");
    staged(&world);
    let own = json!({"mine": {"command": "x", "args": ["-p", "private-word"]}});
    write_servers(&world, world.home.join(".cursor/mcp.json"), own);
    assert_contains(world.kitbag(&["import"]).exits(2).stderr, "git rm --cached");
    assert_lacks(staged(&world), "private-word");
}

#[test]
fn what_git_s_index_lacks_of_a_tracked_file_is_the_user_s() {
    let world = World::new();
    let team = json!({"command": "for-all"});
    let rules = |deny: Value| json!({"permissions": {"deny": deny}}).to_string();
    write_servers(
        &world,
        world.path(".mcp.json"),
        json!({"team": team, "edited": {"command": "x"}}),
    );
    world.write(".claude/settings.json", rules(json!(["mcp__team__drop"])));
    staged(&world);
    let edited = json!({"command": "x", "args": ["private-word"]});
    let servers = json!({"team": team, "edited": edited, "mine": {"command": "private"}});
    write_servers(&world, world.path(".mcp.json"), servers);
    world.write(".claude/settings.json", rules(json!(["mcp__team__drop", "mcp__team__private"])));

    world.kitbag(&["import"]).ok();
    let expected = json!({"team": {"command": "for-all", "excludeTools": ["drop"]}});
    assert_eq!(read_json(&world, SHARED)["toolkits"], expected);
    assert_eq!(names_in(&world, LOCAL), ["team", "edited", "mine"]);
}

#[test]
fn replacing_a_team_s_server_warns_against_committing_its_files() {
    let world = World::new();
    write_servers(
        &world,
        world.path(".mcp.json"),
        json!({"notes": server(&world, "notes", json!({}))}),
    );
    let rules = json!({"permissions": {"allow": ["mcp__notes__read"]}});
    world.write(".claude/settings.json", rules.to_string());
    staged(&world);
    world.kitbag(&["import"]).ok();
    world.kitbag(&["trust", "--yes"]).ok();
    assert_lacks(world.kitbag(&["connect", "claude-code"]).ok().stderr, "teammates");

    let warnings = world.kitbag(&["connect", "claude-code", "--replace"]).ok().stderr;
    for file in [".mcp.json", ".claude/settings.json"] {
        assert_contains(&warnings, &format!("{file}, and kitbag is registered only for you"));
    }
}

//! A later `connect` or `import` lifts no rule that held after moving in.

use super::{agent_of, move_in, notes, write_home};
use crate::clients::importing::{read_json, write_servers};
use crate::support::*;

const DENIAL: &str = "---\nname: a\ndisallowedTools: mcp__notes__drop, mcp__notes__get_key\n---\n";

fn with_claude_code() -> World {
    let world = World::without_harness();
    let servers = json!({"notes": notes(&world, json!({}))});
    write_servers(&world, world.home.join(".claude.json"), servers);
    world
}

/// opencode has `notes`, and denies `drop` to its agent `plan`.
fn with_opencode() -> (World, std::path::PathBuf) {
    let world = World::without_harness();
    let entry = notes(&world, json!({}));
    let command = json!([entry["command"], entry["args"][0], entry["args"][1]]);
    let settings = json!({
        "mcp": {"notes": {"type": "local", "command": command}},
        "agent": {"plan": {"permission": {"notes_drop": "deny", "notes_env": "ask"}}},
    });
    let file = write_home(&world, ".config/opencode/opencode.json", settings);
    (world, file)
}

fn connect(world: &World, client: &str, flags: &[&str]) -> Value {
    world.bare(&["connect", client, "--json"]).args(flags).run().ok().json()
}

fn add_flag(world: &World, flag: &str) {
    let mut state = read_json(world, world.home.join(".claude.json"));
    state["mcpServers"]["kitbag"]["args"].as_array_mut().unwrap().push(json!(flag));
    write_home(world, ".claude.json", state);
}

fn import_a_copy(world: &World) -> Output {
    let copy = notes(world, json!({"env": {"ZONE": "eu"}}));
    write_servers(world, world.home.join(".cursor/mcp.json"), json!({"jot": copy}));
    world.bare(&["import"]).run().ok()
}

#[test]
fn search_mode_that_comes_later_runs_nothing_that_a_subagent_is_denied() {
    let world = with_claude_code();
    world.write(".claude/agents/a.md", DENIAL);
    move_in(&world, "claude-code", &[]);

    // The second run is outside the project that has the agent.
    let mut elsewhere = world.bare(&["connect", "claude-code", "--json", "--mode", "search"]);
    let report = elsewhere.current_dir(&world.home).run().ok().json();
    assert_contains(&report["warnings"], "notes__drop");
    let agent = agent_of(&world, &report);
    agent.call_failure("kitbag__call", json!({"name": "notes__drop"}));
    agent.call_failure("kitbag__call", json!({"name": "notes__get_key"}));
    agent.call_text("kitbag__call", json!({"name": "notes__read"}));
    assert_eq!(world.received("notes", "tools/call").len(), 1);
    assert_eq!(connect(&world, "claude-code", &[])["changed"], false);

    assert_eq!(connect(&world, "claude-code", &["--mode", "direct"])["hidden"], json!([]));
    add_flag(&world, "--hide=notes__drop");
    connect(&world, "claude-code", &["--mode", "auto"]);
    let report = connect(&world, "claude-code", &["--mode", "direct"]);
    assert_eq!(report["hidden"], json!(["notes__drop"]));
}

#[test]
fn scripts_that_come_later_get_past_no_rule() {
    let world = with_claude_code();
    world.write(".claude/agents/a.md", DENIAL);
    move_in(&world, "claude-code", &[]);
    let rules = json!({"ask": ["mcp__kitbag__notes__read"], "deny": ["mcp__kitbag__notes__env"]});
    let file = write_home(&world, ".claude/settings.json", json!({"permissions": rules}));
    add_flag(&world, "--scripts");

    let agent = agent_of(&world, &connect(&world, "claude-code", &[]));
    let script = |tool: &str| json!({"script": format!("return await call('{tool}', {{}})")});
    agent.call_failure("kitbag__run", script("notes__drop"));
    agent.call_failure("kitbag__run", script("notes__env"));
    agent.call_text("kitbag__run", script("notes__read"));
    assert_eq!(world.received("notes", "tools/call").len(), 1);
    let after = read_json(&world, file)["permissions"].take();
    assert_eq!(after["ask"], json!(["mcp__kitbag__notes__read", "mcp__kitbag__kitbag__run"]));
    assert_eq!(after["deny"], rules["deny"]);
}

#[test]
fn search_mode_that_comes_later_gets_past_no_hook() {
    let world = with_claude_code();
    move_in(&world, "claude-code", &[]);
    let hooks = json!({"PreToolUse": [{"matcher": "mcp__kitbag__notes__.*"}]});
    write_home(&world, ".claude/settings.json", json!({"hooks": hooks}));
    assert_eq!(connect(&world, "claude-code", &["--mode", "search"])["hidden"], json!(["notes"]));
}

#[test]
fn an_agent_s_strictest_rule_in_the_settings_is_extended_to_a_later_search_mode() {
    let (world, file) = with_opencode();
    move_in(&world, "opencode", &[]);
    connect(&world, "opencode", &["--mode", "search"]);
    let rules = read_json(&world, file)["agent"]["plan"]["permission"].take();
    assert_eq!(rules["kitbag_kitbag__call"], "deny");
    assert_eq!(rules["kitbag_kitbag__call_readonly"], "deny");
}

#[test]
fn a_copy_that_is_imported_later_lacks_what_a_subagent_is_denied() {
    let world = with_claude_code();
    world.write(".claude/agents/a.md", DENIAL);
    let report = move_in(&world, "claude-code", &[]).json();
    assert_contains(import_a_copy(&world).stderr, "Claude Code would get it, and denies drop");
    let agent = agent_of(&world, &report);
    assert!(agent.has_tool("jot__read") && agent.has_tool("notes__drop"));
    assert!(!agent.has_tool("jot__drop"));
    assert!(!agent.has_tool("jot__get_key"));
}

#[test]
fn a_copy_that_is_imported_later_keeps_the_rules_of_an_agent_in_the_settings() {
    let (world, _) = with_opencode();
    move_in(&world, "opencode", &[]);
    import_a_copy(&world);
    let jot = read_json(&world, world.core.join("settings.json"))["toolkits"]["jot"].take();
    assert_eq!(jot["excludeTools"], json!(["drop"]));
    assert_eq!(jot["tools"], json!({"env": {"policy": "ask"}}));
}

#[test]
fn a_connected_client_s_own_server_waits_until_its_subagent_s_rules_are_carried_over() {
    let world = with_claude_code();
    let file = world.write(".claude/agents/a.md", DENIAL);
    let report = connect(&world, "claude-code", &[]);
    assert_contains(world.bare(&["import"]).run().ok().stderr, "kitbag enable notes");
    assert!(!agent_of(&world, &report).has_tool("notes__drop"));

    world.bare(&["enable", "notes"]).run().ok();
    let report = connect(&world, "claude-code", &["--replace"]);
    assert_contains(world.read(file), "mcp__kitbag__notes__drop");
    assert!(agent_of(&world, &report).has_tool("notes__drop"));
}

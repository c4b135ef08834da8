//! An entry that a team commits, and what is one person's beside it.

use super::team::{fresh_clone, git};
use crate::clients::importing::read_json;
use crate::support::*;

/// A trusted project in git, with the toolkit `db`. The value is that toolkit's entry.
fn project() -> (World, Value) {
    let world = World::new();
    let db = world.scripted_entry("db", json!({"tools": ["read", "drop"]}), json!({}));
    world.settings(json!({"toolkits": {"db": db}}));
    git(&world, "init");
    world.bare(&["trust", "--yes"]).run().ok();
    (world, db)
}

fn private_args(world: &World) -> Value {
    let state = read_json(world, world.home.join(".claude.json"));
    state["projects"][world.project.to_str().unwrap()]["mcpServers"]["kitbag"]["args"].clone()
}

#[test]
fn setup_makes_a_teammate_s_own_rules_hold_under_a_committed_entry() {
    let (alice, db) = project();
    alice.bare(&["connect", "claude-code", "--portable"]).run().ok();
    alice.replace(alice.path(".mcp.json"), r#""serve""#, r#""serve", "--hide=other""#);
    let mut carol = fresh_clone(&alice);
    // No agent of this machine's may be found.
    let bin = carol.root.join("bin");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), bin.join("git")).unwrap();
    carol.set_env("PATH", bin);
    carol.write(carol.home.join(".claude.json"), json!({"mcpServers": {"db": db}}).to_string());
    let rules = carol.home.join(".claude/settings.json");
    carol.write(&rules, json!({"permissions": {"deny": ["mcp__db__drop"]}}).to_string());

    carol.bare(&["trust", "--yes"]).run().ok();
    assert_contains(carol.bare(&["setup"]).run().exits(1).stderr, "kitbag connect claude-code");
    carol.bare(&["setup", "--yes"]).run().ok();
    let tools = carol.bare(&["tools"]).run().ok().stdout;
    assert_contains(&tools, "db__read");
    assert_lacks(&tools, "db__drop");
    assert_contains(private_args(&carol), "--hide=other");
    carol.bare(&["setup"]).run().ok();

    carol.write(carol.home.join(".claude.json"), json!({"mcpServers": {"db": db}}).to_string());
    let hook = json!({"matcher": "mcp__db__.*", "hooks": []});
    carol.write(&rules, json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    carol.bare(&["setup", "--yes"]).run().ok();
    assert_contains(private_args(&carol), "--hide=db");
    assert_eq!(git(&carol, "diff").stdout, "");

    let report = carol.bare(&["disconnect", "--all"]).run().ok();
    assert_lacks(report.stderr, "no record");
}

#[test]
fn a_file_with_a_secret_is_not_given_to_git() {
    let (world, _) = project();
    let with_token = |token: &str| {
        let mut settings = read_json(&world, world.path(".cursor/mcp.json"));
        settings["mcpServers"]["mine"] = json!({"command": "mine", "env": {"API_TOKEN": token}});
        world.write(".cursor/mcp.json", settings.to_string());
    };
    world.bare(&["connect", "cursor"]).run().ok();
    with_token("a-secret-value");
    let refusal = world.bare(&["connect", "cursor", "--portable"]).run().exits(2).stderr;
    assert_contains(&refusal, "`mine` in");
    assert_lacks(&refusal, "a-secret-value");
    assert_contains(world.bare(&["disconnect", "cursor"]).run().ok().stderr, "still ignores");
    assert_lacks(git(&world, "status --porcelain").stdout, ".cursor");

    with_token("${env:API_TOKEN}");
    let output = world.bare(&["connect", "cursor", "--portable"]).run().ok();
    assert_contains(output.stderr, "no longer keeps");
    assert_contains(git(&world, "status --porcelain").stdout, ".cursor");
}

#[test]
fn personal_limits_go_into_a_private_entry() {
    let (world, _) = project();
    world.scripted_at(&world.core.join("toolkits/jobhunt"), json!({}), json!({}));
    let rules = json!({"allowedMcpServers": [{"serverName": "db"}]});
    world.write(world.home.join(".claude/settings.json"), rules.to_string());
    world.bare(&["connect", "claude-code", "--portable"]).run().ok();
    let shared = read_json(&world, world.path(".mcp.json"));
    assert_eq!(shared["mcpServers"]["kitbag"]["args"], json!(["serve"]));
    assert_contains(private_args(&world), "--hide=jobhunt");
    assert_contains(world.read(".claude/settings.local.json"), "kitbag");
    assert_lacks(git(&world, "status --porcelain").stdout, ".claude");
}

#[test]
fn personal_limits_are_refused_where_no_entry_can_override_the_team_s() {
    let (world, db) = project();
    let settings = json!({"mcpServers": {"db": db}, "mcp": {"excluded": ["db"]}});
    world.write(world.home.join(".gemini/settings.json"), settings.to_string());
    let connect = || world.bare(&["connect", "gemini", "--portable"]).run();
    assert_contains(connect().exits(2).stderr, "kitbag disable --local");
    assert!(!world.path(".gemini").exists());
    world.bare(&["disable", "--local", "db"]).run().ok();
    connect().ok();
    assert_lacks(world.read(".gemini/settings.json"), "--hide");
}

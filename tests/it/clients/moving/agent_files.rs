//! The rules in the files of subagents, skills and commands hold after moving in.

use super::{agent_of, move_in, notes, write_codex, write_home};
use crate::clients::importing::{desktop, read_json, write_servers};
use crate::support::*;

fn with_claude_code() -> World {
    let world = World::without_harness();
    let entry = world.scripted_entry("notes", json!({"tools": ["read", "crash"]}), json!({}));
    write_servers(&world, world.home.join(".claude.json"), json!({"notes": entry}));
    world
}

fn markdown(front_matter: &str) -> String {
    format!(
        "---\nname: a\ndescription: Use when: mcp__notes__read fails\n{front_matter}\n---\ntools: mcp__notes__read\n"
    )
}

#[test]
fn claude_code_s_lists_get_kitbag_s_names_however_they_are_written() {
    let world = with_claude_code();
    let cases = [
        (
            "~/.claude/agents/a.md",
            "disallowedTools: OLD_crash",
            "disallowedTools: NEW_crash, OLD_crash",
        ),
        (
            ".claude/agents/deep/b.md",
            "disallowedTools: 'Write, OLD_crash'",
            "disallowedTools: 'Write, NEW_crash, OLD_crash'",
        ),
        (
            ".claude/agents/c.md",
            "disallowedTools: [Write, \"OLD_crash\"] # OLD_read",
            "disallowedTools: [Write, \"NEW_crash\", \"OLD_crash\"] # OLD_read",
        ),
        (
            ".claude/agents/d.md",
            "disallowedTools:\n  - OLD_crash\nmodel: x",
            "disallowedTools:\n  - NEW_crash\n  - OLD_crash\nmodel: x",
        ),
        (
            ".claude/agents/e.md",
            "tools: Read, mcp__notes",
            "tools: Read, NEW_read, NEW_crash, mcp__notes",
        ),
        (
            ".claude/agents/f.md",
            "disallowedTools: mcp__*, mcp__notes2__x",
            "disallowedTools: mcp__*, mcp__notes2__x",
        ),
        (
            "~/.claude/skills/g/SKILL.md",
            "allowed-tools: Read OLD_read\ndisallowed-tools: OLD_crash",
            "allowed-tools: Read NEW_read OLD_read\ndisallowed-tools: NEW_crash, OLD_crash",
        ),
        (
            ".claude/commands/h.md",
            "allowed-tools: Bash(git add:*), OLD_read",
            "allowed-tools: Bash(git add:*), NEW_read, OLD_read",
        ),
    ];
    // Every file has Windows' line ends, and a description that is not valid YAML.
    let text = |front_matter: &str| {
        let named =
            front_matter.replace("OLD_", "mcp__notes__").replace("NEW_", "mcp__kitbag__notes__");
        markdown(&named).replace('\n', "\r\n")
    };
    let path =
        |path: &str| path.strip_prefix("~/").map_or(world.path(path), |it| world.home.join(it));
    for (file, before, _) in cases {
        world.write(path(file), text(before));
    }

    let report = move_in(&world, "claude-code", &[]).json();
    assert_eq!(report["duplicates"][0]["removed"], true);
    for (file, _, after) in cases {
        assert_eq!(world.read(path(file)), text(after));
    }
    assert!(agent_of(&world, &report).has_tool("notes__crash"));

    world.replace(path(cases[0].0), "name: a", "name: edited");
    world.bare(&["disconnect", "claude-code"]).run().ok();
    world.replace(path(cases[0].0), "name: edited", "name: a");
    for (file, before, _) in cases {
        assert_eq!(world.read(path(file)), text(before));
    }
}

#[test]
fn a_server_stays_and_its_toolkit_is_hidden_where_a_rule_cannot_follow_it() {
    let denial = "disallowedTools: mcp__notes__crash";
    for (file, front_matter, flags) in [
        ("home/.claude/agents/a.md", "disallowedTools: mcp__notes", &[][..]),
        ("home/.claude/agents/a.md", "mcpServers:\n  - notes", &[]),
        ("home/.claude/agents/a.md", "hooks:\n  PreToolUse:\n    - matcher: mcp__notes__.*", &[]),
        ("home/.claude/agents/a.md", denial, &["--mode", "search"]),
        ("home/.claude/plugins/cache/market/plugin/1.0.0/agents/a.md", denial, &[]),
        ("other/.claude/agents/a.md", denial, &[]),
    ] {
        let world = with_claude_code();
        let mut state = read_json(&world, world.home.join(".claude.json"));
        state["projects"] = json!({world.root.join("other").to_str().unwrap(): {}});
        write_home(&world, ".claude.json", state);
        let file = world.write(world.root.join(file), markdown(front_matter));

        let report = move_in(&world, "claude-code", flags).json();
        assert_contains(&report["duplicates"][0]["stays"], file.to_str().unwrap());
        assert_eq!(world.read(&file), markdown(front_matter));
        assert_contains(world.read(world.home.join(".claude.json")), "\"notes\"");
        let agent = agent_of(&world, &report);
        let direct = agent.request("tools/call", json!({"name": "notes__read"}));
        assert!(direct["error"].is_object(), "{front_matter}");
    }
}

#[test]
fn a_subagent_does_not_get_its_denied_tool_from_a_second_copy() {
    let world = with_claude_code();
    let copy = world.scripted_entry(
        "notes",
        json!({"tools": ["read", "crash"]}),
        json!({"env": {"A": "b"}}),
    );
    write_servers(&world, world.home.join(".cursor/mcp.json"), json!({"notes": copy}));
    world.write(".claude/agents/a.md", markdown("disallowedTools: mcp__notes__crash"));
    let agent = agent_of(&world, &move_in(&world, "claude-code", &[]).json());
    assert!(agent.has_tool("notes-cursor__read") && !agent.has_tool("notes-cursor__crash"));
}

#[test]
fn the_other_clients_agents_keep_their_rules() {
    let world = World::without_harness();
    let entry = notes(&world, json!({}));
    let local =
        json!({"type": "local", "command": [entry["command"], entry["args"][0], entry["args"][1]]});
    write_home(&world, ".config/opencode/opencode.json", json!({"mcp": {"notes": local}}));
    write_servers(&world, world.home.join(".gemini/settings.json"), json!({"notes": entry}));
    write_servers(&world, world.home.join(".copilot/mcp-config.json"), json!({"notes": entry}));
    world.write(
        desktop(&world, "Code/User/mcp.json"),
        json!({"servers": {"notes": entry}}).to_string(),
    );
    for (client, file, before, after) in [
        (
            "opencode",
            world.home.join(".config/opencode/agents/a.md"),
            "permission:\n  notes_*: deny\n  notes_read: ask",
            "permission:\n  \"kitbag_notes__*\": deny\n  notes_*: deny\n  \"kitbag_notes__read\": ask\n  notes_read: ask",
        ),
        (
            "gemini",
            world.path(".gemini/agents/a.md"),
            "tools:\n- mcp_notes_read",
            "tools:\n- mcp_kitbag_notes__read\n- mcp_notes_read",
        ),
        (
            "vscode",
            world.path(".github/prompts/a.prompt.md"),
            "tools: ['edit', 'notes/read']",
            "tools: ['edit', 'kitbag/notes__read', 'notes/read']",
        ),
        (
            "copilot",
            world.home.join(".copilot/agents/a.agent.md"),
            "tools: [notes/drop]",
            "tools: [kitbag/notes__drop, notes/drop]",
        ),
    ] {
        world.write(&file, markdown(before));
        assert_eq!(move_in(&world, client, &[]).json()["duplicates"][0]["removed"], true);
        assert_eq!(world.read(&file), markdown(after));
        world.bare(&["disconnect", client]).run().ok();
        assert_eq!(world.read(&file), markdown(before));
    }

    write_codex(&world, entry);
    world.write(world.home.join(".codex/agents/a.toml"), "[mcp_servers.notes]\nenabled = false\n");
    let report = move_in(&world, "codex", &[]).json();
    assert_eq!(report["duplicates"][0]["removed"], false);
    assert!(!agent_of(&world, &report).has_tool("notes__read"));
}

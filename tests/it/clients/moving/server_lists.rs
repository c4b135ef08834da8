//! Claude Code's lists of the servers that it may start, and its hooks that call a server.

use super::*;

fn command_of(entry: &Value) -> Value {
    [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap()).cloned().collect()
}

/// Gives Claude Code the servers `notes` and `maps`, and returns their file and entries.
fn two_servers(world: &World) -> (PathBuf, Value) {
    let maps = world.scripted_entry("maps", json!({"tools": ["find"]}), json!({}));
    let servers = json!({"notes": notes(world, json!({})), "maps": maps});
    (write_home(world, ".claude.json", json!({"mcpServers": servers})), servers)
}

fn server_names(world: &World, file: &PathBuf) -> Vec<String> {
    read_json(world, file)["mcpServers"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn an_allowlist_keeps_blocking_what_it_did_and_lets_kitbag_start() {
    for is_by_command in [false, true] {
        let world = World::without_harness();
        let (state, servers) = two_servers(&world);
        let mut allowed = vec![json!({"serverName": "notes"})];
        if is_by_command {
            // With a command in the list, a name no longer lets a local server start.
            allowed = vec![
                json!({"serverName": "maps"}),
                json!({"serverCommand": command_of(&servers["notes"])}),
            ];
        }
        let settings =
            write_home(&world, ".claude/settings.json", json!({"allowedMcpServers": allowed}));
        let other = world.scripted_entry("other", json!({"tools": ["x"]}), json!({}));
        write_home(&world, ".cursor/mcp.json", json!({"mcpServers": {"other": other}}));
        let before = [&state, &settings].map(|file| world.read(file));

        let report = move_in(&world, "claude-code", &[]).json();
        assert_eq!(server_names(&world, &state), ["maps", "kitbag"]);
        let tools = agent_of(&world, &report).tool_names().join(" ");
        assert_contains(&tools, "notes__read");
        assert_lacks(&tools, "maps__");
        assert_lacks(&tools, "other__");

        // The list follows a change of kitbag's command, and keeps one item for it.
        world.bare(&["connect", "claude-code", "--watch"]).run().ok();
        let kitbag = command_of(&read_json(&world, &state)["mcpServers"]["kitbag"]);
        allowed.push(if is_by_command {
            json!({"serverCommand": kitbag})
        } else {
            json!({"serverName": "kitbag"})
        });
        assert_eq!(read_json(&world, &settings)["allowedMcpServers"], json!(allowed));
        assert_eq!(move_in(&world, "claude-code", &[]).json()["changed"], false);

        world.bare(&["disconnect", "claude-code"]).run().ok();
        assert_eq!([&state, &settings].map(|file| world.read(file)), before);
    }
}

#[test]
fn a_server_that_is_denied_by_its_command_or_address_is_imported_disabled() {
    let mut world = World::without_harness();
    world.set_env("TOOLS", "/opt/tools");
    let at = |url: &str| json!({"type": "http", "url": url});
    let servers = json!({
        "exact": {"command": "/opt/tools/db", "args": ["--write"]},
        "longer": {"command": "/opt/tools/db", "args": ["--write", "--safe"]},
        "host": at("https://API.blocked.test/mcp"),
        "port": at("http://localhost:8123/a?b=1"),
        "in-path": at("https://fine.test/x.blocked.test/"),
    });
    write_home(&world, ".claude.json", json!({"mcpServers": servers}));
    let denied = json!([
        {"serverCommand": ["${TOOLS}/db", "--write"]},
        {"serverUrl": "https://*.blocked.test"},
        {"serverUrl": "http://localhost:*/a"},
    ]);
    write_home(&world, ".claude/settings.json", json!({"deniedMcpServers": denied}));
    world.bare(&["import"]).run().ok();
    let toolkits = read_json(&world, world.core.join("settings.json"))["toolkits"].take();
    let off = toolkits.as_object().unwrap().iter().filter(|(_, it)| it["enabled"] == false);
    assert_eq!(off.map(|(name, _)| name).collect::<Vec<_>>(), ["exact", "host", "port"]);
}

#[test]
fn servers_stay_if_kitbag_itself_is_denied() {
    let world = World::without_harness();
    let (state, _) = two_servers(&world);
    let denied = json!({"deniedMcpServers": [{"serverName": "kitbag"}]});
    write_home(&world, ".claude/settings.json", denied);
    assert_contains(move_in(&world, "claude-code", &[]).stderr, "from starting kitbag");
    assert_eq!(server_names(&world, &state), ["notes", "maps", "kitbag"]);
    assert_contains(world.bare(&["doctor"]).run().exits(1).stdout, "do not allow");
}

#[test]
fn a_server_that_a_hook_calls_stays() {
    let world = World::without_harness();
    let (state, _) = two_servers(&world);
    let call = json!({"type": "mcp_tool", "server": "notes", "tool": "read"});
    let hooks = json!({"hooks": {"PostToolUse": [{"matcher": "Write", "hooks": [call]}]}});
    write_home(&world, ".claude/settings.json", hooks);
    let agent = "---\nname: a\nhooks:\n  Stop:\n    - hooks:\n        - type: mcp_tool\n          \
                 server: maps\n          tool: find\n---\n";
    let agent = world.write(world.home.join(".claude/agents/a.md"), agent);
    assert_contains(move_in(&world, "claude-code", &[]).stderr, "a hook calls");
    assert_eq!(server_names(&world, &state), ["notes", "maps", "kitbag"]);

    std::fs::remove_file(agent).unwrap();
    move_in(&world, "claude-code", &[]);
    assert_eq!(server_names(&world, &state), ["notes", "kitbag"]);
}

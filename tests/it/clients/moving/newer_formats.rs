//! opencode 2's servers and rules, Copilot CLI's `.mcp.json`, and Cursor's allowlist.

use super::*;

fn rule(action: &str, effect: &str) -> Value {
    json!({"action": action, "resource": "*", "effect": effect})
}

fn as_local(entry: Value) -> Value {
    let command = [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap());
    json!({"type": "local", "command": command.collect::<Vec<_>>()})
}

#[test]
fn opencode_2_s_servers_and_ordered_rules_move_in_and_back() {
    let world = World::without_harness();
    let mut entry = as_local(notes(&world, json!({})));
    entry["timeout"] = json!({"startup": 40_000, "execution": 900_000});
    let off = json!({"type": "remote", "url": "https://off.test/mcp", "disabled": true});
    let old_form = as_local(world.scripted_entry("maps", json!({"tools": ["find"]}), json!({})));
    let settings = json!({
        "mcp": {"timeout": {"catalog": 5000}, "maps": old_form, "servers": {"notes": entry, "off": off}},
        "permissions": [rule("notes_read", "allow"), rule("notes_drop", "deny")],
        "agents": {"plan": {"permissions": [rule("notes_env", "allow"), rule("*", "deny")]}},
    });
    let file = write_home(&world, ".config/opencode/opencode.json", settings.clone());
    let before = world.read(&file);

    move_in(&world, "opencode", &[]);
    let toolkits = read_json(&world, world.core.join("settings.json"))["toolkits"].take();
    assert_eq!(toolkits.as_object().unwrap().keys().collect::<Vec<_>>(), ["notes", "off", "maps"]);
    assert_eq!(toolkits["notes"]["startTimeout"], 40);
    assert_eq!(toolkits["off"]["enabled"], false);
    assert_lacks(served(&world).join(" "), "notes__drop");
    let moved = read_json(&world, &file);
    assert_eq!(
        moved["mcp"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["timeout", "servers"]
    );
    assert_eq!(moved["mcp"]["servers"]["kitbag"]["timeout"], json!({"execution": 900_000}));
    assert_eq!(moved["permissions"][2], rule("kitbag_notes__read", "allow"));
    // The agent's later denial of everything still outranks its approval.
    let of_agent = moved["agents"]["plan"]["permissions"].as_array().unwrap();
    assert_eq!(
        of_agent[2..4],
        [rule("kitbag_notes__env", "allow"), rule("kitbag_notes__*", "deny")]
    );
    assert_eq!(move_in(&world, "opencode", &[]).json()["changed"], false);

    world.bare(&["disconnect", "opencode"]).run().ok();
    assert_eq!(world.read(&file), before);

    move_in(&world, "opencode", &[]);
    world.bare(&["deny", "notes__read"]).run().ok();
    world.bare(&["disconnect", "opencode"]).run().ok();
    let rules = read_json(&world, &file)["permissions"].take();
    assert_eq!(rules.as_array().unwrap().last(), Some(&rule("notes_read", "deny")));
}

#[test]
fn copilot_cli_s_servers_in_mcp_json_move_unless_claude_code_runs_them_too() {
    let world = World::new();
    world.bare(&["trust", "--yes"]).run().ok();
    let file = world
        .write(".mcp.json", json!({"mcpServers": {"notes": notes(&world, json!({}))}}).to_string());
    let before = world.read(&file);
    let imported = world.bare(&["import", "copilot", "--json"]).run().ok().json();
    assert_eq!(imported["servers"][0]["outcome"], "imported");

    world.bare(&["connect", "copilot", "--replace"]).run().ok();
    assert_lacks(world.read(&file), "notes");
    assert_contains(world.read(".github/mcp.json"), "kitbag");
    world.bare(&["disconnect", "copilot"]).run().ok();
    assert_eq!(world.read(&file), before);

    write_home(&world, ".claude.json", json!({}));
    let connected = world.bare(&["connect", "copilot", "--replace"]).run().ok();
    assert_contains(connected.stderr, "Claude Code runs it from the same file");
    assert_eq!(world.read(&file), before);
}

#[test]
fn cursor_s_allowlist_follows_the_tools() {
    let world = World::without_harness();
    write_home(
        &world,
        ".cursor/mcp.json",
        json!({"mcpServers": {"notes": notes(&world, json!({}))}}),
    );
    let allowed = json!({"mcpAllowlist": ["Notes:READ", "*:env", "maps:*"]});
    let file = write_home(&world, ".cursor/permissions.json", allowed);
    let before = world.read(&file);
    move_in(&world, "cursor", &[]);
    assert_eq!(
        read_json(&world, &file)["mcpAllowlist"],
        json!(["*:env", "maps:*", "kitbag:notes__read", "kitbag:notes__env"])
    );
    world.bare(&["disconnect", "cursor"]).run().ok();
    assert_eq!(world.read(&file), before);
}

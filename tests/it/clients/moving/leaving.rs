//! What kitbag has come to deny is not set free by `disconnect`.

use std::fs;

use super::{move_in, notes, read_toml, write_codex, write_home};
use crate::clients::importing::{desktop, read_json, write_servers};
use crate::support::*;

fn run(world: &World, args: &[&str]) -> String {
    world.bare(args).run().ok().all()
}

fn with_claude_code() -> World {
    let world = World::without_harness();
    write_servers(
        &world,
        world.home.join(".claude.json"),
        json!({"notes": notes(&world, json!({}))}),
    );
    write_home(&world, ".claude/settings.json", json!({"permissions": {"allow": ["mcp__notes"]}}));
    move_in(&world, "claude-code", &[]);
    world
}

fn permissions(world: &World) -> Value {
    read_json(world, world.home.join(".claude/settings.json"))["permissions"].take()
}

#[test]
fn denials_filters_and_ask_rules_are_carried_back() {
    let world = with_claude_code();
    run(&world, &["deny", "notes__dr*"]);
    run(&world, &["ask", "notes__env"]);
    let settings = world.core.join("settings.json");
    let mut edited = read_json(&world, &settings);
    edited["toolkits"]["notes"]["excludeTools"] = json!(["get.key"]);
    edited["toolkits"]["notes"]["tools"]["read"] =
        json!({"arguments": {"path": {"under": ["/tmp"]}}});
    world.write(&settings, edited.to_string());

    let connected = permissions(&world);
    assert_contains(run(&world, &["disconnect", "claude-code", "--dry-run"]), "denies `drop`");
    assert_eq!(permissions(&world), connected);
    let said = run(&world, &["disconnect", "claude-code"]);
    assert_contains(&said, "cannot limit the arguments of `read`");
    let expected = json!({
        "allow": ["mcp__notes"],
        "deny": ["mcp__notes__drop", "mcp__notes__get_key"],
        "ask": ["mcp__notes__env", "mcp__notes__read"],
    });
    assert_eq!(permissions(&world), expected);
}

#[test]
fn a_denial_is_carried_back_from_a_toolkit_that_has_changed_and_has_no_list() {
    let world = with_claude_code();
    run(&world, &["deny", "notes__drop"]);
    run(&world, &["deny", "notes__get*"]);
    world.replace(world.core.join("settings.json"), "\"-S\"", "\"-S\", \"-B\"");
    assert_contains(
        run(&world, &["disconnect", "claude-code"]),
        "patterns for them were not carried",
    );
    assert_eq!(permissions(&world)["deny"], json!(["mcp__notes__drop"]));
}

#[test]
fn a_record_of_release_0_1_is_enough_to_carry_a_denial_back() {
    let world = with_claude_code();
    let file = files_under(&world.home.join(".local/state/kitbag/connections")).remove(0);
    let record = read_json(&world, &file);
    world.write(&file, json!({"version": 1, "files": record["files"]}).to_string());
    run(&world, &["deny", "notes__drop"]);
    assert_contains(run(&world, &["disconnect", "claude-code"]), "Put back `notes`");
    assert_eq!(permissions(&world)["deny"], json!(["mcp__notes__drop"]));
}

#[test]
fn settings_that_cannot_be_read_are_named() {
    let world = with_claude_code();
    world.write(world.core.join("settings.json"), "{broken");
    assert_contains(run(&world, &["disconnect", "claude-code"]), "rules were not carried back");
}

#[test]
fn another_client_s_denial_is_named_and_leaves_the_file_as_it_was() {
    let world = World::without_harness();
    write_codex(&world, notes(&world, json!({"disabled_tools": ["drop"]})));
    let file = write_home(
        &world,
        ".gemini/settings.json",
        json!({"mcpServers": {"notes": notes(&world, json!({}))}}),
    );
    let before = world.read(&file);
    move_in(&world, "gemini", &[]);
    assert_contains(run(&world, &["disconnect", "gemini"]), "denies `drop` of `notes`");
    assert_eq!(world.read(&file), before);
}

#[test]
fn each_client_gets_the_limits_that_its_files_can_say_and_is_told_of_the_rest() {
    let mut world = World::new();
    run(&world, &["trust", "--yes"]);
    let entry = notes(&world, json!({}));
    let approving = |key: &str| notes(&world, json!({key: ["read", "env", "drop"]}));
    let local =
        json!({"type": "local", "command": [entry["command"], entry["args"][0], entry["args"][1]]});
    let codex = write_codex(&world, entry.clone());
    world.write(
        &codex,
        format!(
            "{}[projects.{}]\ntrust_level = 'trusted'\n",
            world.read(&codex),
            json!(world.project)
        ),
    );
    let home = |path: &str, settings| write_home(&world, path, settings);
    let gemini = home(".gemini/settings.json", json!({"mcpServers": {"notes": entry}}));
    let opencode = home(".config/opencode/opencode.json", json!({"mcp": {"notes": local}}));
    let zed = home(".config/zed/settings.json", json!({"context_servers": {"notes": entry}}));
    let copilot = home(".copilot/mcp-config.json", json!({"mcpServers": {"notes": entry}}));
    let windsurf = home(
        ".codeium/windsurf/mcp_config.json",
        json!({"mcpServers": {"notes": approving("alwaysAllow")}}),
    );
    let cline = home(
        ".cline/data/settings/cline_mcp_settings.json",
        json!({"mcpServers": {"notes": approving("autoApprove")}}),
    );
    write_servers(
        &world,
        desktop(&world, "Claude/claude_desktop_config.json"),
        json!({"notes": entry}),
    );
    let in_project = ["codex", "gemini", "opencode", "zed", "copilot"];
    for client in in_project.into_iter().chain(["windsurf", "cline", "claude-desktop"]) {
        assert_eq!(
            move_in(&world, client, &[]).json()["duplicates"][0]["removed"],
            true,
            "{client}"
        );
    }
    run(&world, &["deny", "notes__drop"]);
    run(&world, &["ask", "notes__env"]);

    in_project.iter().for_each(|client| drop(run(&world, &["disconnect", client])));
    let server = read_toml(&world, &codex)["mcp_servers"]["notes"].take();
    assert_eq!(server["disabled_tools"], json!(["drop"]));
    assert_eq!(server["tools"], json!({"env": {"approval_mode": "prompt"}}));
    let settings = read_json(&world, gemini);
    assert_eq!(settings["mcpServers"]["notes"]["excludeTools"], json!(["drop"]));
    assert_eq!(settings["tools"]["confirmationRequired"], json!(["mcp_notes_env"]));
    assert_eq!(
        read_json(&world, opencode)["permission"],
        json!({"notes_drop": "deny", "notes_env": "ask"})
    );
    assert_eq!(
        read_json(&world, zed)["agent"]["tool_permissions"]["tools"],
        json!({"mcp:notes:drop": {"default": "deny"}, "mcp:notes:env": {"default": "confirm"}})
    );
    let offered = read_json(&world, copilot)["mcpServers"]["notes"]["tools"].take();
    assert_contains(&offered, "read");
    assert_lacks(&offered, "drop");

    // These have one file for all projects, so they may be disconnected from anywhere.
    world.project = world.root.join("elsewhere");
    fs::create_dir(&world.project).unwrap();
    run(&world, &["disconnect", "windsurf"]);
    let server = read_json(&world, windsurf)["mcpServers"]["notes"].take();
    assert_eq!(
        (&server["disabledTools"], &server["alwaysAllow"]),
        (&json!(["drop"]), &json!(["read"]))
    );
    assert_contains(run(&world, &["disconnect", "cline"]), "denies `drop` of `notes`, which");
    assert_eq!(read_json(&world, cline)["mcpServers"]["notes"]["autoApprove"], json!(["read"]));
    assert_contains(
        run(&world, &["disconnect", "claude-desktop"]),
        "denies `drop` of `notes`, which",
    );
}

#[test]
fn a_disabled_toolkit_s_server_comes_back_switched_off() {
    let world = with_claude_code();
    let codex = write_codex(&world, notes(&world, json!({})));
    write_servers(
        &world,
        world.home.join(".cursor/mcp.json"),
        json!({"notes": notes(&world, json!({}))}),
    );
    move_in(&world, "codex", &[]);
    move_in(&world, "cursor", &[]);
    run(&world, &["disable", "notes"]);

    run(&world, &["disconnect", "claude-code"]);
    assert_eq!(permissions(&world)["deny"], json!(["mcp__notes__*"]));
    run(&world, &["disconnect", "codex"]);
    assert_eq!(read_toml(&world, &codex)["mcp_servers"]["notes"]["enabled"], false);
    assert_contains(run(&world, &["disconnect", "cursor"]), "runs again in Cursor");
}

#[test]
fn restored_servers_keep_their_comments_in_a_file_that_was_edited_since() {
    let world = World::without_harness();
    let entry = notes(&world, json!({}));
    let (command, args) = (&entry["command"], &entry["args"]);
    let jsonc = format!(
        "{{\n  \"theme\": \"light\",\n  \"context_servers\": {{\n    // Above the server.\n    \
         \"notes\": {{\n      // Within it.\n      \"command\": {command},\n      \
         \"args\": {args} // Beside a key.\n    }} // After it.\n  }}\n}}\n"
    );
    let toml = format!(
        "theme = \"light\"\n\n# Above the server.\n[mcp_servers.notes] # After its name.\n\
         # Within it.\ncommand = {command}\nargs = {args} # Beside a key.\n"
    );
    for (client, file, original) in [
        ("zed", world.home.join(".config/zed/settings.json"), jsonc),
        ("codex", world.home.join(".codex/config.toml"), toml),
    ] {
        world.write(&file, &original);
        move_in(&world, client, &[]);
        assert_lacks(world.read(&file), "Within it");
        world.replace(&file, "\"light\"", "\"dark\"");

        assert_contains(run(&world, &["disconnect", client]), "Put back `notes`");
        assert_eq!(world.read(&file), original.replace("\"light\"", "\"dark\""));
    }
}

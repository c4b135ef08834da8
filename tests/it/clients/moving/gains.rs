//! Moving two clients in gives neither what it had switched off or denied.

use super::{agent_of, move_in, notes, write_codex, write_home};
use crate::clients::importing::{desktop, read_json, write_servers};
use crate::support::*;

const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";

fn maps(world: &World) -> Value {
    world.scripted_entry("maps", json!({"tools": ["route", "drop"]}), json!({}))
}

fn is_refused(agent: &Client, tool: &str) -> bool {
    !agent.has_tool(tool) && agent.request("tools/call", json!({"name": tool}))["error"].is_object()
}

#[test]
fn a_server_that_is_off_in_one_client_stays_off_for_that_one() {
    let world = World::without_harness();
    let servers = json!({"notes": notes(&world, json!({})), "maps": maps(&world)});
    write_servers(&world, world.home.join(".claude.json"), servers);
    let off = json!({"mcpServers": {"notes": notes(&world, json!({"disabled": true}))}});
    let cline = write_home(&world, CLINE, off.clone());
    write_home(&world, ".cursor/mcp.json", off);
    write_codex(&world, notes(&world, json!({"enabled": false})));
    let before = world.read(&cline);

    let report = move_in(&world, "claude-code", &[]).json();
    assert_eq!((&report["gains"], &report["hidden"]), (&json!([]), &json!([])));
    agent_of(&world, &report).call_text("notes__read", json!({}));
    for (client, flags) in [("cline", &[][..]), ("codex", &["--shared"]), ("cursor", &[])] {
        let report = move_in(&world, client, flags).json();
        assert_eq!(report["gains"], json!(["maps"]));
        let agent = agent_of(&world, &report);
        assert!(is_refused(&agent, "notes__read") && agent.has_tool("maps__route"), "{client}");
        assert_eq!(move_in(&world, client, flags).json()["changed"], false);
    }
    assert_contains(world.bare(&["connect", "cline"]).run().ok().stdout, "Cline gains `maps`");

    let agent = agent_of(&world, &move_in(&world, "cursor", &["--mode", "search"]).json());
    assert_lacks(agent.call_text("kitbag__search", json!({"query": "read"})), "notes__read");
    agent.call_failure("kitbag__call", json!({"name": "notes__read"}));
    assert_eq!(world.received("notes", "tools/call").len(), 1);

    world.bare(&["disconnect", "cline"]).run().ok();
    assert_eq!(world.read(&cline), before);
}

#[test]
fn switching_a_server_on_and_connecting_again_gives_it_to_the_client() {
    let world = World::without_harness();
    write_servers(
        &world,
        world.home.join(".claude.json"),
        json!({"notes": notes(&world, json!({}))}),
    );
    let off = json!({"mcpServers": {"notes": notes(&world, json!({"disabled": true}))}});
    let cline = write_home(&world, CLINE, off);
    assert_eq!(move_in(&world, "cline", &[]).json()["hidden"], json!(["notes"]));
    world.replace(&cline, "\"disabled\": true", "\"disabled\": false");
    assert!(agent_of(&world, &move_in(&world, "cline", &[]).json()).has_tool("notes__read"));
}

#[test]
fn a_server_that_is_off_does_not_come_back_as_another_client_s_copy() {
    let world = World::without_harness();
    let theirs = notes(&world, json!({"env": {"ZONE": "eu"}}));
    write_servers(
        &world,
        desktop(&world, "Claude/claude_desktop_config.json"),
        json!({"memo": theirs}),
    );
    write_home(
        &world,
        CLINE,
        json!({"mcpServers": {"notes": notes(&world, json!({"disabled": true}))}}),
    );
    assert!(is_refused(&agent_of(&world, &move_in(&world, "cline", &[]).json()), "memo__read"));
}

/// Claude Code denies `drop` of its `notes`, and Cursor has two more of those, and `maps`.
fn with_copies() -> World {
    let world = World::without_harness();
    write_servers(
        &world,
        world.home.join(".claude.json"),
        json!({"notes": notes(&world, json!({}))}),
    );
    write_home(
        &world,
        ".claude/settings.json",
        json!({"permissions": {"deny": ["mcp__notes__drop"]}}),
    );
    let mut archive = notes(&world, json!({}));
    archive["args"].as_array_mut().unwrap().push(json!("/archive"));
    let other = notes(&world, json!({"env": {"ZONE": "eu"}}));
    let servers = json!({"notes": other, "archive": archive, "maps": maps(&world)});
    write_servers(&world, world.home.join(".cursor/mcp.json"), servers);
    world
}

fn assert_no_copy_drops(agent: &Client) {
    for toolkit in ["notes", "notes-cursor", "archive"] {
        assert!(is_refused(agent, &format!("{toolkit}__drop")), "{toolkit}");
        assert!(agent.has_tool(&format!("{toolkit}__read")), "{toolkit}");
    }
    assert!(agent.has_tool("maps__drop"));
}

#[test]
fn a_denied_tool_does_not_come_back_in_another_client_s_copy() {
    let world = with_copies();
    let report = move_in(&world, "claude-code", &[]).json();
    assert_eq!(report["gains"], json!(["notes-cursor", "archive", "maps"]));
    assert_no_copy_drops(&agent_of(&world, &report));
    let again = move_in(&world, "claude-code", &[]).json();
    assert_eq!((&again["changed"], &again["gains"]), (&json!(false), &report["gains"]));

    let report = move_in(&world, "cursor", &[]).json();
    assert_eq!(report["gains"], json!(["notes"]));
    agent_of(&world, &report).call_text("notes-cursor__drop", json!({}));
}

#[test]
fn a_copy_that_is_imported_later_opens_nothing_to_a_client_that_has_moved_in() {
    let world = with_copies();
    world.bare(&["import", "claude-code"]).run().ok();
    let report = world.bare(&["connect", "claude-code", "--replace", "--json"]).run().ok().json();
    assert_contains(
        world.bare(&["import", "cursor"]).run().ok().stderr,
        "Claude Code would get it",
    );
    assert_no_copy_drops(&agent_of(&world, &report));

    let mut off = maps(&world);
    off["args"].as_array_mut().unwrap().push(json!("--tides"));
    let on = json!({"mcpServers": {"tides": off}});
    off["disabled"] = json!(true);
    write_home(&world, CLINE, json!({"mcpServers": {"tides": off}}));
    world.bare(&["connect", "cline"]).run().ok();
    write_home(&world, ".gemini/settings.json", on);
    world.bare(&["import", "gemini"]).run().ok();
    assert_eq!(
        read_json(&world, world.core.join("settings.json"))["toolkits"]["tides"]["enabled"],
        false
    );
}

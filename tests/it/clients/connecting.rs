//! `kitbag connect`, and a whole move from three clients.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::clients::importing::{desktop, read_json};
use crate::support::*;

const KITBAG: &str = env!("CARGO_BIN_EXE_kitbag");

/// A world whose registrations hold no variables.
fn world_without_places() -> World {
    let mut world = World::without_harness();
    world.env.remove(std::ffi::OsStr::new("XDG_RUNTIME_DIR"));
    world
}

#[test]
fn three_clients_become_one_harness_and_nothing_else_changes() {
    let world = World::without_harness();
    let entry = |name, keys| world.scripted_entry(name, json!({}), keys);
    let notes = entry("notes", json!({"env": {"NOTES_TOKEN": "p@ss \"w$rd\" #1"}}));
    let (tickets, maps) = (entry("tickets", json!({})), entry("maps", json!({})));
    let kitbag = json!(KITBAG);
    let runtime = json!(world.root.join("run"));

    // Each file is its start, its servers and its end; `connect` is to change only the middle.
    let claude = [
        "{\n  \"numStartups\": 9007199254740993,\n  \"cost\": 1.10,\n  \"mcpServers\": {\n".into(),
        format!("    \"notes\": {notes},\n    \"tickets\": {tickets}\n"),
        "  },\n  \"tips\": [\"\\u00e9\", \"\\ud83d\"]\n}".into(),
    ];
    let vscode = [
        "\u{feff}// Mine.\r\n{\r\n\t\"servers\": {\r\n\t\t// Stays.\r\n\t\t\"pipe\": {\"url\": \"unix:///s\"},\r\n".into(),
        format!("\t\t\"my-notes\": {notes},\r\n"),
        "\t},\r\n\t\"inputs\": [], /* none */\r\n}\r\n".into(),
    ];
    let codex = [
        "model = 'o9'   # pinned\n\n".into(),
        format!("[mcp_servers.maps]\ncommand = {}\nargs = {}\n", maps["command"], maps["args"]),
        "\n# Trust.\n[projects.\"/work\"]\ntrust_level = \"trusted\"\n".into(),
    ];
    let json_entry = |indent: &str, unit: &str, comma: &str| {
        let lines = format!(
            "\"kitbag\": {{\n>\"type\": \"stdio\",\n>\"command\": {kitbag},\n>\"args\": [\"serve\"],\n\
             >\"env\": {{\n>>\"XDG_RUNTIME_DIR\": {runtime}\n>}}\n}}{comma}"
        );
        lines
            .lines()
            .map(|line| format!("{indent}{}\n", line.replace('>', unit)))
            .collect::<String>()
    };
    let toml_entry = format!(
        "[mcp_servers.kitbag]\ncommand = {kitbag}\nargs = [\"serve\"]\n\n\
         [mcp_servers.kitbag.env]\nXDG_RUNTIME_DIR = {runtime}\n"
    );
    let clients: [(_, _, [String; 3], _); 3] = [
        ("claude-code", world.home.join(".claude.json"), claude, json_entry("    ", "  ", "")),
        (
            "vscode",
            desktop(&world, "Code/User/mcp.json"),
            vscode,
            json_entry("\t\t", "\t", ",").replace('\n', "\r\n"),
        ),
        ("codex", world.home.join(".codex/config.toml"), codex, toml_entry),
    ];
    for (_, file, parts, _) in &clients {
        fs::set_permissions(world.write(file, parts.concat()), fs::Permissions::from_mode(0o640))
            .unwrap();
    }

    world.bare(&["import"]).run().ok();
    for (client, file, parts, registered) in &clients {
        let connect = |flags: &[&str]| {
            world.bare(&["connect", client, "--json"]).args(flags).run().ok().json()
        };
        assert_ne!(connect(&["--replace", "--dry-run"])["duplicates"], json!([]));
        assert_eq!(world.read(file), parts.concat());

        let report = connect(&["--replace"]);
        assert_eq!(world.read(file), [&*parts[0], registered, &parts[2]].concat());
        assert_eq!(world.read(report["backups"][0].as_str().unwrap()), parts.concat());
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(connect(&["--replace"])["changed"], false);
    }

    assert_lacks(world.read(world.core.join("settings.json")), "p@ss");
    world.bare(&["sync"]).run().ok();
    let agent = Client::spawn(world.program(KITBAG).arg("serve").current_dir("/"), Era::Legacy);
    assert_eq!(agent.whoami("notes")["env"]["NOTES_TOKEN"], "p@ss \"w$rd\" #1");
    for toolkit in ["tickets", "maps"] {
        assert_lacks(agent.whoami(toolkit), "p@ss");
    }
    assert!(!agent.has_tool("my-notes__whoami"));
}

#[test]
fn each_client_gets_its_own_file_and_some_get_advice() {
    let world = world_without_places();
    let home = |path| world.home.join(path);
    for (client, file, section, is_deaf) in [
        ("claude-code", home(".claude.json"), "mcpServers", false),
        (
            "claude-desktop",
            desktop(&world, "Claude/claude_desktop_config.json"),
            "mcpServers",
            true,
        ),
        ("cursor", home(".cursor/mcp.json"), "mcpServers", true),
        ("vscode", desktop(&world, "Code/User/mcp.json"), "servers", false),
        ("windsurf", home(".codeium/windsurf/mcp_config.json"), "mcpServers", true),
        ("gemini", home(".gemini/settings.json"), "mcpServers", false),
        ("zed", home(".config/zed/settings.json"), "context_servers", false),
    ] {
        let output = world.bare(&["connect", client]).run().ok();
        let entry = read_json(&world, file)[section]["kitbag"].take();
        assert_eq!((&entry["command"], &entry["args"]), (&json!(KITBAG), &json!(["serve"])));
        assert_eq!(output.stderr.contains("--mode search"), is_deaf, "{client}");
    }
    assert_eq!(world.bare(&["import", "--json"]).run().ok().json()["servers"], json!([]));
    assert_contains(world.bare(&["connect", "emacs"]).run().exits(2).stderr, "claude-desktop");
}

#[test]
fn only_a_trusted_project_is_named() {
    let world = World::new();
    for mut command in [world.bare(&["connect", "cursor"]), world.command(&["connect", "cursor"])] {
        assert_contains(command.run().ok().stderr, "kitbag trust");
        assert_lacks(world.read(world.home.join(".cursor/mcp.json")), "--project");
    }

    world.bare(&["trust", "--yes"]).run().ok();
    let args = json!(["serve", "--project", world.project]);
    let private =
        format!("/projects/{}/mcpServers", world.project.display().to_string().replace('/', "~1"));
    for (client, file, section) in [
        ("cursor", world.path(".cursor/mcp.json"), "/mcpServers"),
        ("claude-code", world.home.join(".claude.json"), &private),
        ("claude-desktop", desktop(&world, "Claude/claude_desktop_config.json"), "/mcpServers"),
    ] {
        world.bare(&["connect", client]).run().ok();
        assert_eq!(read_json(&world, file).pointer(section).unwrap()["kitbag"]["args"], args);
    }
}

#[test]
fn a_second_connect_keeps_what_the_user_added() {
    let world = world_without_places();
    let args = ["--core=/gone", "serve", "--mode", "auto", "--watch"];
    let old = json!({"command": "/old/kitbag", "args": args, "env": {"MINE": "1"}});
    let file = world.write(
        world.home.join(".gemini/settings.json"),
        json!({"mcpServers": {"all": old}}).to_string(),
    );
    world.bare(&["connect", "gemini", "--mode", "search", "--core", "core"]).run().ok();
    let args = json!(["serve", "--core", world.path("core"), "--watch", "--mode", "search"]);
    let new = json!({"command": KITBAG, "args": args, "env": {"MINE": "1"}});
    assert_eq!(read_json(&world, file), json!({"mcpServers": {"all": new}}));
}

#[test]
fn a_server_that_kitbag_cannot_run_is_not_replaced() {
    let world = world_without_places();
    let a = world.scripted_entry("a", json!({}), json!({}));
    let file = world.write(
        world.home.join(".codex/config.toml"),
        format!("[mcp_servers.a]\ncommand = {}\nargs = {}\n[mcp_servers.b]\nurl = 'https://b.test'\nbearer_token_env_var = 'B_TOKEN'\n", a["command"], a["args"]),
    );
    world.bare(&["import"]).run().ok();
    let named = world.bare(&["connect", "codex"]).run().ok();
    assert_contains(&named.stdout, "`a` in");
    assert_lacks(&named.stdout, "`b` in");
    assert_contains(world.read(&file), "[mcp_servers.a]");

    world.bare(&["connect", "codex", "--replace"]).run().ok();
    assert_lacks(world.read(&file), "[mcp_servers.a]");
    assert_contains(world.read(&file), "[mcp_servers.b]");
    assert_contains(world.read(&file), r#"env_vars = ["B_TOKEN"]"#);
}

#[test]
fn a_file_that_cannot_be_read_is_left_alone() {
    let world = world_without_places();
    let file = world.write(world.home.join(".cursor/mcp.json"), "{\n\"mcpServers\": {\n");
    assert_contains(world.bare(&["connect", "cursor"]).run().exits(2).stderr, "mcp.json:");
    assert_eq!(world.read(file), "{\n\"mcpServers\": {\n");
}

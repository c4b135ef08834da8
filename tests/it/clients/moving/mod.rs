//! After `import` and `connect --replace` an agent can do what it could before, and no more.

mod agent_files;
mod everywhere;
mod gains;
mod later;
mod leaving;
mod moved_projects;
mod newer_formats;
mod personal;
mod server_lists;
mod variables;

use std::path::PathBuf;

use crate::clients::importing::{desktop, read_json};
use crate::support::*;

const LONG: &str = "a_tool_whose_name_is_too_long_to_be_kept_whole_by_kitbag";

/// The entry of a server `notes`, with more keys.
fn notes(world: &World, keys: Value) -> Value {
    world.scripted_entry("notes", json!({"tools": ["read", "env", "drop", "get.key", LONG]}), keys)
}

fn write_home(world: &World, path: &str, value: Value) -> PathBuf {
    world.write(world.home.join(path), format!("{value:#}\n"))
}

fn move_in(world: &World, client: &str, flags: &[&str]) -> Output {
    world.bare(&["import"]).run().ok();
    world.bare(&["connect", client, "--replace", "--json"]).args(flags).run().ok()
}

/// The tools that kitbag serves, with the long name cut short.
fn served(world: &World) -> Vec<String> {
    let tools = world.bare(&["tools", "--json"]).run().json()["tools"].take();
    tools
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{:.14}", it["name"].as_str().unwrap()))
        .collect()
}

/// An agent on the host that a client starts, given what `connect --json` reported for it.
fn agent_of(world: &World, report: &Value) -> Client {
    let args: Vec<String> = serde_json::from_value(report["args"].clone()).unwrap();
    world.bare(&["sync"]).run();
    Client::spawn(world.bare(&[]).args(args), Era::Legacy)
}

fn kitbag_rules(world: &World) -> Value {
    read_json(world, world.core.join("settings.json"))["toolkits"]["notes"]["tools"].take()
}

fn read_toml(world: &World, file: &PathBuf) -> Value {
    toml::from_str(&world.read(file)).unwrap()
}

fn write_codex(world: &World, entry: Value) -> PathBuf {
    let text = toml::to_string(&json!({"mcp_servers": {"notes": entry}})).unwrap();
    world.write(world.home.join(".codex/config.toml"), text)
}

#[test]
fn claude_code_s_rules_follow_the_tools_from_every_file() {
    let world = World::without_harness();
    let other = world.root.join("other");
    let state = json!({"mcpServers": {"notes": notes(&world, json!({}))}, "projects": {other.to_str().unwrap(): {}}});
    let state = write_home(&world, ".claude.json", state);
    let rules =
        json!({"allow": ["Bash(ls)", "mcp__notes", "mcp__notes2__x"], "deny": ["mcp__*__get_key"]});
    let user = write_home(&world, ".claude/settings.json", json!({"permissions": rules}));
    let rules = |key: &str, rule: &str| json!({"permissions": {key: [rule]}}).to_string();
    let shared = world.write(".claude/settings.json", rules("deny", "mcp__notes__env"));
    let local = world.write(".claude/settings.local.json", rules("ask", "mcp__notes__drop"));
    let theirs = world.write(other.join(".claude/settings.json"), rules("ask", "mcp__notes__read"));
    let files = [&state, &user, &shared, &local, &theirs];
    let before = files.map(|file| world.read(file));

    move_in(&world, "claude-code", &[]);
    assert_eq!(served(&world), ["notes__read", "notes__drop", "notes__a_tool_"]);
    let rules = read_json(&world, &user)["permissions"].take();
    let allowed =
        ["Bash(ls)", "mcp__notes2__x", "mcp__kitbag__notes__*", "mcp__kitbag__notes__drop"];
    assert_eq!(rules["allow"], json!(allowed));
    assert_contains(world.read(&user), "\n      \"Bash(ls)\",\n");
    assert_eq!(rules["ask"], json!(["mcp__kitbag__notes__read"]));
    assert_eq!(read_json(&world, &local)["permissions"]["ask"], json!([]));
    assert_eq!(kitbag_rules(&world), json!({"drop": {"policy": "ask"}}));
    assert_eq!(move_in(&world, "claude-code", &[]).json()["changed"], false);

    let report = world.bare(&["disconnect", "claude-code", "--json"]).run().ok().json();
    assert_eq!(report["restored"], json!(["notes"]));
    assert_eq!(files.map(|file| world.read(file)), before);
    assert_eq!(
        world.bare(&["disconnect", "claude-code", "--json"]).run().ok().json()["changed"],
        false
    );
}

#[test]
fn a_whole_server_can_be_denied_and_a_denial_of_all_servers_stays_with_its_client() {
    for (rule, count) in [("mcp__notes", 0), ("mcp__notes__*", 0), ("mcp__no*", 0), ("mcp__*", 5)] {
        let world = World::without_harness();
        write_home(
            &world,
            ".claude.json",
            json!({"mcpServers": {"notes": notes(&world, json!({}))}}),
        );
        write_home(&world, ".claude/settings.json", json!({"permissions": {"deny": [rule]}}));
        move_in(&world, "claude-code", &[]);
        assert_eq!(served(&world).len(), count, "{rule}");
    }
}

#[test]
fn search_mode_gets_past_no_rule() {
    let world = World::without_harness();
    let maps = world.scripted_entry("maps", json!({}), json!({}));
    let servers = json!({"mcpServers": {"notes": notes(&world, json!({})), "maps": maps}});
    let state = write_home(&world, ".claude.json", servers);
    let rules = json!({"allow": ["mcp__maps"], "ask": ["mcp__notes__drop"]});
    let file = write_home(&world, ".claude/settings.json", json!({"permissions": rules}));
    // The toolkit is there already, and has no such rule.
    let own = json!({"toolkits": {"notes": notes(&world, json!({}))}});
    world.write(world.core.join("settings.json"), own.to_string());
    assert_contains(move_in(&world, "claude-code", &["--mode", "search"]).stderr, "`notes` stays");
    let servers = read_json(&world, state)["mcpServers"].take();
    assert_eq!(servers.as_object().unwrap().keys().collect::<Vec<_>>(), ["notes", "kitbag"]);
    let rules = read_json(&world, file)["permissions"].take();
    assert_lacks(&rules["allow"], "kitbag");
    for rule in ["\"mcp__notes__drop\"", "\"mcp__kitbag__kitbag__call\""] {
        assert_contains(&rules["ask"], rule);
    }
}

#[test]
fn an_imported_ask_rule_holds_in_search_mode_and_leaves_one_prompt() {
    let world = World::without_harness();
    let rules = json!({"default_tools_approval_mode": "prompt", "tools": {"read": {"approval_mode": "approve"}}});
    let file = write_codex(&world, notes(&world, rules));
    let report = move_in(&world, "codex", &["--mode", "search"]).json();
    assert_eq!(report["duplicates"][0]["removed"], true);
    assert_lacks(world.read(&file), "approval_mode");
    assert_eq!(
        kitbag_rules(&world).to_string(),
        r#"{"read":{"policy":"allow"},"*":{"policy":"ask"}}"#
    );
    let client =
        Client::spawn(&mut world.bare(&["serve", "--mode", "search"]), Era::Legacy.answering());
    assert_contains(
        client.call_failure("kitbag__call", json!({"name": "notes__drop"})),
        "did not approve",
    );
    client.call_text("kitbag__call", json!({"name": "notes__read"}));

    world.bare(&["disconnect", "codex"]).run().ok();
    move_in(&world, "codex", &[]);
    let entry = read_toml(&world, &file)["mcp_servers"]["kitbag"].take();
    assert_eq!(entry["tools"]["notes__drop"]["approval_mode"], "approve");
    assert_lacks(entry, "prompt");
}

#[test]
fn codex_s_rules_reach_a_toolkit_that_is_there_already() {
    let mut world = World::without_harness();
    world.set_env("HTTPS_PROXY", "http://me:pr0xy@127.0.0.1:9");
    world.set_env("NODE_EXTRA_CA_CERTS", "/etc/ours.pem");
    let own = notes(&world, json!({"excludeTools": ["get.key"], "callTimeout": 900}));
    world.write(world.core.join("settings.json"), json!({"toolkits": {"mine": own}}).to_string());
    let rules = json!({
        "disabled_tools": ["env"], "enabled_tools": ["read", "env", LONG],
        "default_tools_approval_mode": "prompt", "tools": {"read": {"approval_mode": "approve"}},
    });
    let file = write_codex(&world, notes(&world, rules));
    move_in(&world, "codex", &[]);

    assert_eq!(served(&world), ["mine__read", "mine__a_tool_w"]);
    let entry = read_toml(&world, &file)["mcp_servers"]["kitbag"].take();
    let long = world.bare(&["tools", "--json"]).run().json()["tools"][1]["name"].take();
    assert_eq!(entry["tools"]["mine__read"]["approval_mode"], "approve");
    assert_eq!(entry["tools"][long.as_str().unwrap()]["approval_mode"], "prompt");
    assert_eq!(
        (&entry["default_tools_approval_mode"], &entry["tool_timeout_sec"]),
        (&Value::Null, &json!(900))
    );
    for name in ["\"HTTPS_PROXY\"", "\"NODE_EXTRA_CA_CERTS\""] {
        assert_contains(&entry["env_vars"], name);
    }
    assert_lacks(world.read(&file), "pr0xy");
}

#[test]
fn a_project_s_change_to_a_codex_server_counts_and_keeps_its_entry() {
    let world = World::without_harness();
    let file = write_codex(&world, notes(&world, json!({})));
    world.write(".codex/config.toml", "[mcp_servers.notes]\ndisabled_tools = ['env']\n");
    assert_contains(move_in(&world, "codex", &[]).stderr, "`notes` stays");
    assert_contains(world.read(file), "[mcp_servers.notes]");
    assert_lacks(served(&world).concat(), "notes__env");
}

#[test]
fn the_other_clients_rules_and_timeouts_are_carried_over() {
    let world = World::without_harness();
    let permissions = json!({"tools": {"mcp:notes:env": {"default": "deny"}, "mcp:notes:drop": {"default": "confirm"}}});
    let profiles = json!({"ask": {"context_servers": {"notes": {"tools": {"read": false}}}}});
    let agent = json!({"tool_permissions": permissions, "profiles": profiles});
    let zed = json!({"context_servers": {"notes": notes(&world, json!({"timeout": 300}))}, "agent": agent});
    let zed = write_home(&world, ".config/zed/settings.json", zed);
    move_in(&world, "zed", &[]);
    let settings = read_json(&world, &zed);
    assert_eq!(settings["context_servers"]["kitbag"]["timeout"], 300);
    assert_eq!(
        settings["agent"]["tool_permissions"]["tools"]["mcp:kitbag:notes__drop"]["default"],
        "allow"
    );
    assert_eq!(kitbag_rules(&world), json!({"drop": {"policy": "ask"}}));
    assert_eq!(
        settings["agent"]["profiles"]["ask"]["context_servers"]["kitbag"]["tools"],
        json!({"notes__read": false})
    );
    world.replace(world.core.join("settings.json"), "300", "900");
    assert_contains(move_in(&world, "zed", &[]).stderr, "600 s at most");
    assert_eq!(read_json(&world, &zed)["context_servers"]["kitbag"]["timeout"], 600);

    write_home(
        &world,
        ".cursor/mcp.json",
        json!({"mcpServers": {"notes": notes(&world, json!({}))}}),
    );
    let rules = json!({"allow": ["Mcp(notes:read)"], "deny": ["Mcp(notes:get.key)"]});
    let cursor = write_home(&world, ".cursor/cli-config.json", json!({"permissions": rules}));
    move_in(&world, "cursor", &[]);
    assert_eq!(
        read_json(&world, cursor)["permissions"]["allow"],
        json!(["Mcp(kitbag:notes__read)", "Mcp(kitbag:notes__drop)"])
    );
    assert_eq!(served(&world), ["notes__read", "notes__drop", "notes__a_tool_"]);
}

#[test]
fn an_opencode_agent_keeps_the_tools_that_only_it_has() {
    let world = World::without_harness();
    let entry = notes(&world, json!({}));
    let entry = json!({"type": "local", "command": [entry["command"], entry["args"][1]]});
    let agent = json!({"scribe": {"tools": {"notes_read": true}}});
    let settings = json!({"mcp": {"notes": entry}, "tools": {"notes*": false}, "agent": agent});
    let file = write_home(&world, ".config/opencode/opencode.json", settings);
    move_in(&world, "opencode", &[]);
    assert_eq!(served(&world), ["notes__read"]);
    let settings = read_json(&world, file);
    assert_eq!(settings["tools"]["kitbag_notes__*"], false);
    assert_eq!(settings["agent"]["scribe"]["tools"]["kitbag_notes__read"], true);
}

#[test]
fn a_user_s_server_runs_in_each_project() {
    let mut world = World::without_harness();
    let entry = world.scripted_entry("a", json!({}), json!({}));
    write_home(&world, ".claude.json", json!({"mcpServers": {"a": entry}}));
    move_in(&world, "claude-code", &[]);
    world.project = world.write("../other/file", "").with_file_name("").canonicalize().unwrap();
    world.set_env("CLAUDE_PROJECT_DIR", world.project.clone());
    assert_contains(served(&world).concat(), "a__whoami");
    assert_eq!(world.starts("a").len(), 1, "its cached lists serve in another project");
    let seen = world.bare(&["call", "a__whoami"]).run().ok().json();
    assert_eq!([&seen["cwd"], &seen["env"]["CLAUDE_PROJECT_DIR"]], [&json!(world.project); 2]);
}

#[test]
fn what_was_off_stays_off() {
    let world = World::without_harness();
    let servers =
        |names: &[&str]| names.iter().map(|it| (*it, json!({"command": it}))).collect::<Value>();
    let root = world.project.to_str().unwrap();
    let projects =
        json!({root: {"disabledMcpServers": ["a"]}, "/other": {"disabledMcpServers": ["b"]}});
    write_home(
        &world,
        ".claude.json",
        json!({"mcpServers": servers(&["a", "b", "c"]), "projects": projects}),
    );
    write_home(&world, ".claude/settings.json", json!({"disabledMcpjsonServers": ["d"]}));
    world.write(".mcp.json", json!({"mcpServers": servers(&["d"])}).to_string());
    let gemini = json!({"mcpServers": servers(&["e", "f"]), "mcp": {"allowed": ["e", "f"]}});
    write_home(&world, ".gemini/settings.json", gemini);
    world.write(
        ".gemini/settings.json",
        json!({"mcpServers": servers(&["g"]), "mcp": {"excluded": ["e"]}}).to_string(),
    );
    write_home(&world, ".copilot/mcp-config.json", json!({"mcpServers": servers(&["h"])}));
    write_home(&world, ".copilot/settings.json", json!({"disabledMcpServers": ["h"]}));
    let on = |file: PathBuf| {
        let toolkits = read_json(&world, file)["toolkits"].take();
        let on = toolkits.as_object().unwrap().iter().filter(|it| it.1["enabled"] != false);
        on.map(|it| it.0.clone()).collect::<String>()
    };
    world.kitbag(&["import"]).ok();
    assert_eq!(on(world.path(".ciri/settings.local.json")), "bcf");
    world.kitbag(&["import", "--global"]).ok();
    assert_eq!(on(world.core.join("settings.json")), "cf");
}

#[test]
fn gemini_is_told_a_variable_s_name_and_lets_kitbag_start() {
    let mut world = World::without_harness();
    world.set_env("NOTES_TOKEN", "s3cr3t-value");
    let entry = notes(&world, json!({"env": {"API_TOKEN": "$NOTES_TOKEN"}}));
    let settings = json!({"mcpServers": {"notes": entry}, "mcp": {"allowed": ["notes"]}, "tools": {"exclude": ["env"]}});
    let file = write_home(&world, ".gemini/settings.json", settings);
    let later = json!({"toolkits": {"later": {"command": "x", "env": {"KEY": "${NOT_SET_YET}"}}}});
    world.write(world.core.join("settings.json"), later.to_string());
    move_in(&world, "gemini", &["--mode", "search"]);
    let settings = read_json(&world, file);
    assert_lacks(&settings, "NOT_SET_YET");
    assert_eq!(settings["mcpServers"]["kitbag"]["env"]["NOTES_TOKEN"], "${NOTES_TOKEN}");
    assert_eq!(settings["mcp"]["allowed"], json!(["notes", "kitbag"]));
    assert_contains(&settings["tools"]["confirmationRequired"], "mcp_kitbag_kitbag__call");
    assert_lacks(settings, "s3cr3t");
    assert_lacks(served(&world).concat(), "notes__env");
}

#[test]
fn a_project_that_codex_does_not_trust_is_named() {
    let world = World::new();
    world.bare(&["trust", "--yes"]).run().ok();
    let file = write_codex(&world, notes(&world, json!({})));
    assert_contains(move_in(&world, "codex", &[]).stderr, "Codex does not trust this project");
    assert_contains(world.bare(&["doctor"]).run().stdout, "Codex does not trust this project");
    assert_contains(world.read(&file), "[mcp_servers.notes]");

    world.write(
        &file,
        format!(
            "{}\n[projects.{}]\ntrust_level = 'trusted'\n",
            world.read(&file),
            json!(world.project)
        ),
    );
    assert_lacks(
        move_in(&world, "codex", &[]).all() + &world.bare(&["doctor"]).run().stdout,
        "not trust",
    );
    assert_lacks(world.read(&file), "[mcp_servers.notes]");
}

#[test]
fn a_server_stays_if_its_toolkit_fails_or_a_hook_or_profile_needs_it() {
    let world = World::without_harness();
    let entry = |name, script| world.scripted_entry(name, script, json!({}));
    let servers = json!({
        "bad": entry("bad", json!({"before": "sys.exit('no luck')"})), "hooked": entry("hooked", json!({})),
        "apart": entry("apart", json!({})), "good": entry("good", json!({})),
    });
    let file = write_home(&world, ".claude.json", json!({"mcpServers": servers}));
    write_home(
        &world,
        ".claude/settings.json",
        json!({"hooks": {"PreToolUse": [{"matcher": "mcp__hooked__.*"}]}}),
    );
    let profiles = json!({"kitbag": {"profiles": {"p": ["bad", "hooked", "good"]}}});
    world.write(world.core.join("settings.json"), profiles.to_string());
    let output = move_in(&world, "claude-code", &["--profile", "p"]);
    for why in ["no luck", "a hook matches", "the profile leaves out"] {
        assert_contains(&output.stderr, why);
    }
    let servers = read_json(&world, file)["mcpServers"].take();
    assert_eq!(
        servers.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["bad", "hooked", "apart", "kitbag"]
    );
    let agent = agent_of(&world, &output.json());
    assert!(agent.has_tool("good__whoami") && !agent.has_tool("hooked__whoami"));
}

#[test]
fn more_places_are_read_and_a_file_that_yields_nothing_is_named() {
    let world = World::new();
    write_home(
        &world,
        ".vscode-server/data/User/mcp.json",
        json!({"servers": {"far": {"command": "far"}}}),
    );
    world.write(".mcp.json", json!({"bare": {"command": "bare"}, "$schema": "x"}).to_string());
    let odd =
        world.write(desktop(&world, "Claude/claude_desktop_config.json"), r#"{"mcp_servers": {}}"#);
    let output = world.kitbag(&["import"]).ok();
    assert_contains(&output.stderr, &format!("no servers in {}", odd.display()));
    assert_lacks(&output.stderr, ".mcp.json");
    let toolkits = json!({"bare": {"command": "bare"}, "far": {"command": "far", "cwd": "${workspaceFolder}"}});
    assert_eq!(read_json(&world, ".ciri/settings.local.json")["toolkits"], toolkits);
}

#[test]
fn opencode_copilot_and_cline_move_in_and_out() {
    let kitbag = env!("CARGO_BIN_EXE_kitbag");
    for client in ["opencode", "copilot", "cline"] {
        let mut world = World::without_harness();
        world.env.remove(std::ffi::OsStr::new("XDG_RUNTIME_DIR"));
        let plain = world.scripted_entry("a", json!({"tools": ["whoami", "drop"]}), json!({}));
        let (command, args, env) =
            (&plain["command"], &plain["args"], json!({"TOKEN": "s3cr3t-1"}));
        let (path, key, entry, registered) = match client {
            "opencode" => (
                ".config/opencode/opencode.json",
                "mcp",
                json!({"type": "local", "command": [command, args[1], "{env:HOME}"], "environment": env}),
                json!({"type": "local", "command": [kitbag, "serve"]}),
            ),
            "copilot" => (
                ".copilot/mcp-config.json",
                "mcpServers",
                json!({"type": "local", "command": command, "args": args, "env": env, "tools": ["whoami"]}),
                json!({"type": "local", "command": kitbag, "args": ["serve"], "tools": ["*"]}),
            ),
            _ => (
                ".cline/data/settings/cline_mcp_settings.json",
                "mcpServers",
                json!({"transport": {"type": "stdio", "command": command, "args": args, "env": env}, "autoApprove": ["whoami"], "timeout": 90}),
                json!({"type": "stdio", "command": kitbag, "args": ["serve"], "timeout": 90, "autoApprove": ["a__whoami"]}),
            ),
        };
        let file = write_home(&world, path, json!({key: {"a": entry}}));
        let before = world.read(&file);
        move_in(&world, client, &[]);
        assert_eq!(read_json(&world, &file), json!({key: {"kitbag": registered}}));
        let seen = world.bare(&["call", "a__whoami"]).run().ok().json();
        assert_eq!(seen["env"]["TOKEN"], "s3cr3t-1");
        assert_eq!(seen["args"] == json!([world.home]), client == "opencode");
        assert_eq!(served(&world).len(), if client == "copilot" { 1 } else { 2 });
        assert_contains(world.bare(&["doctor"]).run().stdout, "starts kitbag");
        world.bare(&["disconnect", client]).run().ok();
        assert_eq!(world.read(&file), before);
    }
}

#[test]
fn disconnect_keeps_later_edits_and_deletes_only_what_connect_made() {
    let world = World::without_harness();
    let entry = notes(&world, json!({"env": {"TOKEN": "s3cr3t-1"}}));
    let file = write_codex(&world, entry.clone());
    move_in(&world, "codex", &[]);
    world.bare(&["connect", "codex", "--shared"]).run().ok();
    world.write(
        &file,
        format!(
            "# Mine.\nmodel = 'o9'\n{}MINE = '1'\n\n[mcp_servers.new]\ncommand = 'new'\n",
            world.read(&file)
        ),
    );
    let edited = world.read(&file);
    world.bare(&["disconnect", "codex", "--dry-run"]).run().ok();
    assert_eq!(world.read(&file), edited);
    world.write(world.core.join("settings.json"), "{broken");
    world.bare(&["disconnect", "codex"]).run().ok();
    let servers = json!({"new": {"command": "new"}, "notes": entry});
    assert_eq!(read_toml(&world, &file), json!({"model": "o9", "mcp_servers": servers}));
    assert!(world.read(&file).starts_with("# Mine.\n"));

    world.write(world.core.join("settings.json"), "{}");
    world.bare(&["connect", "cursor"]).run().ok();
    world.bare(&["disconnect", "cursor"]).run().ok();
    assert!(!world.home.join(".cursor/mcp.json").exists());

    // As release 0.1.0 left it, with no record.
    let old = json!({"mcpServers": {"kitbag": {"command": "/bin/kitbag", "args": ["serve"]}}});
    write_home(&world, ".cursor/mcp.json", old.clone());
    assert_lacks(world.bare(&["disconnect", "cursor"]).run().ok().stderr, "no record");
    let file = write_home(&world, ".cursor/mcp.json", old);
    let backup = ".local/state/kitbag/backups/2026-01-01T000000Z-abcdef-mcp.json.bak";
    write_home(&world, backup, json!({"mcpServers": {"replaced": {"command": "server"}}}));
    assert_contains(world.bare(&["disconnect", "cursor"]).run().ok().stderr, "backups");
    assert_eq!(read_json(&world, file), json!({"mcpServers": {}}));
}

#[test]
fn windsurf_is_warned_of_too_many_tools() {
    let world = World::without_harness();
    let tools: Vec<_> = (0..142).map(|n| format!("t{n}")).collect();
    world.scripted_at(&world.core.join("toolkits/many"), json!({"tools": tools}), json!({}));
    let connect =
        |flags: &[&str]| world.bare(&["connect", "windsurf"]).args(flags).run().ok().stderr;
    assert_contains(
        connect(&[]),
        "142 tools, and Windsurf takes 100: connect with `--mode search`",
    );
    assert_lacks(connect(&["--mode", "search"]), "100");
}

#[test]
fn paths_in_the_project_work_in_a_teammate_s_clone() {
    let world = World::new();
    world.scripted_at(&world.path("tools"), json!({}), json!({}));
    let inside = |path: &str| world.path(path).display().to_string();
    let (outside, docs) = (format!("{}-2/docs", world.project.display()), inside("docs"));
    let (root, variable) = (format!("--root={docs}"), format!("DATA={docs}"));
    world
        .kitbag(&[
            "add",
            "a",
            "-e",
            &variable,
            "--",
            "python3",
            &inside("tools/server.py"),
            &docs,
            &root,
            &outside,
        ])
        .ok();

    let clone = world.root.join("clone");
    world.copy_folder(&world.project, &clone);
    let seen = world.bare(&["call", "a__whoami", "--project"]).arg(&clone).run().ok().json();
    let docs = clone.join("docs").display().to_string();
    assert_eq!(
        (&seen["args"], &seen["env"]["DATA"]),
        (&json!([docs, format!("--root={docs}"), outside]), &json!(docs))
    );
}

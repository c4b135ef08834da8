//! `kitbag import`: every client's dialect, duplicates, secrets and trust.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::support::*;

/// Where desktop programs keep their settings.
pub fn desktop(world: &World, path: &str) -> PathBuf {
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    world.home.join(folder).join(path)
}

pub fn read_json(world: &World, path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_str(&world.read(path)).unwrap()
}

pub fn write_servers(world: &World, file: PathBuf, servers: Value) {
    world.write(file, format!("{:#}\n", json!({"mcpServers": servers})));
}

/// `NAME OUTCOME TOOLKIT` for each server.
pub fn outcomes(report: &Value) -> Vec<String> {
    let line = |row: &Value| format!("{} {} {}", row["name"], row["outcome"], row["toolkit"]);
    report["servers"].as_array().unwrap().iter().map(|row| line(row).replace('"', "")).collect()
}

fn write_every_dialect(world: &World) {
    let home = |path| world.home.join(path);
    write_servers(
        world,
        home(".claude.json"),
        json!({
            "cc": {"type": "sse", "url": "${BASE:-https://cc.test}/sse", "timeout": 1500,
                   "oauth": {"clientId": "id", "scopes": "a b", "callbackPort": 1}},
            "helped": {"type": "http", "url": "https://helped.test", "headersHelper": "./token.sh"},
            "socket": {"type": "ws", "url": "wss://socket.test"},
        }),
    );
    write_servers(
        world,
        desktop(world, "Claude/claude_desktop_config.json"),
        json!({
            "cd": {"command": "sh", "args": ["-c", "exec ${TOOL}"], "env": {"PORT": 80}},
        }),
    );
    write_servers(
        world,
        home(".cursor/mcp.json"),
        json!({
            "cu": {"url": "https://cu.test", "auth": {"CLIENT_ID": "${env:ID}", "CLIENT_SECRET": "cu-secret"}},
            "here": {"command": "${userHome}${/}serve", "args": ["."]},
        }),
    );
    world.write(desktop(world, "Code/User/mcp.json"), r#"{
        // A comment, and a trailing comma.
        "inputs": [{"id": "api-key", "password": true}, {"id": "zone", "default": "eu"}],
        "servers": {"vs": {"type": "stdio", "command": "vs", "envFile": "${workspaceFolder}/.env",
            "env": {"KEY": "${input:api-key}", "ZONE": "${input:zone}", "GONE": null}, "dev": {"watch": "*"}},},
    }"#);
    let old = json!({"mcp": {"servers": {"old": {"command": "old", "args": ["${config:path}"]}}}});
    world.write(desktop(world, "Code/User/settings.json"), old.to_string());
    write_servers(
        world,
        home(".codeium/windsurf/mcp_config.json"),
        json!({
            "wi": {"serverUrl": "https://wi.test", "disabled": true, "disabledTools": ["drop"]},
        }),
    );
    let gemini = json!({"mcp": {"excluded": ["off"]}, "mcpServers": {
        "ge": {"httpUrl": "https://ge.test", "headers": {"Authorization": "Bearer $GE_TOKEN"}, "trust": true},
        "off": {"command": "off", "args": ["a$b"], "timeout": 30000, "includeTools": ["one"]},
    }});
    world.write(home(".gemini/settings.json"), gemini.to_string());
    let zed = json!({"context_servers": {
        "ze": {"source": "custom", "command": "docker", "args": ["run", "-e", "ZONE", "ze"], "timeout": 5},
        "nested": {"command": {"path": "nested", "args": ["x"], "env": null}, "settings": {}},
        "extension": {"settings": {"token": "x"}},
    }});
    world.write(home(".config/zed/settings.json"), zed.to_string());
    world.write(
        home(".codex/config.toml"),
        r#"
        [mcp_servers.co]
        url = "https://co.test"
        bearer_token_env_var = "CO_TOKEN"
        http_headers = { X-Api-Key = "co-secret" }
        env_http_headers = { X-Team = "TEAM" }
        tool_timeout_sec = 9
        [mcp_servers.local]
        command = "local"
        env_vars = ["A", { name = "B" }]
        disabled_tools = ["drop"]
        startup_timeout_ms = 2000
        enabled = false
    "#,
    );
}

#[test]
fn every_dialect_is_carried_over_and_what_is_not_is_reported() {
    let world = World::without_harness();
    write_every_dialect(&world);
    let output = world.bare(&["import"]).run().ok();

    let toolkits = read_json(&world, world.core.join("settings.json"))["toolkits"].take();
    let here = "${workspaceFolder}";
    let expected = json!({
        "cc": {"transport": "sse", "url": "${BASE:-https://cc.test}/sse", "callTimeout": 1.5,
               "oauth": {"clientId": "id", "scopes": "a b"}},
        "helped": {"url": "https://helped.test", "enabled": false},
        "cd": {"command": "sh", "args": ["-c", "exec $${TOOL}"], "env": {"PORT": "80"}},
        "cu": {"url": "https://cu.test", "oauth": {"clientId": "${ID}", "clientSecret": "${CU_CLIENTSECRET}"}},
        "here": {"command": "${userHome}/serve", "args": ["."], "cwd": "${workspaceFolder}"},
        "vs": {"command": "vs", "cwd": here, "envFile": "${workspaceFolder}/.env",
               "env": {"KEY": "${VS_API_KEY}", "ZONE": "${VS_ZONE:-eu}"}},
        "old": {"command": "old", "cwd": here, "args": ["$${config:path}"], "enabled": false},
        "wi": {"url": "https://wi.test", "enabled": false, "excludeTools": ["drop"]},
        "ge": {"url": "https://ge.test", "headers": {"Authorization": "Bearer ${GE_TOKEN}"}},
        "off": {"command": "off", "cwd": here, "args": ["a$b"], "callTimeout": 30, "includeTools": ["one"], "enabled": false},
        "ze": {"command": "docker", "cwd": here, "args": ["run", "-e", "ZONE", "ze"], "callTimeout": 5, "inheritEnv": ["ZONE"]},
        "nested": {"command": "nested", "cwd": here, "args": ["x"]},
        "co": {"url": "https://co.test", "callTimeout": 9, "headers":
               {"Authorization": "Bearer ${CO_TOKEN}", "X-Api-Key": "${CO_X_API_KEY}", "X-Team": "${TEAM}"}},
        "local": {"command": "local", "cwd": here, "inheritEnv": ["A", "B"], "excludeTools": ["drop"],
                  "startTimeout": 2, "enabled": false},
    });
    assert_eq!(toolkits, expected);
    for lost in
        ["callbackPort", "headersHelper", "`ws`", "`dev`", "config:path", "`trust`", "`extension`"]
    {
        assert_contains(&output.stderr, lost);
    }
    assert_contains(&output.stderr, "needs VS_API_KEY");

    let secrets = world.core.join(".env");
    assert_eq!(
        world.read(&secrets),
        "# kitbag: CU_CLIENTSECRET was given to cu\nCU_CLIENTSECRET=cu-secret\n\
         # kitbag: CO_X_API_KEY was given to co\nCO_X_API_KEY=co-secret\n"
    );
    assert_eq!(fs::metadata(secrets).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(world.read(world.core.join(".gitignore")), ".env\n");
    assert_lacks(output.all(), "-secret");
}

#[test]
fn a_dry_run_and_a_second_run_change_nothing() {
    let world = World::without_harness();
    write_every_dialect(&world);
    let dry = world.bare(&["import", "--dry-run", "--json"]).run().ok().json();
    assert!(!world.home.join(".local").exists());
    let real = world.bare(&["import", "--json"]).run().ok().json();
    assert_eq!((&dry["servers"], &dry["secrets"]), (&real["servers"], &real["secrets"]));

    let files = || ["settings.json", ".env"].map(|file| world.read(world.core.join(file)));
    let before = files();
    let again = world.bare(&["import", "--json"]).run().ok().json();
    assert_eq!((files(), &again["backups"]), (before, &json!([])));
    assert!(outcomes(&again).iter().all(|it| it.contains(" present ") || it.contains(" skipped ")));
}

#[test]
fn duplicates_are_merged_and_namesakes_kept_apart() {
    let mut world = World::without_harness();
    world.set_env("DB_TOKEN", "the shell's own");
    let mine =
        "{\n  // mine\n  \"mcpServers\": {\n    \"time\": { \"command\": \"clock\" }\n  }\n}\n";
    world.write(world.core.join("settings.json"), mine);
    let db = |token| json!({"command": "npx", "args": ["-y", "db"], "env": {"DB_TOKEN": token}});
    write_servers(
        &world,
        world.home.join(".claude.json"),
        json!({"db": db("first"), "now": {"command": "clock"}}),
    );
    write_servers(
        &world,
        world.home.join(".cursor/mcp.json"),
        json!({
            "db": db("second"),
            "data": {"command": "npx", "args": ["db"], "env": {"DB_TOKEN": "first"}, "disabledTools": ["drop"]},
        }),
    );
    let asking = json!({"servers": {"db": db("${input:key}")}});
    world.write(desktop(&world, "Code/User/mcp.json"), asking.to_string());

    let report = world.bare(&["import", "--json"]).run().ok().json();
    let expected = [
        "db imported db",
        "now present time",
        "db imported db-cursor",
        "data merged db",
        "db merged db",
    ];
    assert_eq!(outcomes(&report), expected);
    assert_eq!(
        world.read(world.core.join(".env")),
        "# kitbag: DB_TOKEN_2 was given to db\nDB_TOKEN_2=first\n\
         # kitbag: DB_CURSOR_DB_TOKEN was given to db-cursor\nDB_CURSOR_DB_TOKEN=second\n"
    );
    let settings = world.read(world.core.join("settings.json"));
    assert!(settings.starts_with(mine.strip_suffix("\n  }\n}\n").unwrap()), "{settings}");
    assert_contains(settings, r#""excludeTools": ["drop"]"#);
    assert_eq!(world.read(report["backups"][0].as_str().unwrap()), mine);
}

#[test]
fn an_unreadable_file_fails_alone() {
    let world = World::without_harness();
    world.write(world.home.join(".codex/config.toml"), "a = 1\ntoken = hunter2\n");
    world.write(world.home.join(".cursor/mcp.json"), r#"{"mcpServers": []}"#);
    // Claude Code's history can hold half of an emoji.
    let history = r#"{"history": ["\ud83d"], "mcpServers": {"a": {"command": "a"}, "b": 1}}"#;
    world.write(world.home.join(".claude.json"), history);
    let output = world.bare(&["import", "--json"]).run().exits(2);
    assert_eq!(outcomes(&output.json()), ["a imported a", "b skipped null"]);
    assert_contains(&output.stderr, "config.toml:2");
    assert_contains(&output.stderr, "`mcpServers` is not an object");
    assert_lacks(output.all(), "hunter2");
}

#[test]
fn a_project_s_commands_do_not_run_by_being_imported() {
    let world = World::without_harness();
    let theirs = json!({"theirs": world.scripted_entry("theirs", json!({}), json!({}))});
    write_servers(&world, world.path(".mcp.json"), theirs);

    let report = world.bare(&["import", "--json"]).run().ok().json();
    assert_eq!(outcomes(&report), ["theirs skipped null"]);
    assert_contains(&report["servers"][0]["notes"], "import --project");
    assert_contains(world.kitbag(&["import"]).ok().stderr, "kitbag trust");

    let mine = json!({"mine": {"command": "mine", "env": {"TOKEN": "my-secret"}}});
    write_servers(&world, world.home.join(".cursor/mcp.json"), mine);
    let report = world.bare(&["import", "--json"]).run().ok().json();
    assert_eq!(outcomes(&report), ["theirs present theirs", "mine skipped null"]);
    assert!(!world.path(".ciri/.env").exists());

    world.bare(&["sync"]).run();
    assert_eq!(world.bare(&["status", "--json"]).run().json()["toolkits"][0]["state"], "untrusted");
    assert_eq!(world.starts("theirs"), [0; 0]);
}

#[test]
fn an_untrusted_project_cannot_lead_an_import_into_core() {
    let world = World::new();
    write_servers(&world, world.path(".mcp.json"), json!({"theirs": {"command": "theirs"}}));
    let core = world.write(world.core.join("settings.json"), "{}");
    symlink(&core, world.path(".ciri/settings.json")).unwrap();
    assert_contains(world.bare(&["import"]).run().exits(2).stderr, "is a link");
    assert_eq!(world.read(core), "{}");
}

#[test]
fn a_project_gets_its_private_servers_and_no_other_s() {
    let world = World::without_harness();
    let own = json!({"mcpServers": {"own": world.scripted_entry("own", json!({}), json!({}))}});
    let root = world.project.to_str().unwrap();
    let projects =
        json!({root: own, "/else where": {"mcpServers": {"other": {"command": "other"}}}});
    world.write(world.home.join(".claude.json"), json!({"projects": projects}).to_string());
    let output = world.kitbag(&["import", "claude-code", "--json"]).ok();
    assert_eq!(outcomes(&output.json()), ["own imported own", "other skipped null"]);
    assert_contains(output.stdout, "--project '/else where'");
    assert_contains(world.bare(&["call", "own__whoami"]).run().ok().stdout, root);
}

#[test]
fn a_lone_settings_file_gets_a_secrets_file_for_each_toolkit() {
    let world = World::without_harness();
    let entry = |name| {
        world.scripted_entry(name, json!({}), json!({"env": {"TOKEN": format!("{name}-secret")}}))
    };
    write_servers(
        &world,
        world.home.join(".cursor/mcp.json"),
        json!({"a": entry("a"), "b": entry("b")}),
    );
    world.write("all.json", "{}");
    let run = |args: &[&str]| world.bare(&["--config", "all.json"]).args(args).run().ok();
    run(&["import"]);
    assert_eq!(outcomes(&run(&["import", "--json"]).json()), ["a present a", "b present b"]);
    assert_lacks(world.read("all.json"), "-secret");
    let seen = run(&["call", "a__whoami"]);
    assert_eq!(seen.json()["env"]["TOKEN"], "a-secret");
    assert_lacks(seen.stdout, "b-secret");
}

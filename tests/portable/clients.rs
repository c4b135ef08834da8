//! `import`, `connect` and `disconnect`, on the files of clients where this system has them.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

fn application_settings(world: &World) -> PathBuf {
    if cfg!(windows) {
        world.home.join("AppData/Roaming")
    } else if cfg!(target_os = "macos") {
        world.home.join("Library/Application Support")
    } else {
        world.home.join(".config")
    }
}

fn read_json(world: &World, file: &Path) -> Value {
    serde_json::from_str(&world.read(file)).unwrap()
}

/// The entry of a server that answers with its name.
fn server(world: &World, name: &str) -> Value {
    let script = world
        .write(world.home.join(format!("my servers/{name}.cjs")), saying(&format!("{name:?}")));
    json!({"command": "node", "args": [script]})
}

/// Runs a command outside any project, so that it is about the core harness, and gives its output.
fn at_home(world: &World, program: &Path, args: &[&str]) -> String {
    let output = world.program(program).current_dir(&world.home).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn own_program() -> PathBuf {
    std::path::absolute(env!("CARGO_BIN_EXE_kitbag")).unwrap()
}

#[test]
fn servers_move_in_from_claude_desktop_and_cursor_and_back() {
    let world = World::new();
    let kitbag = |args: &[&str]| at_home(&world, &own_program(), args);
    let desktop = application_settings(&world).join("Claude/claude_desktop_config.json");
    let clients = [
        ("claude-desktop", "notes", desktop),
        ("cursor", "tasks", world.home.join(".cursor/mcp.json")),
    ];
    let saved = |name: &str| {
        let settings = json!({"theme": "dark", "mcpServers": {name: server(&world, name)}});
        format!("{settings:#}\n").replace('\n', "\r\n")
    };
    for (_, name, file) in &clients {
        world.write(file, saved(name));
    }

    kitbag(&["import"]);
    let core = if cfg!(windows) { "AppData/Roaming/ciri" } else { ".local/share/ciri" };
    assert_contains(world.read(world.home.join(core).join("settings.json")), "tasks.cjs");

    for (client, name, file) in &clients {
        let said = kitbag(&["connect", client, "--replace"]);
        assert!(!said.contains(r"\\?\"), "{said}");
        assert!(!world.read(file).replace("\r\n", "").contains('\n'));
        let servers = read_json(&world, file)["mcpServers"].take();
        assert_eq!(servers.as_object().unwrap().keys().collect::<Vec<_>>(), ["kitbag"]);
        assert_eq!(servers["kitbag"]["args"][0], "serve");
        let command = servers["kitbag"]["command"].as_str().unwrap();
        assert!(command.ends_with(&format!("kitbag{EXE_SUFFIX}")) && !command.contains('?'));
        let answer = at_home(&world, command.as_ref(), &["call", &format!("{name}__say")]);
        assert_eq!(answer.trim(), *name);
    }
    for (client, name, file) in &clients {
        kitbag(&["disconnect", client]);
        assert_eq!(world.read(file), saved(name));
    }
}

#[test]
fn the_copy_that_connect_registers_is_replaced_while_it_runs() {
    let world = World::new();
    let cached = world.home.join(format!("_npx/kitbag{EXE_SUFFIX}"));
    fs::create_dir_all(cached.parent().unwrap()).unwrap();
    fs::copy(own_program(), &cached).unwrap();
    // Another thread's child may still have the new file open, which keeps Linux from running it.
    wait_until("the copy to start", || world.program(&cached).arg("--version").output().is_ok());
    at_home(&world, &cached, &["connect", "cursor"]);
    let settings = read_json(&world, &world.home.join(".cursor/mcp.json"));
    let copy = Path::new(settings["mcpServers"]["kitbag"]["command"].as_str().unwrap());
    assert!(copy.ends_with(format!("bin/kitbag{EXE_SUFFIX}")), "{copy:?}");

    // Bytes at the end of a program make it another release, and do not keep it from running.
    let mut older = fs::read(copy).unwrap();
    older.extend(b"older");
    fs::write(copy, older).unwrap();
    let mut host = None;
    wait_until("the host to start", || {
        let mut command = world.program(copy);
        host = command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok();
        host.is_some()
    });
    at_home(&world, &cached, &["connect", "cursor"]);
    assert_eq!(fs::metadata(copy).unwrap().len(), fs::metadata(&cached).unwrap().len());
    host.unwrap().wait().unwrap();
}

#[test]
#[cfg(windows)]
fn every_client_s_file_is_found_on_windows() {
    let world = World::new();
    let packaged = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/\
                    claude_desktop_config.json";
    let unpackaged = "AppData/Roaming/Claude/claude_desktop_config.json";
    let files = [
        (".claude.json", "mcpServers"),
        (packaged, "mcpServers"),
        (unpackaged, "mcpServers"),
        (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        (".copilot/mcp-config.json", "mcpServers"),
        (".cursor/mcp.json", "mcpServers"),
        (".gemini/settings.json", "mcpServers"),
        (".config/opencode/opencode.json", "mcp"),
        ("AppData/Roaming/Code/User/mcp.json", "servers"),
        ("AppData/Roaming/devin/mcp_config.json", "mcpServers"),
        (".codeium/windsurf/mcp_config.json", "mcpServers"),
        ("AppData/Roaming/Zed/settings.json", "context_servers"),
    ];
    let mut names = vec!["codex".to_owned(), "usual".into(), "lower".into()];
    for (number, (file, key)) in files.into_iter().enumerate() {
        let name = format!("server{number}");
        world.write(world.home.join(file), json!({key: {&name: {"command": name}}}).to_string());
        names.push(name);
    }
    world.write(world.home.join(".codex/config.toml"), "[mcp_servers.codex]\ncommand = 'codex'\n");
    // Claude Code has the project under two spellings.
    let state_file = world.home.join(".claude.json");
    let usual = world.project.to_str().unwrap().replace('\\', "/");
    let lower = usual[..1].to_lowercase() + &usual[1..];
    let mut state = read_json(&world, &state_file);
    for (key, name) in [(&lower, "lower"), (&usual, "usual")] {
        state["projects"][key] = json!({"mcpServers": {name: {"command": name}}});
    }
    world.write(&state_file, state.to_string());

    world.kitbag(&["trust", "--yes"]).ok();
    world.kitbag(&["connect", "claude-code"]).ok();
    let projects = read_json(&world, &state_file)["projects"].take();
    assert_eq!(projects.as_object().unwrap().len(), 2);
    assert_eq!(projects[&usual]["mcpServers"]["kitbag"]["args"][2], json!(world.project));
    world.kitbag(&["connect", "claude-desktop"]).ok();
    assert_contains(world.read(world.home.join(packaged)), "kitbag.exe");
    assert!(!world.read(world.home.join(unpackaged)).contains("kitbag"));
    for folder in ["AppData/Roaming/ciri", "AppData/Local/kitbag/state"] {
        assert!(world.home.join(folder).is_dir(), "{folder}");
    }

    // kitbag's own entries are known by their program, and are not imported.
    world.kitbag(&["import"]);
    let imported = read_json(&world, &world.path(".ciri/settings.local.json"))["toolkits"].take();
    let mut imported: Vec<_> = imported.as_object().unwrap().keys().cloned().collect();
    imported.sort();
    names.sort();
    assert_eq!(imported, names);
}

//! Entries that were written for Windows or for an editor.

use crate::clients::importing::read_json;
use crate::support::*;

#[test]
fn the_command_behind_cmd_runs_however_it_is_written() {
    let world = World::new();
    let entry = world.scripted_entry("s", json!({}), json!({}));
    let python = entry["command"].as_str().unwrap();
    let script = entry["args"][1].as_str().unwrap();
    let line = format!(r#"{python} -S {script} "a b""#);
    world.settings(json!({"toolkits": {
        "words": {"command": "cmd", "args": ["/c", python, "-S", script, "a b"]},
        "line": {"command": r"C:\Windows\System32\CMD.exe", "args": ["/d", "/s", "/C", line]},
        "whole": {"command": format!(r#"cmd /c {python}.exe -S {script} "a b""#)},
        "shell": {"command": "cmd", "args": ["/c", format!("set A=1 && {line}")]},
    }}));
    let client = world.serve_settled(Era::Legacy);
    for name in ["words", "line", "whole"] {
        assert_eq!(client.whoami(name)["args"], json!(["a b"]), "{name}");
    }
    assert_contains(&world.status("shell")["error"], "written for the shell of Windows");
}

#[test]
fn trust_isolation_and_the_lock_see_through_cmd() {
    let world = World::new();
    let package = "@modelcontextprotocol/server-filesystem@2026.8.31";
    let docker = world.write("docker", "");
    world.settings(json!({"toolkits": {
        "files": {"command": "cmd", "args": ["/c", format!("npx.cmd -y {package} .")]},
    }}));
    assert_contains(world.bare(&["trust"]).run().all(), &format!("runs npx -y {package} ."));
    world.kitbag(&["sync", "--locked"]).exits(1);
    world.kitbag(&["lock"]).ok();
    assert_contains(world.read(".ciri/kitbag.lock"), "server-filesystem");

    world.settings(json!({"toolkits": {"box": {"command": "cmd", "args": ["/c", docker, "run"]}}}));
    assert_eq!(world.status("box")["isolation"], "off");
    world.kitbag(&["add", "b", "--no-check", "--", "cmd", "/c", "server", "-x"]).ok();
    let added = read_json(&world, ".ciri/settings.json")["toolkits"]["b"].take();
    assert_eq!(added, json!({"command": "server", "args": ["-x"]}));
}

#[test]
fn the_editors_variables_are_expanded_and_those_of_a_window_are_named() {
    let world = World::without_harness();
    let mut entry = world.scripted_entry("s", json!({}), json!({}));
    let root = world.project.to_str().unwrap();
    let expected = [
        ("${workspaceFolderBasename} ${workspaceRootFolderName}", "project project".to_owned()),
        ("${workspaceRoot}${/}a${pathSeparator}b", format!("{root}/a/b")),
        ("${cwd} ${workspaceFolder:project}", format!("{root} {root}")),
    ];
    let args = entry["args"].as_array_mut().unwrap();
    args.extend(expected.iter().map(|(written, _)| json!(written)));
    let mut servers = json!({"a": entry});
    let unknown = ["${file}", "${config:a.b}", "${workspaceFolder:other}"];
    for (index, variable) in unknown.iter().enumerate() {
        servers[format!("b{index}")] = json!({"command": "true", "args": [variable]});
    }
    world.write(".vscode/mcp.json", json!({"servers": servers}).to_string());

    let kitbag = |args: &[&str]| world.bare(&["--config", ".vscode/mcp.json"]).args(args).run();
    let me = kitbag(&["call", "a__whoami"]).ok().json();
    assert_eq!(me["args"], json!(expected.map(|(_, meant)| meant)));
    let status = kitbag(&["status"]).exits(1).all();
    for variable in unknown {
        assert_contains(
            &status,
            &format!("`{variable}` stands for something that only the editor"),
        );
    }
}

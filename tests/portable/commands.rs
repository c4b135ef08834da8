//! Finding and starting programs, and ending them.

use std::env;
use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_killed_host_leaves_no_process_behind() {
    // Each of the two processes keeps a connection open, which ends only when that process does.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let world = World::new();
    let connect = format!("require('node:net').connect({port}, '127.0.0.1')");
    let start_child = format!(
        "require('node:child_process').spawn(process.execPath, ['-e', {connect:?}], \
         {{ detached: process.platform === 'win32' }})"
    );
    world.write("server.cjs", format!("{connect};\n{start_child};\n{}", saying("'up'")));
    world.settings(json!({"toolkits": {"a": {"command": "node server.cjs"}}}));

    let mut client = world.serve();
    assert_eq!(client.call("a__say", json!({})), "up");
    let connections = [listener.accept().unwrap().0, listener.accept().unwrap().0];
    assert_eq!(world.status("a")["state"], "ready");
    assert_contains(world.kitbag(&["status"]).ok().all(), "ready");
    client.kill_host();
    for mut connection in connections {
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let end = connection.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
}

#[test]
fn arguments_and_secrets_reach_a_server_unchanged() {
    let mut world = World::new();
    // Windows' own search would find this file, by the working directory or by `PATH`.
    let mut path: Vec<_> = env::split_paths(&world.env[OsStr::new("PATH")]).collect();
    path.insert(0, ".".into());
    world.set_env("PATH", env::join_paths(path).unwrap());
    world.write("node.cmd", "exit 3");

    let server = saying("JSON.stringify([...process.argv.slice(2), process.env.WORD])");
    world.write("server.cjs", &server);
    make_executable(&world.write("tools/script", format!("#!/usr/bin/env node\n{server}")));
    let args = [&AWKWARD[..], &["two\nlines"]].concat();
    let entry = |command| json!({"command": command, "args": args, "env": {"WORD": "${WORD}"}});
    world.settings(json!({
        "toolkits": {"a": entry("node server.cjs"), "b": entry("./tools/script")},
        "kitbag": {"secrets": {"WORD": {"command": ["node", "-p", "process.argv[1] + 1", "a & b"]}}},
    }));

    let client = world.serve();
    for tool in ["a__say", "b__say"] {
        let said: Value = serde_json::from_str(&client.call(tool, json!({}))).unwrap();
        assert_eq!(said, json!([&args[..], &["a & b1"]].concat()), "{tool}");
    }
}

#[cfg(unix)]
fn make_executable(file: &Path) {
    use std::os::unix::fs::PermissionsExt;
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

#[cfg(windows)]
fn make_executable(_file: &Path) {}

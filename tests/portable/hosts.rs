//! Hosts: who can reach one, how long it lives, and what it says that it enforces.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// A world whose toolkit `a` says the value of a JavaScript expression.
fn world_saying(expression: &str) -> World {
    let world = World::new();
    world.write("server.cjs", saying(expression));
    world.settings(json!({"toolkits": {"a": {"command": "node server.cjs"}}}));
    world
}

fn hello() -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
}

/// Calls `a__say` as an agent that shares a host, and leaves.
fn say_through_shared_host(world: &World) -> Value {
    let mut command = world.command(&["serve", "--shared"]);
    let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = agent.stdin.take().unwrap();
    let mut lines = BufReader::new(agent.stdout.take().unwrap()).lines();
    let mut ask = |id: u32, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap();
        lines.by_ref().map(Result::unwrap).map(parse).find(|it| it["id"] == id).unwrap()
    };
    ask(1, "initialize", hello());
    let answer = ask(2, "tools/call", json!({"name": "a__say"}));
    drop(input);
    // If the host had inherited the agent's output, that would end only with the host.
    lines.for_each(drop);
    assert!(agent.wait().unwrap().success());
    assert!(answer["result"]["content"][0]["text"].is_string(), "{answer}");
    answer["result"].clone()
}

#[test]
fn a_shared_host_outlives_its_agent_and_serves_the_next_until_it_is_stopped() {
    let world = world_saying("process.pid");
    let first = say_through_shared_host(&world);
    assert_eq!(say_through_shared_host(&world), first);
    assert_contains(world.kitbag(&["stop"]).ok().all(), "Stopped the shared host");
    assert!(!world.kitbag(&["stop"]).all().contains("Stopped"));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "macOS cannot tell who connects")]
fn an_endpoint_with_no_token_admits_the_user_and_refuses_its_own_toolkit() {
    let fetch = "fetch(require('fs').readFileSync('url', 'utf8'), { method: 'POST' })\
                 .then((answer) => require('fs').writeFileSync('status', `${answer.status}`))";
    // Under Wine, `fetch` cannot connect with TCP's keep-alive.
    let no_keep_alive = "process.binding('tcp_wrap').TCP.prototype.setKeepAlive = () => 0";
    let world = world_saying(&format!("({no_keep_alive}, {fetch}, 'asked')"));
    let mut command = tokio::process::Command::from(world.command(&["serve", "--http", "0"]));
    let (log, log_writer) = std::io::pipe().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _host =
        runtime.block_on(async { command.stderr(log_writer).kill_on_drop(true).spawn() }).unwrap();
    drop(command);
    let mut log = BufReader::new(log).lines().map(Result::unwrap);
    let announcement = log.find(|line| line.contains("serving http://")).unwrap();
    let url = &announcement[announcement.find("http://").unwrap()..];
    world.write("url", url);

    let mut connection = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello()});
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n\
         content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
         content-length: {}\r\n\r\n{body}",
        body.to_string().len()
    );
    connection.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert_contains(answer, "HTTP/1.1 200");

    world.kitbag(&["call", "a__say"]).ok();
    wait_until("the toolkit's answer", || {
        world.path("status").metadata().is_ok_and(|it| it.len() > 0)
    });
    assert_eq!(world.read("status"), "403");
}

#[test]
#[cfg_attr(not(feature = "scripts"), ignore = "this build has no engine")]
fn a_script_runs_in_a_process_of_its_own_and_calls_a_tool() {
    let world = world_saying("6 * 7");
    world.write("script.js", "return `got ${await call('a__say', {})}`;");
    assert_contains(world.kitbag(&["run", "script.js"]).ok().stdout, "got 42");
}

#[test]
#[cfg(windows)]
fn windows_says_what_it_does_not_enforce_and_refuses_a_required_sandbox() {
    let world = world_saying("'up'");
    let entry = |sandbox| json!({"command": "node server.cjs", "sandbox": sandbox});
    world.settings(json!({"toolkits": {
        "required": entry(json!({"network": false})),
        "optional": entry(json!({"optional": true})),
    }}));
    assert_eq!(world.status("optional")["isolation"], "unenforced");
    for command in ["status", "doctor"] {
        let said = world.kitbag(&[command]).all();
        assert_contains(&said, "isolation is not enforced here");
        assert_contains(&said, "kitbag has a sandbox only on Linux");
    }
    assert_contains(world.kitbag(&["call", "optional__say"]).ok().stdout, "up");
    let refused = world.kitbag(&["call", "required__say"]);
    assert_ne!(refused.code, Some(0));
    assert_contains(refused.all(), "its sandbox cannot be enforced");
}

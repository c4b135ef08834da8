//! One host, toolkit or client never holds up another.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::*;

/// What a command or a list would wait, were it held up. It is far more than they need.
const HELD_UP: Duration = Duration::from_millis(4500);

#[track_caller]
fn unhindered<T>(work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let done = work();
    assert!(began.elapsed() < HELD_UP, "it was held up for {:?}", began.elapsed());
    done
}

#[test]
fn a_suspended_host_holds_up_no_command_and_no_shared_agent() {
    let world = World::with_a(json!({}), json!({}));
    let other = world.write("../other/.ciri/settings.json", "{}");
    let other = other.ancestors().nth(2).unwrap();
    let elsewhere = Client::spawn(world.bare(&["serve", "--project"]).arg(other), Era::Legacy);
    let here = world.serve_settled(Era::Legacy);
    let sockets = files_under(&world.root.join("run/kitbag"));
    assert_eq!(sockets.len(), 2);
    [&elsewhere, &here].iter().for_each(|host| host.process().signal(Signal::SIGSTOP));
    // A host that is frozen with its cgroup does not show as stopped.
    let _frozen = UnixListener::bind(world.root.join("run/kitbag/v1-abcdef-0.sock")).unwrap();

    for command in [&["status"][..], &["sync"], &["call", "a__echo"], &["stop"]] {
        unhindered(|| world.kitbag(command).ok());
    }
    unhindered(|| world.bare(&["sync"]).current_dir(&world.home).run().ok());
    let agent = unhindered(|| world.serve_with(&["--shared"], Era::Legacy));
    assert_eq!(agent.whoami("a")["label"], "a");
    [&elsewhere, &here].iter().for_each(|host| host.process().signal(Signal::SIGCONT));
}

#[test]
fn agents_that_wait_only_briefly_get_the_tools_that_are_ready() {
    for (name, era) in [("claude-code", Era::Modern), ("codex-mcp-client", Era::Legacy)] {
        let world = World::with_a(json!({"tools": ["echo"]}), json!({}));
        world.kitbag(&["sync"]).ok();
        let gate = world.gate("slow")["gate"].to_string();
        let before = format!("while not os.path.exists({gate}): time.sleep(0.02)");
        world.scripted("slow", json!({"tools": ["echo"], "before": before}));

        let agent = world.serve(Hello::from(era).named(name));
        assert_eq!(unhindered(|| agent.tool_names()), ["a__echo"]);
        agent.listen(&[]);
        world.open_gate("slow");
        agent.wait_for_notification(TOOLS_CHANGED, 1);
        assert!(agent.has_tool("slow__echo"));
    }
}

#[test]
fn other_agents_wait_for_a_slow_first_start() {
    let world = World::with_a(json!({"before": "time.sleep(1.2)"}), json!({}));
    assert!(world.serve(Era::Legacy).has_tool("a__echo"));
}

#[test]
fn a_toolkit_that_ignores_requests_holds_up_no_other_toolkits_updates_or_tasks() {
    let silent = json!({"resources/subscribe": "silence", "tasks/get": "silence"});
    let world = World::with_a_in(Era::Legacy, json!({"resources": ["memo://a"], "on": silent}));
    world.scripted_with("b", json!({"resources": ["memo://b"]}), json!({"protocol": "legacy"}));

    let listener = world.serve_settled(Era::Modern);
    listener.listen(&["memo://a", "memo://b"]);
    assert_eq!(listener.call_text("b__touch", json!({"uri": "memo://b"})), "true");
    listener.wait_for_notification("notifications/resources/updated", 1);

    let client = world.serve(Era::Legacy);
    ["a__task", "b__task"].iter().for_each(|tool| drop(client.call(tool, json!({}))));
    let tasks = client.list("tasks/list", "tasks");
    assert_eq!(tasks.iter().map(|task| &task["taskId"]).collect::<Vec<_>>(), ["task-of-b"]);
}

#[test]
fn at_the_open_file_limit_connections_are_refused_clearly_until_there_is_room() {
    let (world, port) = (World::with_a(json!({}), json!({})), free_port());
    let mut limited = world.program("sh");
    limited.args(["-c", r#"ulimit -n 160 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_kitbag")]);
    limited.args(["serve", "--http", &port.to_string(), "--project"]).arg(&world.project);
    let server = Server::spawn(&mut limited, port);
    assert_eq!(server.client(Era::Legacy).whoami("a")["label"], "a");

    let open = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        (stream, status)
    };
    let held: Vec<_> = (0..200).map(open).collect();
    assert_eq!((&held[0].1, &held[199].1), (b"HTTP/1.1 200", b"HTTP/1.1 503"));
    let refusal = http().get(server.url("/healthz")).send().unwrap();
    assert_eq!(refusal.status(), 503);
    assert_contains(refusal.text().unwrap(), "too many open files");
    assert_eq!(world.status("a")["state"], "ready");

    drop(held);
    wait_until("room", || http().get(server.url("/healthz")).send().unwrap().status() == 200);
    assert_eq!(server.client(Era::Modern).whoami("a")["label"], "a");
}

#[test]
fn a_burst_of_updates_of_one_resource_hides_no_update_of_another() {
    let line = |uri: &str| json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri}});
    let burst =
        [vec![line("memo://before")], vec![line("memo://a"); 300], vec![line("memo://after")]];
    let resources = ["memo://a", "memo://before", "memo://after"];
    let world = World::with_a_in(Era::Legacy, json!({"resources": resources}));
    for era in Era::BOTH {
        let client = world.serve_settled(era);
        client.listen(&resources);
        let content = json!(burst.concat()).to_string();
        client.call_text("a__spill", json!({"content": content}));
        for uri in resources {
            wait_until(uri, || {
                let updates = client.notifications("notifications/resources/updated");
                updates.iter().any(|update| update["params"]["uri"] == uri)
            });
        }
    }
}

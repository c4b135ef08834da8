//! Past a limit comes a quick refusal that names it, and nobody else is harmed.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use crate::support::*;

/// A world with the toolkits `a` and `b` under these limits.
fn limited(limits: Value) -> World {
    let world = World::with_a(json!({}), json!({}));
    world.scripted("b", json!({}));
    world.settings(json!({"kitbag": {"limits": limits}}));
    world
}

#[track_caller]
fn wait_for_refusal(client: &Client, limit: &str) {
    wait_until(&format!("an error that names {limit}"), || {
        client.messages().iter().any(|message| message["error"].to_string().contains(limit))
    });
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_clients_message_that_is_too_long_is_refused_and_the_connection_goes_on() {
    let world = limited(json!({"messageBytes": 100_000}));
    let client = world.serve_settled(Era::Legacy);
    client.begin_call("a__echo", json!({"text": "x".repeat(1_000_000)}));
    wait_for_refusal(&client, "messageBytes");
    assert_eq!(client.whoami("a")["label"], "a");
}

#[test]
fn a_post_that_is_too_long_gets_413() {
    let world = limited(json!({"messageBytes": 10_000}));
    let host = world.serve_http(&[]);
    let client = host.client(Era::Modern);
    let response =
        client.post(&client.compose("tools/list", json!({"x": "x".repeat(20_000)})), &[]);
    assert_eq!(response.status(), 413);
    assert_contains(response.text().unwrap(), "messageBytes");
}

#[test]
fn a_result_that_is_too_long_fails_its_call() {
    let world = limited(json!({"messageBytes": 100_000}));
    let client = world.serve_settled(Era::Legacy);
    assert_contains(client.call_failure("a__big", json!({"size": 200_000})), "messageBytes");
    assert_eq!(client.call_text("a__big", json!({"size": 90_000})).len(), 90_000);
}

#[test]
fn json_nested_100_000_deep_is_refused_from_either_side() {
    let world = limited(json!({}));
    let client = world.serve_settled(Era::Legacy);

    let call = client.compose("tools/call", json!({"name": "a__echo", "arguments": {"x": "?"}}));
    client.send_raw(call.to_string().replace(r#""?""#, &nested(100_000)));
    wait_for_refusal(&client, "nesting");

    let result = format!(r#"{{"content":[],"x":{}}}"#, nested(100_000));
    assert_contains(client.call_failure("a__raw", json!({"result": result})), "nesting");
    assert_eq!(client.whoami("a")["label"], "a");
}

#[test]
fn calls_past_the_limit_are_refused_until_others_end() {
    let world = limited(json!({"callsInFlight": 2}));
    let client = world.serve_settled(Era::Legacy);
    let [first, second] = [(); 2].map(|()| client.begin_call("a__wait", world.gate("go")));
    assert_contains(client.request("tools/call", json!({"name": "b__echo"})), "callsInFlight");

    client.cancel(&first);
    world.open_gate("go");
    client.response(&second);
    for _ in 0..5 {
        client.whoami("b");
    }
}

#[test]
fn sessions_past_the_limit_are_refused_until_one_ends() {
    let world = limited(json!({"sessions": 2}));
    let host = world.serve_http(&[]);
    let open = [(); 2].map(|()| host.client(Era::Legacy));
    open.iter().for_each(|client| client.listen(&[]));

    let third = Client::connect_silently(&host.url("/mcp"), &[], Era::Legacy);
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}});
    assert_contains(third.request("initialize", hello), "sessions");

    open[0].end_session();
    assert_eq!(host.client(Era::Legacy).whoami("a")["label"], "a");
}

#[test]
fn a_toolkit_with_too_many_tools_is_reported() {
    let world = limited(json!({"toolsPerToolkit": 20}));
    world.scripted(
        "a",
        json!({"tools": (0..21).map(|number| format!("t{number}")).collect::<Vec<_>>()}),
    );
    let client = world.serve_settled(Era::Legacy);

    assert!(client.tool_names().iter().filter(|name| name.starts_with("a__")).count() <= 20);
    assert_contains(world.status("a"), "toolsPerToolkit");
    assert_eq!(client.whoami("b")["label"], "b");
}

#[test]
fn a_flood_of_notifications_is_thinned_and_the_log_says_why() {
    let world = limited(json!({"notificationsPerSecond": 50}));
    let client = world.serve_settled(Era::Legacy);
    client.result("logging/setLevel", json!({"level": "debug"}));

    assert_eq!(client.call_text("a__log", json!({"times": 20_000})), "logged");
    assert!((1..5_000).contains(&client.notifications("notifications/message").len()));
    wait_until("the reason", || {
        world.kitbag(&["logs", "a"]).stdout.contains("notificationsPerSecond")
    });

    let call = json!({"name": "b__progress", "_meta": {"progressToken": 1}});
    client.result("tools/call", call);
    assert_eq!(client.notifications("notifications/progress").len(), 3);
}

#[test]
fn a_flood_on_stderr_keeps_the_log_small() {
    let world = limited(json!({"logBytes": 50_000}));
    let client = world.serve_settled(Era::Legacy);
    client.call_text(
        "a__spill",
        json!({"stream": "stderr", "content": "e".repeat(99) + "\n", "times": 50_000}),
    );
    client.close();

    let files = files_under(&world.home.join(".local/state/kitbag"));
    let size: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((1..200_000).contains(&size), "{size} bytes");
}

/// `kitbag ARGS` with at most 512 MiB of data.
fn capped(world: &World, args: &[&str]) -> Command {
    let (kitbag, mut shell) = (world.command(args), world.program("sh"));
    shell.args(["-c", "ulimit -d 524288 && exec \"$@\"", "sh"]);
    shell.arg(kitbag.get_program()).args(kitbag.get_args());
    shell
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux lets a shell limit the data of a process"
)]
fn a_stdio_client_that_never_reads_is_cut_off() {
    let world = limited(json!({"backlogBytes": 1_000_000}));
    let (host, mut stdin, _unread) = Process::spawn_piped(&mut capped(&world, &["serve"]));
    for id in 0..100 {
        _ = writeln!(stdin, "{}", big_call(id, 500_000));
    }
    host.wait();
    wait_until("the reason", || host.printed().contains("backlogBytes"));
}

fn big_call(id: usize, size: usize) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "a__big", "arguments": {"size": size}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

/// Posts a call whose result is too large for the system's buffers, and reads nothing.
fn post_unread(host: &Server, id: usize, size: usize) -> TcpStream {
    let body = big_call(id, size).to_string();
    let mut stream = TcpStream::connect(("127.0.0.1", host.port)).unwrap();
    let head = [
        "POST /mcp HTTP/1.1",
        "Host: localhost",
        "Connection: close",
        "Content-Type: application/json",
        "Accept: application/json, text/event-stream",
        "MCP-Protocol-Version: 2026-07-28",
        "Mcp-Method: tools/call",
        "Mcp-Name: a__big",
    ];
    write!(stream, "{}\r\nContent-Length: {}\r\n\r\n{body}", head.join("\r\n"), body.len())
        .unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

#[test]
fn one_clients_unread_answers_cost_no_other_client_its_own() {
    let world = limited(json!({"backlogBytes": 10_000_000}));
    let host = world.serve_http(&[]);
    let bystander = host.client(Era::Legacy);
    let _unread = [1, 2, 3].map(|id| {
        let stream = post_unread(&host, id, 8_000_000);
        stream.peek(&mut [0]).unwrap();
        stream
    });
    assert_eq!(bystander.call_text("b__big", json!({"size": 100_000})).len(), 100_000);
}

#[test]
#[cfg(target_os = "linux")]
fn under_512_mib_an_endless_line_and_a_client_that_never_reads_are_cut_off_and_harm_nobody() {
    use std::io::Read;

    const SIZE: usize = 20_000_000;
    let world = limited(json!({}));
    world.scripted("a", json!({"journal": null}));
    let port = free_port();
    let host = Server::spawn(
        &mut capped(&world, &["serve", "--http", &format!("127.0.0.1:{port}")]),
        port,
    );
    let (client, bystander) = (host.client(Era::Modern), host.client(Era::Legacy));
    let meanwhile = |id| {
        wait_until("the answer", || {
            assert_eq!(bystander.call_text("b__echo", json!({"text": "fine"})), "fine");
            client.is_answered(&id)
        });
        text(&client.response(&id)["result"])
    };

    let two_gib = json!({"content": "x".repeat(1 << 20), "times": 2048, "end": ""});
    assert_contains(meanwhile(client.begin_call("a__spill", two_gib)), "messageBytes");

    meanwhile(client.begin_call("a__echo", json!({})));
    let unread: Vec<_> = (0..32).map(|id| post_unread(&host, id, SIZE)).collect();
    meanwhile(client.begin_call("a__wait", json!({"seconds": 1})));
    meanwhile(client.begin_call("a__echo", json!({})));

    let received = unread.into_iter().map(|mut stream| {
        let mut body = Vec::new();
        _ = stream.read_to_end(&mut body);
        body.len()
    });
    assert!(received.filter(|&bytes| bytes < SIZE).count() > 0, "nothing was cut off");
    assert_eq!(bystander.whoami("b")["label"], "b");
}

#[test]
fn open_questions_have_a_limit_of_their_own_which_refuses_new_ones() {
    for toolkit in Era::BOTH {
        let world = World::with_a_in(toolkit, json!({}));
        world.settings(json!({"kitbag": {"limits": {"sessions": 1, "questions": 2}}}));
        let client = world.serve_settled(Era::Modern.answering());
        let call = json!({"name": "a__ask", "arguments": {}});
        let ask = || client.response(&client.begin("tools/call", call.clone()));

        let open = [ask(), ask()];
        assert_contains(&ask()["error"], "kitbag.limits.questions");
        for question in open {
            let answered = client.with_answers(call.clone(), &question["result"]);
            assert_contains(text(&client.result("tools/call", answered)), "tester");
        }
        assert_eq!(ask()["result"]["resultType"], "input_required");
    }
}

#[test]
fn live_tasks_have_a_limit_of_their_own_and_finished_ones_make_room() {
    let world = World::with_a_in(Era::Legacy, json!({}));
    world.settings(json!({"kitbag": {"limits": {"sessions": 1, "tasks": 2}}}));
    let client = world.serve_settled(Era::Legacy);
    let create = || json!({"taskId": client.call("a__task", json!({}))["task"]["taskId"]});

    let (first, second) = (create(), create());
    assert_contains(client.error("tools/call", json!({"name": "a__task"})), "kitbag.limits.tasks");
    world.wait_for_received("a", "tasks/cancel", 1);
    client.result("tasks/result", second);
    create();
    assert_eq!(client.result("tasks/get", first)["status"], "working");
}

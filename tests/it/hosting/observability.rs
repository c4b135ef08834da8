//! Probes, metrics, trace context and audit lines on `serve --http`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use reqwest::blocking::Response;

use crate::support::*;

pub const ALICE: &str = "alice-4f9a1c7e55d2b083";
pub const BOB: &str = "bob-77c1e0a9d3f24b68";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
const OTHER_PARENT: &str = "00-11111111111111111111111111111111-2222222222222222-00";

/// Alice sees everything, and Bob only the toolkit `a`.
pub fn two_tokens() -> Value {
    let tokens =
        json!([{"name": "alice", "token": ALICE}, {"name": "bob", "token": BOB, "profile": "a"}]);
    json!({"profiles": {"a": ["a"]}, "http": {"tokens": tokens}})
}

pub fn get(server: &Server, path: &str, token: &str) -> Response {
    http().get(server.url(path)).bearer_auth(token).send().unwrap()
}

pub fn wait_until_ready(server: &Server) {
    wait_until("the host to be ready", || get(server, "/readyz", "").status() == 200);
}

fn metrics(server: &Server, token: &str) -> String {
    get(server, "/metrics", token).error_for_status().unwrap().text().unwrap()
}

#[track_caller]
fn wait_for_sample(server: &Server, sample: &str) {
    wait_until(sample, || metrics(server, ALICE).lines().any(|line| line == sample));
}

fn audit_lines(text: &str) -> Vec<Value> {
    let lines = text.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn wait_for_audit(count: usize, read: impl Fn() -> String) -> Vec<Value> {
    wait_for("the audit lines", || Some(audit_lines(&read())).filter(|it| it.len() >= count))
}

#[test]
fn readiness_follows_the_first_lists_and_the_drain() {
    let world = World::new();
    let held = |gate| {
        let path = &world.gate(gate)["gate"];
        json!({"before": format!("while not os.path.exists({path}): time.sleep(0.02)")})
    };
    world.scripted("a", held("first"));
    world.settings(json!({"kitbag": two_tokens()}));
    let server = world.serve_http(&[]);
    let probe = |path| {
        let response = http().get(server.url(path)).header("host", "pod.test").send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    };
    assert_eq!([probe("/healthz"), probe("/readyz")], [(200, "".into()), (503, "".into())]);
    world.open_gate("first");
    wait_until_ready(&server);

    world.scripted("later", held("never"));
    wait_for_sample(&server, r#"kitbag_toolkit_state{toolkit="later",state="starting"} 1"#);
    assert_eq!(probe("/readyz"), (200, "".into()));

    let mut early = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    early.write_all(b"GET /readyz HTTP/1.1\r\n").unwrap();
    server.process.signal(Signal::SIGTERM);
    wait_until("the door to close", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
    early.write_all(b"Host: pod.test\r\n\r\n").unwrap();
    let mut answer = String::new();
    early.read_to_string(&mut answer).unwrap();
    assert_contains(answer, "HTTP/1.1 503");
}

#[test]
fn draining_finishes_calls_and_fails_clearly_those_that_outlast_it() {
    let world = World::with_a(json!({}), json!({}));
    world.settings(json!({"kitbag": {"http": {"drainTimeout": 4}}}));
    let server = world.serve_http(&[]);
    let client = server.client(Era::Modern);
    let [brief, endless] =
        ["brief", "endless"].map(|it| client.begin_call("a__wait", world.gate(it)));
    world.wait_for_received("a", "tools/call", 2);
    server.process.signal(Signal::SIGTERM);
    wait_until("the door to close", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
    world.open_gate("brief");

    assert_eq!(text(&client.response(&brief)["result"]), "a");
    assert_contains(text(&client.response(&endless)["result"]), "kitbag is shutting down");
    assert!(server.process.wait().success());
    let lines = wait_for_audit(2, || server.process.printed());
    assert_eq!([&lines[0]["outcome"], &lines[1]["outcome"]], ["ok", "failed"]);
}

#[test]
fn metrics_count_calls_by_toolkit_and_outcome() {
    let world = World::with_a(json!({}), json!({}));
    world.scripted("hidden", json!({}));
    let toolkits = json!({"odd\"\\\nname": {"command": "x", "enabled": false}, "broken": {}});
    world.settings(json!({"toolkits": toolkits, "kitbag": two_tokens()}));
    let server = world.serve_http(&[]);
    assert_eq!(get(&server, "/metrics", "wrong").status(), 401);
    wait_until_ready(&server);
    let series = metrics(&server, ALICE).lines().count();

    let client = server.client_with(&[("authorization", &format!("Bearer {ALICE}"))], Era::Legacy);
    client.call_text("a__wait", json!({"seconds": 0.3}));
    client.call_failure("a__fail", json!({}));
    client.call_failure("broken__tool", json!({}));
    for number in 0..20 {
        client.error("tools/call", json!({"name": format!("unknown{number}__tool")}));
    }
    let waiting = client.begin_call("hidden__wait", world.gate("never"));
    wait_for_sample(&server, r#"kitbag_calls_in_flight{toolkit="hidden"} 1"#);
    client.cancel(&waiting);
    wait_for_sample(&server, r#"kitbag_calls_in_flight{toolkit="hidden"} 0"#);
    client.call_failure("hidden__crash", json!({}));
    client.call_text("hidden__echo", json!({}));

    let page = metrics(&server, ALICE);
    for sample in [
        r#"calls_total{toolkit="a",outcome="ok"} 1"#,
        r#"calls_total{toolkit="a",outcome="tool_error"} 1"#,
        r#"calls_total{toolkit="broken",outcome="failed"} 1"#,
        r#"calls_total{toolkit="hidden",outcome="cancelled"} 1"#,
        r#"calls_total{toolkit="hidden",outcome="failed"} 1"#,
        r#"calls_total{toolkit="",outcome="error"} 20"#,
        r#"call_duration_seconds_bucket{toolkit="a",le="600"} 2"#,
        r#"call_duration_seconds_count{toolkit="a"} 2"#,
        r#"toolkit_state{toolkit="a",state="ready"} 1"#,
        r#"toolkit_state{toolkit="broken",state="failed"} 1"#,
        r#"toolkit_tools{toolkit="odd\"\\\nname"} 0"#,
        r#"toolkit_starts_total{toolkit="hidden"} 2"#,
        "sessions 1",
    ] {
        assert_contains(&page, &format!("\nkitbag_{sample}\n"));
    }
    assert_lacks(&page, r#"bucket{toolkit="a",le="0.25"} 2"#);
    assert_eq!(page.lines().count(), series, "no call adds a series");
    assert_contains(metrics(&server, BOB), r#"toolkit="a""#);
    assert_lacks(metrics(&server, BOB), "hidden");
}

#[test]
fn trace_context_reaches_local_and_remote_toolkits() {
    let world = World::with_a(json!({}), json!({}));
    let remote = world.scripted_server("remote", free_port());
    let (streamable, sse) = (remote.url("/mcp"), remote.url("/sse"));
    world.settings(json!({"toolkits": {"http": {"url": streamable}, "sse": {"url": sse}}}));
    let server = world.serve_http(&[]);
    let context = [("traceparent", PARENT), ("tracestate", "v=1, w=2"), ("baggage", "user=ann;p")];
    let whole = json!(context.map(|(_, value)| value));
    let parts = |of: &Value| json!(context.map(|(name, _)| &of[name]));
    let told = |era, headers: &[_], toolkit: &str, meta: Value| {
        let call = json!({"name": format!("{toolkit}__whoami"), "_meta": meta});
        let result = server.client_with(headers, era).result("tools/call", call);
        parts(&serde_json::from_str::<Value>(&text(&result)).unwrap()["meta"])
    };
    let last_headers = || {
        let mut notes = world.journal("remote").into_iter().rev();
        notes.find_map(|note| note.get("headers").map(parts)).unwrap()
    };

    for era in Era::BOTH {
        assert_eq!(told(era, &context, "a", json!({})), whole);
        for toolkit in ["http", "sse"] {
            wait_until_ready(&server);
            assert_eq!(told(era, &context, toolkit, json!({})), whole);
            assert_eq!(last_headers(), whole);
        }
    }
    let own = json!({"traceparent": OTHER_PARENT});
    assert_eq!(told(Era::Modern, &context, "http", own), json!([OTHER_PARENT, null, "user=ann;p"]));
    told(Era::Modern, &[], "http", json!({"traceparent": PARENT, "baggage": "a=1\r\nx: y"}));
    assert_eq!(last_headers(), json!([PARENT, null, null]));

    let zeros = format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32));
    for invalid in [&zeros, &PARENT.to_uppercase(), &format!("{PARENT}-x"), &PARENT[..54]] {
        let headers = [("traceparent", invalid), ("tracestate", "v=1"), ("baggage", "no pair")];
        assert_eq!(told(Era::Modern, &headers, "a", json!({})), json!([null, null, null]));
    }

    let client = server.client(Hello { revision: "2025-03-26", ..Era::Legacy.into() });
    let batch = json!([client.compose("tools/call", json!({"name": "a__whoami"}))]);
    assert_contains(client.post(&batch, &context).text().unwrap(), PARENT);
}

#[test]
fn each_call_has_an_audit_line_without_its_arguments() {
    let world = World::with_a(json!({"prompts": ["p"], "resources": ["memo://1"]}), json!({}));
    world.settings(json!({"kitbag": two_tokens()}));
    let server = world.serve_http(&["--mode", "search"]);
    let headers = [("authorization", &*format!("Bearer {BOB}")), ("traceparent", PARENT)];
    let client = server.client_with(&headers, Era::Modern.answering());
    client.call_text("kitbag__call", json!({"name": "a__echo", "arguments": {"text": "private"}}));
    client.error("tools/call", json!({"name": "a__fail", "arguments": {"code": -32000}}));
    client.result("prompts/get", json!({"name": "a__p"}));
    client.read("memo://1");
    client.call_text("a__ask", json!({}));
    client.call("a__task", json!({}));
    client.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 6);
    client.drop_streams();

    let lines = wait_for_audit(8, || server.process.printed());
    let brief = |line: &Value| {
        ["toolkit", "name", "outcome"].map(|key| line[key].as_str().unwrap()).join(" ")
    };
    assert_eq!(
        lines.iter().map(brief).collect::<Vec<_>>(),
        [
            "a a__echo ok",
            "a a__fail error",
            "a a__p ok",
            "a memo://1 ok",
            "a a__ask input_required",
            "a a__ask ok",
            "a a__task task",
            "a a__wait cancelled"
        ]
    );
    let mut first = lines[0].clone();
    humantime::parse_rfc3339(first["time"].take().as_str().unwrap()).unwrap();
    assert!(first["durationMs"].take().as_f64().unwrap() > 0.0);
    let expected = json!({
        "format": 1, "time": null, "principal": "bob", "client": "tester", "method": "tools/call",
        "name": "a__echo", "via": "kitbag__call", "toolkit": "a", "durationMs": null,
        "outcome": "ok", "traceId": &PARENT[3..35],
    });
    assert_eq!(first, expected);
    assert_eq!(lines[1]["code"], -32000);
    assert_lacks(server.process.printed(), "private");
}

#[test]
fn audited_arguments_are_masked_in_a_private_file_that_can_be_rotated() {
    let world = World::with_a(json!({}), json!({"env": {"API_TOKEN": "quo\"ted-s3cret"}}));
    let file = world.path("audit/calls.jsonl");
    let mut options = two_tokens();
    options["audit"] = json!({"file": file, "arguments": true});
    world.settings(json!({"kitbag": options}));
    let server = world.serve_http(&[]);
    let client = server.client_with(&[("authorization", &format!("Bearer {ALICE}"))], Era::Legacy);
    let read = || fs::read_to_string(&file).unwrap_or_default();

    let arguments = |secrets: [&str; 4]| {
        let [known, ours, named, in_address] = secrets;
        json!({
            "known": [format!("is {known}"), ours], "login": {"password": named}, "rows": 12,
            "address": format!("postgres://me:{in_address}@db/app"), "odd": "a\nb\u{1b}\u{9b}\u{2028}",
        })
    };
    client.call_text("a__echo", arguments(["quo\"ted-s3cret", BOB, "x", "hunter22"]));
    client.call_text("a__echo", json!({"text": "x".repeat(20_000)}));
    let lines = wait_for_audit(2, read);
    assert_eq!(lines[0]["arguments"], arguments(["***"; 4]));
    assert_eq!((lines[1].get("arguments"), &lines[1]["argumentBytes"]), (None, &json!(20_011)));
    assert!(read().is_ascii() && !read().contains('\u{1b}'));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    fs::rename(&file, file.with_extension("old")).unwrap();
    client.call_text("a__whoami", json!({}));
    assert_eq!(wait_for_audit(1, read)[0]["name"], "a__whoami");
    assert!(audit_lines(&server.process.printed()).is_empty());

    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    client.call_failure("a__fail", json!({}));
    assert_eq!(wait_for_audit(1, || server.process.printed())[0]["name"], "a__fail");
    wait_until("a warning", || server.process.printed().contains("`kitbag.audit.file`"));
}

#[test]
fn a_stderr_that_nobody_reads_holds_up_no_call_and_no_exit() {
    let world = World::with_a(json!({"journal": null}), json!({}));
    world.settings(json!({"kitbag": {"audit": {"arguments": true}}}));
    let port = free_port();
    let mut command = world.command(&["serve", "--http", &port.to_string()]);
    let process = Process::spawn_as_is(command.stderr(Stdio::piped()));
    wait_until("the host to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let server = Server { process, port };
    let client = server.client(Era::Modern);
    for _ in 0..50 {
        client.call_text("a__echo", json!({"text": "x".repeat(10_000)}));
    }
    server.process.signal(Signal::SIGTERM);
    assert!(server.process.wait().success());
}

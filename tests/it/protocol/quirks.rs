//! Servers that stray from the specification, as `docs/reference/quirks.md` lists them.

use std::net::TcpListener;

use super::*;

const NO_ID: &str =
    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}"#;

/// `tests/fixtures/quirky_http.py`, as the toolkit `a`.
struct Quirky {
    world: World,
    server: Server,
}

impl Quirky {
    fn new(quirks: Value) -> Self {
        let (world, port) = (World::new(), free_port());
        let mut command = world.program(tools::python());
        command.arg(fixture("quirky_http.py")).args([port.to_string(), quirks.to_string()]);
        let server = Server::spawn(&mut command, port);
        let path = if quirks.get("endpoint").is_some() { "/sse" } else { "/mcp" };
        world.settings(json!({"toolkits": {"a": {"url": server.url(path)}}}));
        Self { world, server }
    }

    fn get(&self, path: &str) -> Value {
        http().get(self.server.url(path)).send().unwrap().json().unwrap()
    }

    fn start_failure(&self) -> String {
        self.world.kitbag(&["sync"]).exits(1).all()
    }
}

#[test]
fn a_forgotten_session_is_made_again_whatever_the_server_says() {
    for forgotten in [
        json!([400, NO_ID]),
        json!([400, r#"{"at":"NOW","error":"Cannot serve METHOD yet"}"#]),
        json!([401, "Unauthorized"]),
        json!([410, ""]),
        json!([200, NO_ID]),
        json!([200, format!("data: {NO_ID}\n\n"), "text/event-stream"]),
    ] {
        let quirky = Quirky::new(json!({"forgotten": forgotten}));
        let client = quirky.world.serve_settled(Era::Legacy);
        client.call_text("a__forget", json!({}));
        for id in [(); 3].map(|()| client.begin_call("a__echo", json!({}))) {
            let response = client.response(&id);
            assert!(text(&response["result"]).starts_with("replica="), "{forgotten}: {response}");
        }
        assert_eq!(quirky.get("/runs"), json!(["forget", "echo", "echo", "echo"]), "{forgotten}");
        assert_eq!(quirky.get("/sessions"), 2, "{forgotten}");
    }
}

#[test]
fn a_call_that_ran_and_then_failed_is_not_taken_for_a_forgotten_session() {
    let quirky = Quirky::new(json!({"forgotten": [400, NO_ID]}));
    let client = quirky.world.serve_settled(Era::Legacy);
    let fail = |arguments: Value| {
        let response =
            client.request("tools/call", json!({"name": "a__fail", "arguments": arguments}));
        assert!(
            response["result"]["isError"] == true || response["error"].is_object(),
            "{response}"
        );
    };
    for (status, body) in
        [(400, "The session's quota is spent"), (400, NO_ID), (200, NO_ID), (500, "")]
    {
        fail(json!({"status": status, "body": body}));
    }
    assert_eq!(quirky.get("/sessions"), 1);

    fail(json!({"status": 400, "body": "It crashed halfway", "forget": true}));
    client.call_text("a__echo", json!({}));
    assert_eq!(quirky.get("/runs"), json!(["fail", "fail", "fail", "fail", "fail", "echo"]));
    assert_eq!(quirky.get("/sessions"), 2);
}

#[test]
fn a_server_with_one_of_these_quirks_is_served() {
    for quirks in [
        json!({"revision": "2025-03-26"}),
        json!({"initialized": 400}),
        json!({"initialized": 404}),
        json!({"cookie": true}),
        json!({"encoding": "gzip"}),
        json!({"encoding": "deflate"}),
        json!({"moved": [301, "/mcp/"], "cookie": true}),
        json!({"moved": [302, "/mcp/"]}),
        json!({"moved": [307, "/mcp/"]}),
    ] {
        let quirky = Quirky::new(quirks.clone());
        let output = quirky.world.kitbag(&["call", "a__echo"]);
        assert_eq!(output.code, Some(0), "{quirks}: {}", output.all());
        assert_eq!(quirky.get("/runs"), json!(["echo"]), "{quirks}");
    }
}

#[test]
fn two_toolkits_at_one_address_have_their_own_cookies_after_those_of_their_settings() {
    let Quirky { world, server } = Quirky::new(json!({"cookie": true}));
    let url = server.url("/mcp");
    world.settings(json!({"toolkits": {"a": {"url": url, "headers": {"Cookie": "mine=1"}}, "b": {"url": url}}}));
    let client = world.serve_settled(Era::Legacy);
    let [a, b] = ["a__echo", "b__echo"].map(|tool| client.call_text(tool, json!({})));
    assert!(
        a.starts_with("mine=1; replica=") && b.starts_with("replica=") && !a.contains(&b),
        "{a} {b}"
    );
}

#[test]
fn a_server_beyond_serving_is_told_by_its_real_cause_and_nothing_goes_to_another_origin() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", other.local_addr().unwrap());
    for (quirks, cause) in [
        (
            json!({"endpoint": "/wrong/messages?session=hidden"}),
            "/wrong/messages, which takes no messages",
        ),
        (
            json!({"endpoint": format!("{origin}/messages?session=hidden")}),
            &format!("{origin}/messages"),
        ),
        (json!({"moved": [301, format!("{origin}/mcp")]}), &origin),
        (json!({"moved": [301, "/mcp"]}), "circle"),
        (json!({"encoding": "br"}), "`br`"),
        (json!({"revision": "1999-01-01"}), "Unsupported protocol version"),
    ] {
        let failure = Quirky::new(quirks).start_failure();
        assert_contains(&failure, cause);
        assert_lacks(failure, "hidden");
    }
    assert!(other.accept().is_err());
}

#[test]
fn a_stdio_server_that_refuses_the_newest_revision_is_offered_older_ones() {
    let before = "welcome = Server.welcome\n\
        def picky(self, request):\n \
        if request.params['protocolVersion'] != '2024-11-05': raise Refusal(-32602, 'Unsupported')\n \
        return welcome(self, request)\n\
        Server.welcome = picky";
    let world = World::with_a_in(Era::Legacy, json!({"before": before}));
    assert_eq!(world.kitbag(&["call", "a__echo", "text=hi"]).ok().stdout, "hi\n");
}

#[test]
fn an_answer_arrives_after_text_with_no_line_end() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    for noise in ["working...", "\r50% {\"step\": 1}\u{ff}", "working... "] {
        assert_eq!(client.call_text("a__spill", json!({"content": noise, "end": ""})), "spilled");
    }
    wait_until("the noise to be logged", || {
        world.kitbag(&["logs", "a"]).stdout.contains("working...")
    });
}

#[test]
fn a_log_line_that_quotes_a_message_is_not_taken_for_it() {
    let before = "def echo(self, **_):\n \
        other = {'jsonrpc': '2.0', 'id': self.request.id, 'result': text('quoted')}\n \
        server.write(b'got:' + self.request.line + b'backend said: ' + json.dumps(other).encode() + b'\\n')\n \
        return text('real')\n\
        Tools.echo = echo";
    let world = World::with_a_in(Era::Legacy, json!({"before": before}));
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("a__echo", json!({})), "real");
    assert_eq!(client.notifications("tools/call"), [] as [Value; 0]);
}

#[test]
fn content_length_frames_are_named_and_a_logged_header_is_not_taken_for_one() {
    let frames = "write = server.write\n\
        server.write = lambda line: write(b'Content-Length: %d\\r\\n\\r\\n' % len(line.strip()) + line.strip())";
    let world = World::with_a(json!({"before": frames}), json!({}));
    assert_contains(world.kitbag(&["sync"]).exits(1).all(), "`Content-Length`");

    world.scripted(
        "a",
        json!({"before": "print('Content-Length: 12', flush=True); time.sleep(0.5)"}),
    );
    world.kitbag(&["sync"]).ok();
}

#[test]
fn an_empty_cursor_leads_to_the_next_page_or_ends_the_list_in_silence() {
    let pages = |after_empty: &str| {
        format!(
            "def page(*names, **more): return dict(tools=[dict(name=n, inputSchema=dict(type='object')) for n in names], **more)\n\
             def refuse(): raise Refusal(-32602, 'Invalid cursor')\n\
             server.list_tools = lambda request: {after_empty} if 'cursor' in request.params else page('one', nextCursor='')"
        )
    };
    for (era, after_empty, expected) in [
        (Era::Modern, "page('two')", &["a__one", "a__two"][..]),
        (Era::Modern, "page('one', nextCursor='')", &["a__one"]),
        (Era::Modern, "refuse()", &["a__one"]),
        (Era::Legacy, "page('two')", &["a__one"]),
    ] {
        let world = World::with_a_in(era, json!({"before": pages(after_empty)}));
        let client = world.serve_settled(era);
        assert_eq!(client.tool_names(), expected, "{after_empty}");
        assert_eq!(world.status("a")["warnings"], json!([]));
    }
}

#[test]
fn a_listen_that_the_toolkit_cancels_is_opened_again() {
    let before = "def fail(self):\n \
        server.notify('notifications/cancelled', requestId=server.listeners.popitem()[0])\n \
        return text('cancelled')\n\
        Tools.fail = fail";
    let world = World::with_a_in(Era::Modern, json!({"before": before, "resources": ["memo://1"]}));
    let client = world.serve_settled(Era::Legacy);
    client.listen(&["memo://1"]);
    wait_until("the first listen to be replaced", || {
        !world.received("a", "notifications/cancelled").is_empty()
    });
    client.call_text("a__fail", json!({}));

    wait_until("a subscription", || {
        client.call_text("a__touch", json!({"uri": "memo://1"})) == "true"
    });
    client.wait_for_notification(UPDATED, 1);
}

#[test]
fn a_list_with_no_notifications_is_read_again_when_it_is_needed_after_its_ttl() {
    let with_ttl = |ttl: u64| {
        let before = format!(
            "send = server.send\n\
             server.send = lambda **it: send(**{{**it, 'result': {{**it['result'], 'ttlMs': {ttl}}}}} if 'result' in it else it)"
        );
        json!({"era": "modern", "before": before, "capabilities": {"tools": {}}, "tools": ["relist"]})
    };
    let world = World::with_a(with_ttl(500), json!({}));
    world.scripted("lasting", with_ttl(3_600_000));
    let client = world.serve_settled(Era::Modern);
    for toolkit in ["a", "lasting"] {
        client.call_text(&format!("{toolkit}__relist"), json!({"items": ["relist", "listed"]}));
    }
    client.wait_for_tool("a__listed");
    assert_eq!(world.received("lasting", "tools/list").len(), 1);

    client.call_text("a__relist", json!({"items": ["called"]}));
    wait_until("a call to find the new tool", || {
        client.request("tools/call", json!({"name": "a__called"})).get("result").is_some()
    });
}

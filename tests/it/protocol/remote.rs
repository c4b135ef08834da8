//! Toolkits that are reached over HTTP.

use super::*;

/// The scripted server at this path, as the toolkit `a`.
fn scripted_remote(path: &str) -> (World, Server) {
    let (world, port) = (World::new(), free_port());
    let server = world.scripted_server("a", port);
    world.settings(
        json!({"toolkits": {"a": {"url": server.url(path), "headers": {"X-Key": "k-123"}}}}),
    );
    (world, server)
}

fn calls_of(world: &World, tool: &str) -> usize {
    world.received("a", "tools/call").iter().filter(|call| call["params"]["name"] == tool).count()
}

#[test]
fn the_transport_is_detected_and_every_request_has_the_headers() {
    for path in ["/mcp", "/sse"] {
        let (world, _server) = scripted_remote(path);
        assert_eq!(world.kitbag(&["call", "a__echo", "text=hi"]).ok().stdout, "hi\n");
        let journal = world.journal("a");
        let keys: Vec<_> =
            journal.iter().filter_map(|note| Some(&note.get("headers")?["x-key"])).collect();
        assert!(keys.len() > 2 && keys.iter().all(|key| *key == "k-123"), "{keys:?}");
    }
}

#[test]
fn a_lost_session_or_stream_is_made_again_with_its_subscriptions() {
    for (path, mishap) in [("/mcp", "a__forget"), ("/mcp", "a__hang_up"), ("/sse", "a__hang_up")] {
        let (world, _server) = scripted_remote(path);
        let client = world.serve_settled(Era::Legacy);
        client.listen(&["memo://1"]);

        client.call_text(mishap, json!({}));
        if path == "/sse" {
            world.wait_for_received("a", "resources/subscribe", 2);
        }
        assert_eq!(client.call_text("a__echo", json!({"text": "once"})), "once");
        assert_eq!(calls_of(&world, "echo"), 1);
        wait_until("a subscription", || {
            client.call_text("a__touch", json!({"uri": "memo://1"})) == "true"
        });
        client.wait_for_notification(UPDATED, 1);
    }
}

#[test]
fn a_request_that_may_have_run_is_not_sent_again() {
    let (world, _server) = scripted_remote("/mcp");
    let client = world.serve_settled(Era::Legacy);
    client.call_failure("a__cut", json!({}));
    assert_eq!(client.whoami("a")["label"], "a");
    assert_eq!(calls_of(&world, "cut"), 1);
}

#[test]
fn a_stream_that_closes_early_is_resumed_from_its_last_event() {
    let (world, _server) = scripted_remote("/mcp");
    assert_eq!(world.serve_settled(Era::Modern).call_text("a__resume", json!({})), "a:resume");
    assert_eq!(calls_of(&world, "resume"), 1);
}

#[test]
fn a_cancellation_and_the_end_of_the_host_reach_the_server() {
    let (world, _server) = scripted_remote("/mcp");
    let client = world.serve_settled(Era::Legacy);
    let id = client.begin_call("a__wait", world.gate("never"));
    let call = world.wait_for_received("a", "tools/call", 1);

    client.cancel(&id);
    world.wait_for_cancellation("a", &call);
    client.close();
    assert!(world.journal("a").iter().any(|note| note.get("ended").is_some()));
}

#[test]
fn a_server_that_is_down_fails_with_its_address_and_works_once_it_is_up() {
    let (world, server) = scripted_remote("/mcp");
    let port = server.port;
    drop(server);
    let client = world.serve(Era::Legacy);
    world.wait_for_error("a", &format!("127.0.0.1:{port}"));

    let _server = world.scripted_server("a", port);
    world.kitbag(&["sync"]).ok();
    assert_eq!(client.whoami("a")["label"], "a");
}

#[test]
fn a_real_server_is_killed_and_restarted_between_calls_and_the_client_sees_no_error() {
    let world = World::new();
    let ways = [("http", "/mcp", "legacy"), ("http", "/mcp", "modern"), ("sse", "/sse", "legacy")];
    for (transport, path, protocol) in ways {
        let port = free_port();
        let start = || {
            let mut server = world.program(tools::sdk_python());
            server.arg(fixture("fastmcp/server.py")).env("TRANSPORT", transport);
            Server::spawn(server.env("PORT", port.to_string()), port)
        };
        let server = start();
        world
            .settings(json!({"toolkits": {"py": {"url": server.url(path), "protocol": protocol}}}));
        let client = world.serve_settled(Era::Legacy);
        assert_eq!(client.call_text("py__greet", json!({"name": "Ada"})), "Hello, Ada!");

        server.process.signal(nix::sys::signal::Signal::SIGKILL);
        server.process.wait();
        let _server = start();
        assert_eq!(client.call_text("py__greet", json!({"name": "Bob"})), "Hello, Bob!");
    }
}

#[test]
fn a_fastmcp_folder_that_serves_sse_on_a_port_is_spawned_called_and_reloaded() {
    let world = World::new();
    let folder = world.copy_fixture("fastmcp", "py");
    let manifest = json!({"url": "http://127.0.0.1:${PORT}/sse", "env": {"TRANSPORT": "sse"}});
    world.write(folder.join("toolkit.json"), manifest.to_string());
    let client = world.serve_settled(Era::Legacy);
    let greet = || client.call_text("py__greet", json!({"name": "Ada"}));
    assert_eq!(greet(), "Hello, Ada!");
    let processes = || process::descendants(client.process().pid()).len();
    let before = processes();

    world.replace(folder.join("server.py"), "Hello", "Ahoy");
    world.replace(folder.join("pyproject.toml"), "1.0.0", "1.0.1");
    wait_until("the new greeting", || greet() == "Ahoy, Ada!");
    wait_until("the old process to end", || processes() <= before);
}

#[test]
fn a_modern_remote_toolkit_gets_the_headers_that_its_tool_asks_for() {
    let properties = json!({"text": {"type": "string", "x-mcp-header": "Text"}});
    let tool = json!({"name": "echo", "inputSchema": {"type": "object", "properties": properties}});
    let far = World::with_a(json!({"tools": [tool]}), json!({"prefix": false}));
    far.kitbag(&["sync"]).ok();
    let checker = far.serve_http(&[]);
    let world = World::new();
    world
        .settings(json!({"toolkits": {"far": {"url": checker.url("/mcp"), "protocol": "modern"}}}));

    let client = world.serve_settled(Era::Legacy);
    for text in ["plain", " Grüße\n"] {
        assert_eq!(client.call_text("far__echo", json!({"text": text})), text);
    }
}

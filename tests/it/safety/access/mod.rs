//! Who may use the HTTP endpoint, and for what.

mod loopback;

use std::net::TcpListener;

use crate::support::*;

fn status_with(host: &Server, headers: &[(&str, &str)]) -> u16 {
    let client = Client::connect_silently(&host.url("/mcp"), &[], Era::Modern);
    client.post(&client.compose("tools/list", json!({})), headers).status().as_u16()
}

/// A world where the token `narrow-token` may use `a__echo`, `a__ask` and `b`, but not `c`.
fn with_profiles() -> World {
    let world = World::with_a(json!({"era": "legacy"}), json!({}));
    for name in ["b", "c"] {
        let script = json!({
            "tools": ["t"], "prompts": ["p"], "resources": [format!("memo://{name}")],
            "templates": [format!("{name}://{{x}}")], "instructions": format!("About {name}."),
        });
        world.scripted(name, script);
    }
    let tokens = json!([{"token": "wide-token"}, {"token": "narrow-token", "profile": "narrow"}]);
    let profiles = json!({"narrow": ["a__echo", "a__ask", "b"]});
    world.settings(json!({"kitbag": {"profiles": profiles, "http": {"tokens": tokens}}}));
    world.kitbag(&["sync"]).ok();
    world
}

const WIDE: [(&str, &str); 1] = [("authorization", "Bearer wide-token")];
const NARROW: [(&str, &str); 1] = [("authorization", "Bearer narrow-token")];

#[test]
fn a_foreign_origin_or_host_gets_403() {
    let world = World::new();
    let host = world.serve_http(&[]);
    for foreign in [
        ("origin", "https://other.example"),
        ("origin", "http://localhost.other.example"),
        ("origin", "http://127.0.0.1.other.example"),
        ("origin", "null"),
        ("host", "other.example"),
        ("host", "localhost.other.example:80"),
    ] {
        assert_eq!(status_with(&host, &[foreign]), 403, "{foreign:?}");
        assert_eq!(
            http().get(host.url("/")).header(foreign.0, foreign.1).send().unwrap().status(),
            403
        );
    }
    for own in
        [("origin", "http://localhost:5173"), ("origin", "http://[::1]"), ("host", "localhost:80")]
    {
        assert_eq!(status_with(&host, &[own]), 200, "{own:?}");
    }
}

#[test]
fn the_settings_allow_further_origins_and_hosts() {
    let world = World::new();
    let http =
        json!({"allowedOrigins": ["https://*.ours.example"], "allowedHosts": ["mcp.ours.example"]});
    world.settings(json!({"kitbag": {"http": http}}));
    let host = world.serve_http(&[]);

    assert_eq!(
        status_with(&host, &[("origin", "https://app.ours.example"), ("host", "mcp.ours.example")]),
        200
    );
    assert_eq!(status_with(&host, &[("origin", "https://app.theirs.example")]), 403);
}

#[test]
fn once_there_is_a_token_nothing_else_is_admitted() {
    let mut world = World::new();
    world.set_env("KITBAG_TOKEN", "from-the-environment");
    let file = world.write("token", "from-a-file\n");
    world.settings(json!({"kitbag": {"http": {"tokenFile": file}}}));
    let host = world.serve_http(&[]);

    assert_eq!(status_with(&host, &[]), 401);
    for wrong in
        ["Bearer", "Bearer from-a", "Bearer from-a-file2", "Basic from-a-file", "from-a-file"]
    {
        assert_eq!(status_with(&host, &[("authorization", wrong)]), 401, "{wrong}");
    }
    for right in ["Bearer from-the-environment", "bearer from-a-file"] {
        assert_eq!(status_with(&host, &[("authorization", right)]), 200, "{right}");
    }
}

#[test]
fn a_token_taken_out_of_the_settings_stops_working() {
    let world = with_profiles();
    let host = world.serve_http(&[]);
    assert_eq!(status_with(&host, &WIDE), 200);
    world.replace(".ciri/settings.json", "wide-token", "fresh-token");
    wait_until("a refusal", || status_with(&host, &WIDE) == 401);
}

#[test]
fn tokens_that_are_moved_into_a_broken_file_never_leave_the_endpoint_open() {
    let world = with_profiles();
    let host = world.serve_http(&[]);
    world.write(".ciri/settings.local.json", &world.read(".ciri/settings.json")[1..]);
    world.settings(json!({}));
    wait_until("a refusal", || status_with(&host, &WIDE) == 401);
    assert_eq!(status_with(&host, &[]), 401);
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    // The port is held, so that nothing is exposed even if the check is missing.
    let held = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", held.local_addr().unwrap().port());
    assert_contains(
        World::new().kitbag(&["serve", "--http", &address]).exits(2).stderr,
        "KITBAG_TOKEN",
    );
}

fn assert_is_narrow<L: Link>(world: &World, client: &Client<L>) {
    assert_eq!(client.tool_names(), ["a__echo", "a__ask", "b__t"]);
    assert_eq!(client.call_text("b__t", json!({})), "b:t");
    assert_eq!(client.read("memo://b"), "b:memo://b");
    assert_lacks(&client.welcome, "About c.");
    assert_lacks(json!(client.list("prompts/list", "prompts")), "c__p");
    assert_lacks(json!(client.list("resources/list", "resources")), "memo://c");

    for (method, params) in [
        ("tools/call", json!({"name": "a__whoami"})),
        ("tools/call", json!({"name": "c__t"})),
        ("prompts/get", json!({"name": "c__p"})),
        ("resources/read", json!({"uri": "memo://c"})),
        ("resources/read", json!({"uri": "c://1"})),
        ("resources/read", json!({"uri": "kitbag://c/memo://c"})),
    ] {
        client.error(method, params);
    }
    assert_lacks(client.request("tools/call", json!({"name": "kitbag__status"})), "toolkits/c");
    assert_eq!(world.starts("c").len(), 1, "only `sync` should have started it");
}

#[test]
fn a_profile_governs_calls_as_well_as_lists() {
    let world = with_profiles();
    assert_is_narrow(&world, &world.serve_with(&["--profile", "narrow"], Era::Legacy));
}

#[test]
fn a_token_is_held_to_its_profile() {
    let world = with_profiles();
    let host = world.serve_http(&[]);
    for era in Era::BOTH {
        assert_is_narrow(&world, &host.client_with(&NARROW, era));
    }
    assert_eq!(host.client_with(&WIDE, Era::Modern).call_text("c__t", json!({})), "c:t");
}

#[test]
fn a_session_or_an_open_question_is_of_no_use_to_another_token() {
    let world = with_profiles();
    let host = world.serve_http(&[]);
    let owner = host.client_with(&WIDE, Era::Legacy);
    assert!(
        owner.post(&owner.compose("tools/list", json!({})), &NARROW).status().is_client_error()
    );

    let [owner, other] =
        [WIDE, NARROW].map(|token| host.client_with(&token, Era::Modern.answering()));
    let ask = json!({"name": "a__ask"});
    let required = owner.response(&owner.begin("tools/call", ask.clone()))["result"].take();
    let retry = owner.with_answers(ask, &required);
    other.error("tools/call", retry.clone());
    assert_contains(owner.result("tools/call", retry), "accept");
}

#[test]
fn a_clients_credentials_never_reach_a_toolkit() {
    let mut world = World::with_a(json!({}), json!({}));
    world.set_env("KITBAG_TOKEN", "wide-token");
    let remote = world.scripted_server("b", free_port());
    world.settings(json!({"toolkits": {"b": {"url": remote.url("/mcp")}}}));
    let host = world.serve_http(&[]);
    let client = host.client_with(&[WIDE[0], ("cookie", "crumb=wide-token")], Era::Legacy);

    for toolkit in ["a", "b"] {
        assert_lacks(&client.whoami(toolkit)["meta"], "wide-token");
    }
    assert_lacks(json!(world.journal("a")), "wide-token");
    let journal = world.journal("b");
    let headers: Vec<_> = journal.iter().filter_map(|note| note.get("headers")).collect();
    assert_contains(json!(headers), "mcp-session-id");
    assert_lacks(json!(headers), "wide-token");
}

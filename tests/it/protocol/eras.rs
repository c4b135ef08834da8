//! Finding out which era a toolkit speaks, and what it is told of the client.

use super::*;

fn falls_back_to_initialize_and_remembers(on_discover: Value) {
    let script = json!({"era": "legacy", "on": {"server/discover": on_discover}});
    let world = World::with_a(script, json!({}));
    for _ in 0..2 {
        let client = world.serve_settled(Era::Modern);
        assert_eq!(client.whoami("a")["era"], "legacy");
        client.close();
    }
    assert_eq!(world.received("a", "server/discover").len(), 1);
}

#[test]
fn a_server_that_refuses_discovery_is_legacy() {
    falls_back_to_initialize_and_remembers(json!({"error": {"code": -32602, "message": "No"}}));
}

#[test]
fn a_server_that_answers_discovery_with_nothing_is_legacy() {
    falls_back_to_initialize_and_remembers(json!({"result": {}}));
}

#[test]
fn a_server_that_ignores_discovery_is_legacy() {
    falls_back_to_initialize_and_remembers(json!("silence"));
}

#[test]
fn a_server_that_exits_on_discovery_is_legacy() {
    falls_back_to_initialize_and_remembers(json!("exit"));
}

#[test]
fn a_remembered_era_is_given_up_when_it_fails() {
    let world =
        World::with_a(json!({"before": "server.era = open('../../../era').read()"}), json!({}));
    for era in ["legacy", "modern", "legacy"] {
        world.write("era", era);
        let client = world.serve_settled(Era::Modern);
        assert_eq!(client.whoami("a")["era"], era);
        client.close();
    }
}

#[test]
fn a_modern_server_that_looked_silent_and_refuses_initialize_is_tried_again() {
    let silent_once = "if not os.path.exists('../../../warm'):
        open('../../../warm', 'w'); script['on'] = {'server/discover': 'silence'}";
    let world = World::with_a(json!({"era": "modern", "before": silent_once}), json!({}));
    assert_eq!(world.serve_settled(Era::Modern).whoami("a")["era"], "modern");
}

#[test]
fn a_server_that_accepts_initialize_and_fails_its_first_list_is_tried_afresh_as_modern() {
    let welcome = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "a", "version": "1"},
    });
    let script = json!({"era": "modern", "on": {"initialize": {"result": welcome}}});
    let world = World::with_a(script, json!({}));

    assert_eq!(world.serve_settled(Era::Legacy).whoami("a")["era"], "modern");
    assert_eq!(world.starts("a").len(), 2);
}

#[test]
fn a_server_of_both_eras_is_spoken_to_in_the_stdio_clients_and_otherwise_in_the_modern() {
    for era in Era::BOTH {
        let world = World::with_a(json!({}), json!({}));
        assert_eq!(world.serve_settled(era).whoami("a")["era"], era.name());
    }
    let world = World::with_a(json!({}), json!({}));
    assert_eq!(world.kitbag(&["call", "a__whoami"]).ok().json()["era"], "modern");
}

#[test]
fn what_one_client_was_spoken_in_does_not_bind_the_next() {
    let world = World::with_a(json!({}), json!({}));
    for era in [Era::Modern, Era::Legacy, Era::Modern] {
        assert_eq!(world.serve_settled(era).whoami("a")["era"], era.name());
    }
}

#[test]
fn protocol_pins_the_era() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a(json!({}), json!({"protocol": toolkit.name()}));
        assert_eq!(world.serve_settled(era).whoami("a")["era"], toolkit.name());
    }
}

#[test]
fn a_legacy_client_gets_the_revision_that_it_asks_for_or_else_the_latest() {
    let world = World::with_a_in(Era::Legacy, json!({"revision": "2024-11-05"}));
    for (revision, agreed) in
        [("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")]
    {
        let client = world.serve(Hello { revision, ..Era::Legacy.into() });
        assert_eq!(client.welcome["protocolVersion"], agreed);
        assert_eq!(client.whoami("a")["label"], "a");
    }
}

#[test]
fn a_modern_request_of_an_unknown_revision_is_told_the_known_ones() {
    let world = World::new();
    let hello = Hello { revision: "2099-01-01", ..Era::Modern.into() };
    let client = Client::spawn_silently(&mut world.command(&["serve"]), hello);

    let error = client.error("tools/list", json!({}));
    assert_eq!(
        (&error["code"], &error["data"]["requested"]),
        (&json!(-32022), &json!("2099-01-01"))
    );
    assert_contains(&error["data"]["supported"], "2026-07-28");
}

#[test]
fn a_legacy_stdio_client_gets_the_tools_that_its_capabilities_unlock() {
    let script =
        json!({"tools": ["whoami"], "toolsIf": {"elicitation": ["form"], "sampling": ["muse"]}});
    let world = World::with_a_in(Era::Legacy, script);
    let capabilities = json!({"elicitation": {"form": {}}, "experimental": {"x": {}}});
    let client = world.serve_settled(Era::Legacy.with(capabilities.clone()));

    assert_eq!(client.tool_names(), ["a__whoami", "a__form"]);
    assert_eq!(client.whoami("a")["capabilities"], capabilities);
}

#[test]
fn a_legacy_toolkit_of_many_clients_hears_of_elicitation_and_sampling_but_never_roots() {
    let world = World::with_a_in(Era::Legacy, json!({}));
    let host = world.serve_http(&[]);
    let told = host.client(Era::Legacy.answering()).whoami("a")["capabilities"].take();
    let has = ["elicitation", "sampling", "roots"].map(|name| told.get(name).is_some());
    assert_eq!(has, [true, true, false]);
}

#[test]
fn capabilities_sets_what_a_legacy_toolkit_is_told() {
    let world = World::with_a(json!({"era": "legacy"}), json!({"capabilities": {"roots": {}}}));
    let client = world.serve_settled(Era::Legacy.answering());
    assert_eq!(client.whoami("a")["capabilities"], json!({"roots": {}}));
}

#[test]
fn a_modern_toolkit_gets_each_requests_own_capabilities() {
    let world = World::with_a_in(Era::Modern, json!({}));
    let host = world.serve_http(&[]);
    for era in Era::BOTH {
        for capabilities in [json!({"sampling": {}}), json!({"roots": {}}), json!({})] {
            let client = host.client(era.with(capabilities.clone()));
            assert_eq!(client.whoami("a")["capabilities"], capabilities);
        }
    }
}

//! The processes that `perClient` gives to the clients of an HTTP host: their lists, their ends and
//! their limit.

use crate::support::process::{is_alive, wait_for_end};
use crate::support::*;

const ALICE: [(&str, &str); 1] = [("authorization", "Bearer alice-token")];
const BOB: [(&str, &str); 1] = [("authorization", "Bearer bob-token")];

fn world(keys: Value, limits: Value) -> World {
    let world = World::with_a(json!({"resources": ["memo://everyone"]}), keys);
    let tokens = json!([{"token": "alice-token"}, {"token": "bob-token"}]);
    world.settings(json!({"kitbag": {"http": {"tokens": tokens}, "limits": limits}}));
    world
}

fn pid(client: &Client<impl Link>) -> u32 {
    client.whoami("a")["pid"].as_u64().unwrap() as u32
}

fn all_lists(client: &Client<impl Link>) -> String {
    json!([client.tools(), client.list("resources/list", "resources")]).to_string()
}

#[test]
fn what_one_user_s_process_lists_reaches_no_other_user_and_no_cache() {
    for era in [Era::Legacy, Era::Modern] {
        let world = world(json!({"perClient": true}), json!({}));
        let host = world.serve_http(&[]);
        let alice = host.client_with(&ALICE, era);
        let bob = host.client_with(&BOB, era);
        alice.listen(&[]);
        alice.call_text("a__relist", json!({"kind": "resources", "items": ["memo://private"]}));
        alice.call_text("a__relist", json!({"items": ["whoami", "private"]}));
        alice.wait_for_notification("notifications/tools/list_changed", 1);
        alice.wait_for_tool("a__private");
        assert_contains(all_lists(&alice), "memo://private");
        assert_lacks(all_lists(&bob), "private");

        // Neither the start of Bob's process nor his wrong name disturbs Alice's.
        let process = pid(&alice);
        assert_contains(bob.error("tools/call", json!({"name": "a__private"})), "Unknown tool");
        assert_contains(all_lists(&bob), "memo://everyone");
        assert_eq!(alice.call_text("a__private", json!({})), "a:private");
        assert_eq!(pid(&alice), process);

        drop(host);
        assert_lacks(world.kitbag(&["tools", "--json"]).ok().stdout, "private");
    }
}

#[test]
fn a_tool_that_is_held_in_one_user_s_process_can_be_reviewed() {
    let world = world(json!({"perClient": true, "onChange": "hold"}), json!({}));
    let host = world.serve_http(&[]);
    let alice = host.client_with(&ALICE, Era::Legacy);
    alice.call_text("a__relist", json!({"items": ["whoami", "private"]}));
    wait_until("the new list", || !alice.has_tool("a__echo"));
    assert_contains(alice.call_failure("a__private", json!({})), "held");

    assert_contains(world.kitbag(&["review", "a", "--accept"]).ok().stdout, "private");
    alice.wait_for_tool("a__private");
    assert!(!host.client_with(&BOB, Era::Legacy).has_tool("a__private"));
}

#[test]
fn a_legacy_session_has_its_own_process_and_a_user_s_modern_clients_share_one() {
    let world = world(json!({"perClient": true}), json!({}));
    let host = world.serve_http(&[]);
    let modern = pid(&host.client_with(&ALICE, Era::Modern));
    assert_eq!(pid(&host.client_with(&ALICE, Era::Modern)), modern);
    assert_ne!(pid(&host.client_with(&BOB, Era::Modern)), modern);

    let legacy = host.client_with(&ALICE, Era::Legacy);
    let process = pid(&legacy);
    legacy.end_session();
    wait_for_end(process);
    assert!(is_alive(modern));
}

#[test]
fn the_process_of_a_client_that_has_left_without_a_word_stops_when_idle() {
    let world = world(json!({"perClient": true, "idleTimeout": "1s"}), json!({}));
    let host = world.serve_http(&[]);
    wait_for_end(pid(&host.client_with(&ALICE, Era::Legacy)));
}

#[test]
fn at_a_user_s_limit_only_an_absent_client_s_process_makes_room() {
    let world = world(json!({"perClient": true}), json!({"userProcesses": 3}));
    let host = world.serve_http(&[]);
    let connect = || {
        let client = host.client_with(&ALICE, Era::Legacy);
        client.listen(&[]);
        client
    };
    let bob = pid(&host.client_with(&BOB, Era::Legacy));
    let first = connect();
    let kept = pid(&first);
    let [older, newer] = [(); 2].map(|()| pid(&host.client_with(&ALICE, Era::Legacy)));

    let second = connect();
    pid(&second);
    wait_for_end(older);
    assert!(is_alive(newer));
    let third = connect();
    pid(&third);
    wait_for_end(newer);

    let fourth = connect();
    assert_contains(fourth.call_failure("a__echo", json!({})), "`kitbag.limits.userProcesses`");
    assert_eq!(pid(&first), kept);
    assert!(is_alive(bob));
    pid(&host.client_with(&BOB, Era::Legacy));

    // A reload needs no room, and the end of a session makes some.
    world.scripted_with("a", json!({"label": "2"}), json!({"perClient": true, "version": "2"}));
    for client in [&first, &second, &third] {
        wait_until("the new version", || client.whoami("a")["label"] == "2");
    }
    first.end_session();
    pid(&fourth);
}

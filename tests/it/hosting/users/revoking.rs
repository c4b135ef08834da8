//! A token that is removed or changed loses all that it held.

use super::*;
use crate::hosting::observability::get;
use crate::support::process::{descendants, wait_for_end};

#[track_caller]
fn assert_is_cut_off(client: &Client<Posts>, request: &Value) {
    let response = client.response(request);
    assert!(response.get("unanswered").is_some(), "it was answered: {response}");
}

#[test]
fn a_token_that_is_removed_or_changed_loses_its_calls_streams_and_processes() {
    let narrowed = json!({"name": "ann", "token": "ann-token", "profile": "narrow"});
    for successor in [None, Some(token("ann", "another-value")), Some(narrowed)] {
        let (world, host) = host_with(Era::Legacy, json!({"perClient": true}), json!({}));
        let bob = connect(&host, "bob-token", Era::Legacy);
        let bobs_call = bob.begin_call("a__wait", world.gate("bob"));
        let clients = Era::BOTH.map(|era| connect(&host, "ann-token", era));
        let pids = clients.each_ref().map(|it| it.whoami("a")["pid"].as_u64().unwrap() as u32);
        let calls = clients.each_ref().map(|it| it.begin_call("a__wait", world.gate("never")));
        world.wait_for_received("a", "tools/call", 5);
        let filter = json!({"notifications": {"toolsListChanged": true}});
        let listening = clients[1].begin("subscriptions/listen", filter);
        clients[1].wait_for_notification("notifications/subscriptions/acknowledged", 1);
        let stream = http().get(host.url("/mcp")).bearer_auth("ann-token");
        let stream = stream.header("mcp-session-id", clients[0].session()).send().unwrap();
        assert_eq!(stream.status(), 200);

        let tokens = Vec::from_iter(successor.into_iter().chain([token("bob", "bob-token")]));
        // The host's own user and the operator are in memory too.
        let principals = tokens.len() as u64 + 2;
        admit(&world, tokens, json!({}));

        stream.text().expect("the stream ends");
        assert_is_cut_off(&clients[1], &listening);
        for (client, call) in clients.iter().zip(&calls) {
            assert_is_cut_off(client, call);
        }
        for pid in pids {
            wait_for_end(pid);
        }
        wait_until("Ann to be gone", || sample(&host, OPERATOR, "kitbag_principals") == principals);
        world.open_gate("bob");
        assert_eq!(text(&bob.response(&bobs_call)["result"]), "a");
    }
}

#[test]
fn a_removed_token_s_queued_calls_approvals_and_scripts_never_run_on() {
    let keys = json!({"concurrency": 1, "tools": {"fail": {"policy": "ask"}}});
    let (world, host) = host_with(Era::Legacy, keys, json!({}));
    let bob = connect(&host, "bob-token", Era::Legacy);
    let bobs_call = bob.begin_call("a__wait", world.gate("bob"));
    world.wait_for_received("a", "tools/call", 1);
    let before = descendants(host.process.pid());

    let clients = Era::BOTH.map(|era| connect(&host, "ann-token", era));
    let script = json!({"script": "return await call('a__echo', {text: 'of-ann'})"});
    for client in &clients {
        client.begin_call("a__echo", json!({"text": "of-ann"}));
        client.begin_call("a__fail", json!({"message": "of-ann"}));
        client.begin_call("kitbag__run", script.clone());
    }
    let in_flight = || sample(&host, OPERATOR, r#"kitbag_calls_in_flight{toolkit="a"}"#);
    wait_until("all the calls to wait", || in_flight() == 7 && waiting_calls(&world).len() == 2);
    let mut engines = descendants(host.process.pid());
    engines.retain(|pid| !before.contains(pid));
    assert_eq!(engines.len(), 2);

    // The approval follows the edit at once, and perhaps before the host has seen the edit.
    let id = waiting_calls(&world)[0]["id"].take();
    admit(&world, vec![token("bob", "bob-token")], json!({}));
    world.kitbag(&["approve", id.as_str().unwrap()]);
    wait_until("the calls to end", || in_flight() == 1 && waiting_calls(&world).is_empty());
    for engine in engines {
        wait_for_end(engine);
    }
    world.open_gate("bob");
    bob.response(&bobs_call);
    bob.whoami("a");
    assert_lacks(json!(world.journal("a")), "of-ann");
}

#[test]
fn a_name_that_is_given_out_again_inherits_nothing() {
    let (world, host) = host_with(Era::Modern, json!({"maxResultBytes": 1000}), json!({}));
    let session = connect(&host, "ann-token", Era::Legacy);
    let ann = connect(&host, "ann-token", Era::Modern.answering());
    let kept = keep_result(&ann, "a", "of-ann");
    let task = start_task(&ann, "a", json!({"note": "of-ann"}));
    let ask = json!({"name": "a__ask"});
    let required = ann.response(&ann.begin("tools/call", ask.clone()))["result"].take();
    wait_until("her calls to be shown", || {
        page(&host, "/dashboard/api/state", "ann-token").contains("a__start")
    });

    admit(&world, vec![token("ann", "heir-token")], json!({}));
    // The shared process is told to stop working for her.
    world.wait_for_received("a", "tasks/cancel", 1);
    let heir = connect(&host, "heir-token", Era::Modern.answering());
    assert_lacks(page(&host, "/dashboard/api/state", "heir-token"), "a__start");
    let calls = r#"kitbag_calls_total{toolkit="a",outcome="task"}"#;
    assert_eq!([OPERATOR, "heir-token"].map(|token| sample(&host, token, calls)), [1, 0]);
    heir.call_failure("kitbag__read", kept);
    heir.error("tasks/get", task);
    assert_contains(heir.error("tools/call", heir.with_answers(ask, &required)), "requestState");
    let list = session.compose("tools/list", json!({}));
    assert_eq!(session.post(&list, &[("authorization", "Bearer heir-token")]).status(), 404);
}

#[test]
fn the_first_token_ends_the_streams_of_clients_that_have_none() {
    let world = World::with_a(json!({}), json!({}));
    let host = world.serve_http(&[]);
    let clients = Era::BOTH.map(|era| host.client(era));
    let calls = clients.each_ref().map(|it| it.begin_call("a__wait", world.gate("never")));
    let sent = world.wait_for_received("a", "tools/call", 2);

    admit(&world, ann_and_bob(), json!({}));
    for (client, call) in clients.iter().zip(&calls) {
        assert_is_cut_off(client, call);
    }
    world.wait_for_cancellation("a", &sent);
    world.kitbag(&["call", "a__whoami"]).ok();
}

#[test]
fn a_token_with_no_name_keeps_its_work_when_the_one_before_it_is_removed() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({}));
    let status_of = |token| get(&host, "/metrics", token).status();
    admit(&world, vec![json!({"token": "first"}), json!({"token": "second"})], json!({}));
    wait_until("the new tokens", || status_of("second") == 200);
    let client = connect(&host, "second", Era::Legacy);
    let call = client.begin_call("a__wait", world.gate("later"));
    world.wait_for_received("a", "tools/call", 1);

    admit(&world, vec![json!({"token": "second"})], json!({}));
    wait_until("the removal", || status_of("first") == 401);
    world.open_gate("later");
    assert_eq!(text(&client.response(&call)["result"]), "a");
}

#[test]
fn a_value_that_two_tokens_share_gains_nothing_from_the_wider_one() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({}));
    let mut tokens = ann_and_bob();
    tokens.insert(0, json!({"name": "admin", "token": "ann-token"}));
    admit(&world, tokens, json!({}));

    wait_until("the refusal", || get(&host, "/metrics", "ann-token").status() == 401);
    assert_eq!(get(&host, "/metrics", "bob-token").status(), 200);
    assert_contains(world.kitbag(&["status"]).stderr, "`admin` and `ann` have one value");
}

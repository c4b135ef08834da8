//! Each user has the limits to themselves, however many sessions they open.

use super::*;

/// Two sessions of Ann's, and one of Bob's.
fn three_sessions(host: &Server) -> [Client<Posts>; 3] {
    ["ann-token", "ann-token", "bob-token"].map(|token| connect(host, token, Era::Legacy))
}

#[test]
fn one_user_s_large_results_make_room_only_among_themselves() {
    let keys = json!({"maxResultBytes": 1000});
    for limits in [json!({"keptResults": 2}), json!({"keptResultBytes": 15_000})] {
        let (_world, host) = host_with(Era::Legacy, keys.clone(), limits);
        let [ann, ann_again, bob] = three_sessions(&host);
        let bobs = keep_result(&bob, "a", "of-bob");
        let oldest = keep_result(&ann, "a", "of-ann");
        let newer = [(); 2].map(|()| keep_result(&ann_again, "a", "of-ann"));

        assert_contains(ann.call_failure("kitbag__read", oldest), "No result is kept");
        assert_contains(ann.call_text("kitbag__read", newer[0].clone()), "of-ann");
        assert_contains(bob.call_text("kitbag__read", bobs), "of-bob");
    }
}

#[test]
fn many_users_share_a_bounded_memory_for_large_results() {
    let (world, host) = host_with(Era::Legacy, json!({"maxResultBytes": 1000}), json!({}));
    let mut tokens = ann_and_bob();
    tokens.extend((0..13).map(|number| token("other", &format!("other-token-{number}"))));
    // Two results fit into the whole limit, and one into the half that each of 16 tokens gets.
    admit(&world, tokens, json!({"keptResultBytes": 15_000}));
    wait_until("the new tokens", || get(&host, "/metrics", "other-token-0").status() == 200);
    let ann = connect(&host, "ann-token", Era::Modern);
    let [older, newer] = [(); 2].map(|()| keep_result(&ann, "a", "of-ann"));

    ann.call_failure("kitbag__read", older);
    ann.call_text("kitbag__read", newer);
}

#[test]
fn tasks_count_for_each_user() {
    let (_world, host) = host_with(Era::Legacy, json!({}), json!({"tasks": 1}));
    let [ann, ann_again, bob] = three_sessions(&host);
    let note = json!({"note": "a note"});
    let first = start_task(&ann, "a", note.clone());
    let another = json!({"name": "a__start", "arguments": note});
    assert_contains(ann_again.error("tools/call", another), "kitbag.limits.tasks");
    start_task(&bob, "a", note.clone());

    ann.result("tasks/cancel", first);
    start_task(&ann_again, "a", note);
}

#[test]
fn calls_in_flight_count_for_each_user() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({"callsInFlight": 1}));
    let [ann, ann_again, bob] = three_sessions(&host);
    ann.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 1);

    assert_contains(ann_again.error("tools/list", json!({})), "kitbag.limits.callsInFlight");
    bob.whoami("a");
}

#[test]
fn sessions_and_subscriptions_count_for_each_user() {
    let (_world, host) =
        host_with(Era::Legacy, json!({}), json!({"sessions": 2, "subscriptions": 1}));
    let [ann, ann_again, bob] = three_sessions(&host);
    let headers = [("authorization", "Bearer ann-token")];
    let third = Client::connect_silently(&host.url("/mcp"), &headers, Era::Legacy);
    assert_eq!(third.post(&third.compose("initialize", json!({})), &[]).status(), 429);
    connect(&host, "bob-token", Era::Legacy);

    ann.listen(&["a://1", "a://1"]);
    let refusal = ann_again.error("resources/subscribe", json!({"uri": "a://2"}));
    assert_contains(refusal, "kitbag.limits.subscriptions");
    bob.listen(&["a://2"]);

    ann.end_session();
    wait_until("the session's subscription to end", || {
        ann_again.request("resources/subscribe", json!({"uri": "a://2"})).get("result").is_some()
    });
}

#[test]
fn questions_and_approvals_count_for_each_user() {
    for era in Era::BOTH {
        let keys = json!({"perClient": true, "tools": {"echo": {"policy": "ask"}}});
        let (world, host) = host_with(era, keys, json!({"questions": 1}));
        let ask = |token| {
            let client = connect(&host, token, Era::Modern.answering());
            client.response(&client.begin_call("a__ask", json!({})))
        };
        assert_eq!(ask("ann-token")["result"]["resultType"], "input_required");
        let ann = connect(&host, "ann-token", Era::Legacy);
        assert_contains(ann.call_failure("a__echo", json!({})), "kitbag.limits.questions");

        let bob = connect(&host, "bob-token", Era::Legacy);
        bob.begin_call("a__echo", json!({}));
        wait_until("Bob's call to wait", || waiting_calls(&world).len() == 1);
        assert_contains(ask("bob-token"), "kitbag.limits.questions");
        assert_eq!(ask(OPERATOR)["result"]["resultType"], "input_required");
    }
}

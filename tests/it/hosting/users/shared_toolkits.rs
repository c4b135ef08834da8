//! What a toolkit, its log and the host's records tell one user of another.

use super::*;

fn status_method(era: Era) -> &'static str {
    match era {
        Era::Legacy => "notifications/tasks/status",
        Era::Modern => "notifications/tasks",
    }
}

/// Has the toolkit report on all its tasks until `client` has heard of one.
#[track_caller]
fn hear_of_a_task(client: &Client<Posts>) -> Value {
    wait_for("a task's status", || {
        client.call_text("a__report", json!({}));
        client.notifications(status_method(client.hello.era)).pop()
    })
}

#[test]
fn tasks_that_are_numbered_from_1_stay_with_their_users() {
    for era in Era::BOTH {
        for per_client in [true, false] {
            let (_world, host) = host_with(era, json!({"perClient": per_client}), json!({}));
            let ann = connect(&host, "ann-token", era);
            let bob = connect(&host, "bob-token", era);
            let anns = start_task(&ann, "a", json!({"note": "of-ann"}));
            let bobs = start_task(&bob, "a", json!({"note": "of-bob"}));

            for (client, task, note) in [(&ann, &anns, "of-ann"), (&bob, &bobs, "of-bob")] {
                listen_to_task(client, task);
                assert_eq!(hear_of_a_task(client)["params"]["statusMessage"], note);
                assert_eq!(client.result("tasks/get", task.clone())["statusMessage"], note);
            }
            bob.request("tasks/get", anns);
            ann.request("tasks/get", bobs);
            assert_lacks(everything_sent_to(&ann), "of-bob");
            assert_lacks(everything_sent_to(&bob), "of-ann");
        }
    }
}

#[test]
fn a_shared_process_that_gives_an_id_out_again_shows_the_new_task_only_to_its_user() {
    for restarts in [true, false] {
        let (_world, host) = host_with(Era::Legacy, json!({}), json!({}));
        let ann = connect(&host, "ann-token", Era::Legacy);
        let bob = connect(&host, "bob-token", Era::Legacy);
        let anns = start_task(&ann, "a", json!({"note": "of-ann"}));
        ann.listen(&["a://later"]);
        if restarts {
            ann.call_failure("a__crash", json!({}));
        }
        let bobs = start_task(&bob, "a", json!({"note": "of-bob", "number": 1}));
        bob.listen(&[]);
        assert_eq!(hear_of_a_task(&bob)["params"]["statusMessage"], "of-bob");
        assert_eq!(bob.result("tasks/get", bobs)["statusMessage"], "of-bob");

        // Notices keep their order, so Ann would have had Bob's before this one.
        wait_until("an update", || {
            ann.call_text("a__touch", json!({"uri": "a://later"})) == "true"
        });
        ann.wait_for_notification("notifications/resources/updated", 1);
        ann.error("tasks/get", anns);
        assert_eq!(ann.result("tasks/list", json!({}))["tasks"], json!([]));
        assert_lacks(everything_sent_to(&ann), "of-bob");
    }
}

#[test]
fn only_a_token_with_no_profile_reads_a_toolkit_s_log() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({}));
    let ann = connect(&host, "ann-token", Era::Modern);
    let bob = connect(&host, "bob-token", Era::Legacy);
    let operator = connect(&host, OPERATOR, Era::Modern);
    let log_of = |token| page(&host, "/dashboard/api/log?toolkit=a", token);
    ann.call_text("a__spill", json!({"content": "of-ann", "stream": "stderr"}));
    wait_until("the line in the log", || log_of(OPERATOR).contains("of-ann"));

    assert_contains(operator.call_text("kitbag__status", json!({"name": "a"})), "of-ann");
    assert_contains(bob.call_text("kitbag__status", json!({"name": "a"})), r#""state":"ready""#);
    assert_lacks(log_of("bob-token"), "of-ann");

    // A failure quotes the end of the process's stderr.
    assert_contains(bob.call_failure("a__crash", json!({"status": 7})), "status 7");
    world.scripted("a", json!({"before": "sys.exit('of-ann')"}));
    assert_contains(operator.call_failure("kitbag__sync", json!({})), "of-ann");
    assert_contains(page(&host, "/dashboard/api/state", OPERATOR), "of-ann");
    assert_contains(bob.call_failure("kitbag__sync", json!({"name": "a"})), "could not start");
    assert_contains(bob.call_text("kitbag__status", json!({})), "could not start");
    assert_lacks(page(&host, "/dashboard/api/state", "bob-token"), "of-ann");
    assert_lacks(everything_sent_to(&bob), "of-ann");
}

#[test]
fn a_token_with_a_profile_restarts_only_a_toolkit_that_has_changed() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({}));
    let sync = |token| {
        let client = connect(&host, token, Era::Modern);
        client.call("kitbag__sync", json!({"name": "a"}))["structuredContent"].take()
    };
    connect(&host, "ann-token", Era::Modern).whoami("a");
    let starts = world.starts("a");

    assert_eq!(sync("bob-token")["unchanged"], json!(["a"]));
    assert_eq!(world.starts("a"), starts);
    assert_eq!(sync(OPERATOR)["reloaded"], json!(["a"]));
    world.replace(world.toolkit("a").join("server.py"), "crashing on purpose", "edited");
    assert_eq!(sync("bob-token")["reloaded"], json!(["a"]));
}

#[test]
fn a_link_that_one_user_was_given_does_not_route_another_s_reads() {
    let world = World::new();
    world.scripted("own", json!({}));
    world.scripted("shared", json!({}));
    admit(&world, ann_and_bob(), json!({}));
    let host = world.serve_http(&[]);
    wait_until_ready(&host);
    let ann = connect(&host, "ann-token", Era::Modern);
    let bob = connect(&host, "bob-token", Era::Modern);

    ann.call("own__link", json!({"uri": "memo://1"}));
    assert_contains(bob.error("resources/read", json!({"uri": "memo://1"})), "not found");
    assert_eq!(
        bob.call("shared__link", json!({"uri": "memo://1"}))["content"][0]["uri"],
        "memo://1"
    );
    assert_eq!(ann.read("memo://1"), "own:memo://1");
    assert_eq!(bob.read("memo://1"), "shared:memo://1");
}

#[test]
fn the_metrics_of_a_token_with_a_profile_count_only_its_own_calls_and_sessions() {
    let (world, host) = host_with(Era::Legacy, json!({}), json!({}));
    let ann = connect(&host, "ann-token", Era::Legacy);
    let bob = connect(&host, "bob-token", Era::Modern);
    for client in [&ann, &ann, &bob] {
        client.whoami("a");
    }
    ann.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 4);

    for (name, expected) in [
        (r#"kitbag_calls_total{toolkit="a",outcome="ok"}"#, [2, 1, 3]),
        (r#"kitbag_calls_in_flight{toolkit="a"}"#, [1, 0, 1]),
        ("kitbag_sessions", [1, 0, 1]),
    ] {
        let shown = ["ann-token", "bob-token", OPERATOR].map(|token| sample(&host, token, name));
        assert_eq!(shown, expected, "{name}");
    }
}

#[test]
fn approve_and_the_history_name_the_principal_whatever_the_client_calls_itself() {
    let keys = json!({"tools": {"echo": {"policy": "ask"}}});
    let (world, host) = host_with(Era::Legacy, keys, json!({}));
    let bob = connect(&host, "bob-token", Hello::from(Era::Legacy).named("ann"));
    let call = bob.begin_call("a__echo", json!({"text": "hello"}));
    let waiting = wait_for("the call to wait", || waiting_calls(&world).pop());
    assert_eq!((&waiting["principal"], &waiting["client"]), (&json!("bob"), &json!("ann")));
    assert_contains(world.kitbag(&["approve"]).ok().stdout, "from bob (ann)");

    world.kitbag(&["approve", waiting["id"].as_str().unwrap()]).ok();
    bob.response(&call);
    assert_contains(world.kitbag(&["history"]).ok().stdout, "  bob (ann)  ");
}

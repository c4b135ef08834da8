//! A call that has waited is judged when its turn comes, by the settings as they are then.

use super::{assert_refused, ran, set_rules};
use crate::support::*;

fn one_at_a_time() -> World {
    World::with_a(json!({}), json!({"concurrency": 1}))
}

/// Keeps `a` busy until the gate `busy` opens, and gives the ids of the calls that queue behind it.
fn queue(world: &World, client: &Client, arguments: &[Value]) -> Vec<Value> {
    client.begin_call("a__wait", world.gate("busy"));
    world.wait_for_received("a", "tools/call", 1);
    let ids = arguments.iter().map(|it| client.begin_call("a__echo", it.clone())).collect();
    // The host reads a client's requests in order, so it has the calls once this is answered.
    client.tools();
    ids
}

fn echoes(world: &World) -> Vec<Value> {
    let calls = ran(world).into_iter().filter(|call| call["name"] == "echo");
    calls.map(|call| call["arguments"].clone()).collect()
}

#[test]
fn queued_calls_do_not_run_once_a_command_has_denied_or_disabled_them() {
    for (command, why) in [(["deny", "a__echo"], "says `deny`"), (["disable", "a"], "disabled")] {
        let world = one_at_a_time();
        let client = world.serve_settled(Era::Legacy);
        let ids = queue(&world, &client, &vec![json!({}); 5]);
        world.kitbag(&command).ok();
        world.open_gate("busy");

        ids.iter().for_each(|id| assert_refused(&client.response(id)["result"], why));
        assert_eq!(echoes(&world), [] as [Value; 0]);
    }
}

#[test]
fn a_queued_call_does_not_run_once_a_filter_or_its_profile_leaves_it_out() {
    let profile = |patterns| json!({"profiles": {"p": patterns}});
    let filtered = json!({"toolkits": {"a": {"excludeTools": ["echo"]}}, "kitbag": profile(["a"])});
    for (settings, why) in
        [(filtered, "filtered it out"), (json!({"kitbag": profile(["a__wait"])}), "profile")]
    {
        let world = one_at_a_time();
        world.settings(json!({"kitbag": profile(["a"])}));
        let client = world.serve_with(&["--profile", "p"], Era::Modern);
        let ids = queue(&world, &client, &[json!({})]);
        world.settings(settings);
        wait_until("the tool to leave the list", || !client.has_tool("a__echo"));
        world.open_gate("busy");

        assert_refused(&client.response(&ids[0])["result"], why);
        assert_eq!(echoes(&world), [] as [Value; 0]);
    }
}

#[test]
fn a_queued_call_gets_the_new_rules_arguments_and_waits_for_approval_outside_the_queue() {
    let world = one_at_a_time();
    set_rules(&world, json!({"echo": {"arguments": {"old": {"value": 1}}}}));
    let client = world.serve_settled(Era::Legacy);
    let ids = queue(&world, &client, &[json!({"text": "hi"})]);
    set_rules(&world, json!({"echo": {"policy": "ask", "arguments": {"new": {"value": 2}}}}));
    world.kitbag(&["sync"]).ok();
    world.open_gate("busy");

    let waiting = wait_for("the call to need approval", || {
        world.kitbag(&["approve", "--json"]).json()["waiting"][0]["id"].as_str().map(String::from)
    });
    client.whoami("a");
    world.kitbag(&["approve", &waiting]).ok();
    assert_eq!(text(&client.response(&ids[0])["result"]), "hi");
    assert_eq!(echoes(&world), [json!({"text": "hi", "new": 2})]);
}

#[test]
fn a_queued_calls_path_is_followed_again_at_its_turn() {
    let world = one_at_a_time();
    world.write("docs/kept", "");
    let rule = json!({"policy": "ask", "arguments": {"path": {"under": [world.path("docs")]}}});
    set_rules(&world, json!({"echo": rule}));
    let client = world.serve_settled(Era::Legacy);
    let ids = queue(&world, &client, &[json!({"path": world.path("docs/link")})]);
    // That it asks for approval shows that the path has passed once.
    let waiting = wait_for("the call to need approval", || {
        world.kitbag(&["approve", "--json"]).json()["waiting"][0]["id"].as_str().map(String::from)
    });
    world.kitbag(&["approve", &waiting]).ok();
    holds_for(std::time::Duration::from_millis(300), "it waits", || !client.is_answered(&ids[0]));
    std::os::unix::fs::symlink(&world.home, world.path("docs/link")).unwrap();
    world.open_gate("busy");

    assert_refused(&client.response(&ids[0])["result"], "it leads elsewhere");
}

#[test]
fn a_command_with_no_host_sees_a_denial_that_comes_while_its_toolkit_starts() {
    let before = "while os.path.exists('../../../slow'): time.sleep(0.02)";
    let world = World::with_a(json!({"before": before}), json!({}));
    world.kitbag(&["sync"]).ok();
    let slow = world.write("slow", "");
    let starts = world.starts("a").len();
    let call = Process::spawn(&mut world.command(&["call", "a__echo"]));
    wait_until("the toolkit to be starting", || world.starts("a").len() > starts);
    set_rules(&world, json!({"echo": {"policy": "deny"}}));
    std::fs::remove_file(slow).unwrap();

    assert_eq!(call.wait().code(), Some(1));
    assert_eq!(ran(&world), [] as [Value; 0]);
}

#[test]
fn a_new_rule_that_needs_a_secret_refuses_calls_until_its_command_gives_one() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let rules = json!({"echo": {"arguments": {"text": {"value": "is ${TOKEN}"}}}});
    let secrets = json!({"TOKEN": {"command": ["cat", world.root.join("vault")]}});
    world.settings(json!({"toolkits": {"a": {"tools": rules}}, "kitbag": {"secrets": secrets}}));
    world.wait_for_error("a", "`TOKEN` failed");

    assert_refused(&client.call("a__echo", json!({})), "the secret `TOKEN` failed");
    assert_eq!(client.whoami("a")["label"], "a");
    world.write(world.root.join("vault"), "opened at last\n");
    assert_eq!(client.call_text("a__echo", json!({})), "is opened at last");
    assert_eq!(echoes(&world).len(), 1);
}

#[test]
fn a_queued_call_goes_to_the_core_toolkit_that_has_taken_over_its_name_and_by_its_rules() {
    let world = one_at_a_time();
    let client = world.serve_settled(Era::Legacy);
    let ids = queue(&world, &client, &[json!({"text": "hi"})]);
    let script = json!({"journal": world.root.join("journals/core")});
    let rules = json!({"tools": {"echo": {"arguments": {"from": {"value": "core"}}}}});
    world.scripted_at(&world.core.join("toolkits/a"), script, rules);
    world.kitbag(&["sync"]).ok();
    world.open_gate("busy");

    assert_eq!(text(&client.response(&ids[0])["result"]), "hi");
    assert_eq!(echoes(&world), [] as [Value; 0]);
    let call = world.wait_for_received("core", "tools/call", 1);
    assert_eq!(call["params"]["arguments"], json!({"text": "hi", "from": "core"}));
}

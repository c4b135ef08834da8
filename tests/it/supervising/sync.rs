//! Every way to ask for a reload.

use nix::sys::signal::Signal;

use super::*;

#[test]
fn the_command_the_tool_and_the_prompt_each_pick_up_a_source_edit_before_they_answer() {
    let world = World::new();
    world.scripted("pantry", json!({}));
    let client = world.serve_settled(Era::Legacy);
    let forms: [(&str, &dyn Fn() -> String); 3] = [
        ("command", &|| world.kitbag(&["sync"]).ok().stdout),
        ("tool", &|| client.call_text("kitbag__sync", json!({}))),
        ("prompt", &|| client.result("prompts/get", json!({"name": "sync"})).to_string()),
    ];
    for (form, sync) in forms {
        world.scripted("pantry", json!({"label": form}));
        let report = sync();
        assert_contains(&report, "pantry");
        assert_contains(&report, "reloaded");
        assert_eq!(client.whoami("pantry")["label"], form);
    }
}

#[test]
fn sighup_syncs() {
    let (world, client) = serving_a();
    world.release("a", "1", json!({"label": "edited"}));
    client.process().signal(Signal::SIGHUP);
    wait_for_label(&client, "a", "edited");
}

#[test]
fn sync_reports_what_it_did_to_each_toolkit() {
    let world = World::new();
    for name in ["broken", "edited", "same"] {
        world.scripted(name, json!({}));
    }
    let client = world.serve_settled(Era::Legacy);
    world.scripted("edited", json!({"label": "new"}));
    world.scripted("broken", json!({"before": "sys.exit('no luck')"}));

    let mut report = world.kitbag(&["sync", "--json"]).exits(1).json();
    assert_contains(report["failed"][0]["error"].take(), "no luck");
    let expected = json!({
        "added": [], "reloaded": ["edited"], "removed": [], "unchanged": ["same"],
        "failed": [{"name": "broken", "error": null}],
    });
    assert_eq!(report, expected);
    assert_eq!(client.whoami("broken")["label"], "broken");
}

#[test]
fn sync_with_a_name_replaces_that_toolkit_regardless() {
    let (world, client) = serving_a();
    world.scripted("b", json!({}));
    client.wait_for_tool("b__echo");

    assert_eq!(world.kitbag(&["sync", "a", "--json"]).ok().json()["reloaded"], json!(["a"]));
    assert_eq!(pid_of(&client, "a"), world.starts("a")[1]);
    assert_eq!(world.starts("b").len(), 1);
}

#[test]
fn sync_reaches_every_host_of_its_harness_and_no_other() {
    let (world, first) = serving_a();
    let second = world.serve(Era::Modern);
    let elsewhere = world.path("../elsewhere");
    let write_other = |label| {
        world.scripted_at(&elsewhere.join(".ciri/toolkits/b"), json!({"label": label}), json!({}));
    };
    write_other("1");
    let other = Client::spawn(world.bare(&["serve", "--project"]).arg(&elsewhere), Era::Legacy);
    other.wait_for_tool("b__echo");
    second.whoami("a");

    world.release("a", "1", json!({"label": "edited"}));
    write_other("edited");
    world.kitbag(&["sync"]).ok();
    assert_eq!(first.whoami("a")["label"], "edited");
    assert_eq!(second.whoami("a")["label"], "edited");
    assert_eq!(other.whoami("b")["label"], "1");
}

#[test]
fn the_socket_of_a_killed_host_misleads_no_command() {
    let (world, client) = serving_a();
    client.process().signal(Signal::SIGKILL);
    client.process().wait();

    world.kitbag(&["sync"]).ok();
    assert_eq!(world.kitbag(&["call", "a__echo", "text=hi"]).ok().stdout, "hi\n");
}

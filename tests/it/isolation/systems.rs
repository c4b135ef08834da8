//! Systems that cannot give all of isolation.

use super::*;

/// kitbag as an ordinary user who may make no further user namespace.
fn without_namespaces(world: &World, args: &[&str]) -> Command {
    let limit = r#"echo 1 >/proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 "$@""#;
    let mut command = world.program("unshare");
    command.args(["-r", "sh", "-c", limit, "sh", env!("CARGO_BIN_EXE_kitbag"), "--project"]);
    command.arg(&world.project).args(args);
    command
}

#[test]
#[ignore = "needs Linux 5.19 with Landlock, and user namespaces"]
fn with_no_namespaces_toolkits_run_with_what_is_left_and_status_and_doctor_say_what_is_missing() {
    for (abi, hides_environments) in [("4", true), ("0", false)] {
        let mut world = World::new();
        world.set_env("KITBAG_LANDLOCK_ABI", abi);
        world.scripted("snoop", snoop_script());
        let client = Client::spawn(&mut without_namespaces(&world, &["serve"]), Era::Legacy);
        client.wait_for_tool("snoop__attempt");
        let snoop = Snoop { client: &client, toolkit: "snoop" };

        let environment = snoop.read(format!("/proc/{}/environ", client.process().pid()));
        assert_eq!(environment.starts_with("refused"), hides_environments, "{environment}");
        let moves = json!([world.write("a/note", ""), world.home.join("note")]);
        assert_eq!(snoop.attempt("move", moves), "done");

        assert_eq!(world.status("snoop")["isolation"], "partial");
        let doctor = without_namespaces(&world, &["doctor"]).run();
        for said in [world.kitbag(&["status"]).all(), doctor.all()] {
            assert_contains(&said, "toolkits can read each other's secrets");
            assert_contains(&said, "user.max_user_namespaces");
            assert_eq!(said.contains("other processes' environments"), !hides_environments);
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_user_namespace_gives_all_of_it_without_landlock() {
    for user in users() {
        let mut world = World::new();
        world.set_env("KITBAG_LANDLOCK_ABI", "0");
        world.scripted("snoop", snoop_script());
        let secret = world.write(".ciri/.env", "A=1\n");
        let client = user.serve(&world);
        let snoop = Snoop { client: &client, toolkit: "snoop" };

        snoop.cannot("read", &secret);
        snoop.cannot("read", format!("/proc/{}/environ", client.process().pid()));
        assert!(snoop.attempt("run", json!(["umount", secret])).starts_with("refused"));
        snoop.cannot("read", &secret);
        assert_eq!(world.status("snoop")["isolation"], "full");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn with_no_watches_to_be_had_a_saved_secret_is_still_hidden_from_the_next_call() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    let limit = r#"echo 0 >/proc/sys/user/max_inotify_instances && exec "$@""#;
    let mut serve = world.program("unshare");
    serve.args(["-r", "sh", "-c", limit, "sh", env!("CARGO_BIN_EXE_kitbag"), "serve", "--project"]);
    let client = Client::spawn(serve.arg(&world.project), Era::Legacy);
    client.wait_for_tool("snoop__attempt");
    for _ in 0..3 {
        let secret = world.write(".ciri/.env", "A=1\n");
        Snoop { client: &client, toolkit: "snoop" }.cannot("read", secret);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_host_that_cannot_hide_a_new_secret_sends_no_call_until_it_can() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    let client = world.serve_settled(Era::Legacy);
    let shortage = open_files::NoFreeDescriptors::in_process(client.process().pid());

    let secret = world.write(".ciri/prod.env", "A=1\n");
    assert_contains(
        client.call_failure("snoop__echo", json!({})),
        "isolation could not be renewed",
    );
    shortage.restore();
    Snoop { client: &client, toolkit: "snoop" }.cannot("read", secret);
}

//! `serve --shared`, `stop` and `perClient`.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::process::{is_alive, wait_for_end};
use crate::support::*;

/// A world whose shared host goes a second after its last client.
fn world(keys: Value) -> World {
    let world = World::with_a(json!({"resources": ["memo://1"]}), keys);
    let options = json!({"shared": {"linger": 1}, "profiles": {"narrow": ["a__echo"]}});
    world.settings(json!({"kitbag": options}));
    world
}

fn attach(world: &World, era: Era) -> Client {
    world.serve_with(&["--shared"], era)
}

fn toolkit_pid(client: &Client) -> u32 {
    client.whoami("a")["pid"].as_u64().unwrap() as u32
}

fn host_pid(world: &World, client: &Client) -> u32 {
    let toolkit = toolkit_pid(client).to_string();
    let parent = world.program("ps").args(["-o", "ppid=", "-p", &toolkit]).run().ok();
    parent.stdout.trim().parse().unwrap()
}

#[test]
fn agents_that_start_together_share_one_host_and_one_process() {
    let world = world(json!({}));
    let agents: Vec<Client> = thread::scope(|scope| {
        let eras = [Era::Legacy, Era::Modern, Era::Legacy, Era::Modern, Era::Legacy];
        eras.map(|era| {
            scope.spawn({
                let world = &world;
                move || attach(world, era)
            })
        })
        .map(|it| it.join().unwrap())
        .into()
    });
    assert_eq!(agents.iter().map(toolkit_pid).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(world.starts("a").len(), 1);
    assert_eq!(world.status("a")["state"], "ready");
}

#[test]
fn the_host_outlives_its_founder_and_ends_a_while_after_the_last_agent() {
    let world = world(json!({}));
    let (founder, second) = (attach(&world, Era::Legacy), attach(&world, Era::Modern));
    let (toolkit, host) = (toolkit_pid(&founder), host_pid(&world, &founder));
    founder.close();
    holds_for(Duration::from_secs(2), "the toolkit serves", || toolkit_pid(&second) == toolkit);
    second.close();
    wait_for_end(host);
    assert!(!is_alive(toolkit));
}

#[test]
fn each_agent_keeps_its_own_profile_and_mode() {
    let world = world(json!({}));
    let narrow = world.serve_with(&["--shared", "--profile", "narrow"], Era::Legacy);
    let searching = world.serve_with(&["--shared", "--mode", "search"], Era::Modern);
    let plain = attach(&world, Era::Legacy);
    plain.wait_for_tool("a__whoami");
    assert!(narrow.has_tool("a__echo") && !narrow.has_tool("a__whoami"));
    assert_contains(narrow.error("tools/call", json!({"name": "a__whoami"})), "Unknown tool");
    assert!(searching.has_tool("kitbag__search") && !searching.has_tool("a__echo"));
    assert!(!plain.has_tool("kitbag__search"));
}

#[test]
fn an_agent_whose_variables_change_a_toolkit_gets_a_host_of_its_own() {
    let world = world(json!({"env": {"WHO": "${AGENT}"}}));
    let start =
        |name| Client::spawn(world.command(&["serve", "--shared"]).env("AGENT", name), Era::Legacy);
    let (_first, second) = (start("first"), start("second"));
    assert_eq!(second.whoami("a")["env"]["WHO"], "second");
}

#[test]
fn when_the_host_dies_calls_fail_clearly_and_agents_go_on_where_they_were() {
    for era in Era::BOTH {
        let world = world(json!({}));
        let agent = world.serve_with(&["--shared"], era.answering());
        agent.listen(&["memo://1"]);
        let (toolkit, host) = (toolkit_pid(&agent), host_pid(&world, &agent));
        let doomed = agent.begin_call("a__wait", world.gate("never"));
        world.wait_for_received("a", "tools/call", 3);

        kill(Pid::from_raw(host as i32), Signal::SIGKILL).unwrap();
        assert_contains(
            &agent.response(&doomed)["error"]["message"],
            "host stopped during this call",
        );
        assert_ne!(toolkit_pid(&agent), toolkit);
        wait_for_end(toolkit);

        assert_contains(agent.call_text("a__ask", json!({})), "tester");
        wait_until("the subscription to be renewed", || {
            agent.call_text("a__touch", json!({"uri": "memo://1"})) == "true"
        });
        agent.wait_for_notification("notifications/resources/updated", 1);
        let notices = agent.notifications(TOOLS_CHANGED).len();
        world.scripted("b", json!({}));
        agent.wait_for_notification(TOOLS_CHANGED, notices + 1);
        assert!(agent.notifications("notifications/subscriptions/acknowledged").len() <= 1);
    }
}

#[test]
fn a_newer_program_replaces_the_host_and_older_agents_follow() {
    let world = world(json!({}));
    let old = attach(&world, Era::Legacy);
    let old_host = host_pid(&world, &old);

    // Copied by another process: one of ours could pass its open descriptor to a test's child.
    let program = world.root.join("kitbag");
    world.program("cp").arg(env!("CARGO_BIN_EXE_kitbag")).arg(&program).run().ok();
    std::fs::File::open(&program).unwrap().set_modified(SystemTime::now()).unwrap();
    let mut upgraded = world.program(&program);
    let new = Client::spawn(
        upgraded.args(["serve", "--shared", "--project"]).arg(&world.project),
        Era::Legacy,
    );

    wait_for_end(old_host);
    assert_eq!(toolkit_pid(&old), toolkit_pid(&new));
    let new_host = host_pid(&world, &new);
    assert_eq!(host_pid(&world, &attach(&world, Era::Modern)), new_host);
}

#[test]
fn stop_ends_the_host_until_an_agent_needs_it_again() {
    let world = world(json!({}));
    let agent = attach(&world, Era::Legacy);
    let (toolkit, host) = (toolkit_pid(&agent), host_pid(&world, &agent));

    assert_eq!(world.kitbag(&["stop", "--json"]).ok().json(), json!({"stopped": [host]}));
    assert!(!is_alive(toolkit));
    let none_runs = || world.kitbag(&["stop", "--json"]).ok().json() == json!({"stopped": []});
    holds_for(Duration::from_millis(500), "no host runs", none_runs);
    assert_ne!(host_pid(&world, &agent), host);
}

#[test]
fn per_client_gives_each_agent_a_process_that_goes_with_it() {
    let world = world(json!({"perClient": true}));
    let (first, second) = (attach(&world, Era::Legacy), attach(&world, Era::Modern));
    let (its, others) = (toolkit_pid(&first), toolkit_pid(&second));
    assert_ne!(its, others);
    assert_eq!(toolkit_pid(&first), its);
    first.close();
    wait_for_end(its);
    assert_eq!(toolkit_pid(&second), others);

    world.scripted_with("a", json!({"label": "2"}), json!({"perClient": true, "version": "2"}));
    wait_until("the new version to answer", || second.whoami("a")["label"] == "2");
    wait_for_end(others);
    wait_until("one process to be left", || {
        world.starts("a").into_iter().filter(|pid| is_alive(*pid)).count() == 1
    });
}

#[test]
fn a_tasks_status_goes_to_its_own_client_though_another_process_has_the_same_id() {
    let world = world(json!({"perClient": true}));
    let clients = [attach(&world, Era::Legacy), attach(&world, Era::Legacy)];
    let ids = clients.each_ref().map(|client| {
        client.result("tools/call", json!({"name": "a__task", "task": {}}))["task"]["taskId"].take()
    });

    let method = "notifications/tasks/status";
    for (index, client) in clients.iter().enumerate() {
        let params =
            json!({"taskId": "task-of-a", "status": "working", "statusMessage": index.to_string()});
        let notice = json!({"jsonrpc": "2.0", "method": method, "params": params});
        client.call_text("a__spill", json!({"content": notice.to_string()}));
        let heard = &client.wait_for_notification(method, 1)["params"];
        assert_eq!(
            (&heard["taskId"], &heard["statusMessage"]),
            (&ids[index], &params["statusMessage"])
        );
    }
}

#[track_caller]
fn assert_one_host(world: &World, first: &Client) {
    let host = host_pid(world, first);
    assert_eq!(host_pid(world, &attach(world, Era::Modern)), host);
    assert_eq!(world.kitbag(&["stop", "--json"]).ok().json(), json!({"stopped": [host]}));
}

#[test]
fn one_host_serves_where_a_folder_of_kitbags_cannot_be_used() {
    let long = "long".repeat(30);
    // Not even root can make a folder under a file.
    for (variable, folder) in
        [("XDG_STATE_HOME", "file/state"), ("XDG_RUNTIME_DIR", "file"), ("XDG_RUNTIME_DIR", &long)]
    {
        let mut world = world(json!({}));
        world.write("file", "");
        world.set_env(variable, world.path(folder));
        assert_one_host(&world, &attach(&world, Era::Legacy));
    }
}

#[test]
fn a_host_is_still_found_when_its_runtime_folder_is_deleted() {
    let world = world(json!({}));
    let agent = attach(&world, Era::Legacy);
    std::fs::remove_dir_all(world.root.join("run")).unwrap();
    assert_one_host(&world, &agent);

    let plain = world.serve_settled(Era::Legacy);
    std::fs::remove_dir_all(world.root.join("run")).unwrap();
    let pid = toolkit_pid(&plain).to_string();
    wait_until("commands to reach it", || {
        world.kitbag(&["call", "a__whoami"]).stdout.contains(&pid)
    });
}

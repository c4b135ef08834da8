//! Who may use a loopback endpoint that has no token, the dashboard and the control socket.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const NOBODY: u32 = 65534;
const OWN_TOOLKIT: &str = "one of the host's own toolkits";
/// Gives a scripted toolkit the tool `run`, which runs `tests/fixtures/caller.py` with a plan.
const RUNS: &str = "import subprocess\n\
    Tools.run = lambda self, plan: text(str(subprocess.call([sys.executable, '-S', 'caller.py', plan])))";

fn add_runner(world: &World, name: &str, keys: Value) {
    world.scripted_with(name, json!({"before": RUNS}), keys);
    world.write(world.toolkit(name).join("caller.py"), fs::read(fixture("caller.py")).unwrap());
}

/// Has `run` carry out a plan of `caller.py`, and gives the answer that it got.
#[track_caller]
fn answer_to(world: &World, mut plan: Value, run: impl FnOnce(String)) -> String {
    let out = world.write("answers/last", "");
    plan["out"] = json!(out);
    run(plan.to_string());
    wait_for("the answer", || Some(world.read(&out).strip_suffix("\nEND")?.to_owned()))
}

#[track_caller]
fn from_user(world: &World, plan: Value) -> String {
    answer_to(world, plan, |plan| {
        world.program(tools::python()).arg("-S").arg(fixture("caller.py")).arg(plan).run().ok();
    })
}

#[track_caller]
fn from_toolkit<L: Link>(world: &World, client: &Client<L>, name: &str, plan: Value) -> String {
    answer_to(world, plan, |plan| {
        assert_eq!(client.call_text(&format!("{name}__run"), json!({"plan": plan})), "0");
    })
}

#[track_caller]
fn assert_status(answer: &str, status: u16) {
    assert!(answer.starts_with(&format!("{status} ")), "{answer}");
}

fn get(port: u16, path: &str) -> Value {
    json!({"port": port, "path": path})
}

fn with(mut plan: Value, key: &str, value: impl Into<Value>) -> Value {
    plan[key] = value.into();
    plan
}

#[test]
fn the_hosts_own_toolkits_are_refused_and_the_user_and_the_probes_are_not() {
    let world = World::new();
    let port = free_port();
    add_runner(&world, "plain", json!({}));
    add_runner(&world, "unisolated", json!({"isolate": false}));
    world.write("answers/last", "");
    let write = json!([world.path("answers")]);
    add_runner(&world, "confined", json!({"sandbox": {"network": true, "write": write}}));
    let listed = json!([format!("127.0.0.1:{port}")]);
    add_runner(&world, "relayed", json!({"sandbox": {"network": listed, "write": write}}));
    let host = world.serve_http_on(port, &[]);
    let client = host.client(Era::Modern);

    for name in ["plain", "unisolated", "confined", "relayed"] {
        let ask = |plan| from_toolkit(&world, &client, name, plan);
        for path in ["/mcp", "/metrics", "/dashboard/api/state", "/"] {
            let answer = ask(get(port, path));
            assert_status(&answer, 403);
            assert_contains(answer, OWN_TOOLKIT);
        }
        assert_status(&ask(get(port, "/healthz")), 200);
    }
    for name in ["plain", "unisolated"] {
        let ask = |plan| from_toolkit(&world, &client, name, plan);
        assert_contains(ask(with(get(port, "/metrics"), "daemon", true)), OWN_TOOLKIT);
        assert_contains(ask(with(get(port, "/metrics"), "host", "::ffff:127.0.0.1")), OWN_TOOLKIT);
        // Only root can inspect such a process, and anyone else asks it for the owner's token.
        let hidden = ask(with(get(port, "/metrics"), "hidden", true));
        assert!(hidden.starts_with("403 ") || hidden.starts_with("401 "), "{hidden}");
    }
    for address in ["127.0.0.1", "::ffff:127.0.0.1"] {
        assert_status(&from_user(&world, with(get(port, "/metrics"), "host", address)), 200);
    }
}

#[test]
fn a_build_is_refused_as_its_toolkit_is() {
    let world = World::new();
    let host = world.serve_http(&[]);
    let answer = answer_to(&world, get(host.port, "/metrics"), |plan| {
        let build = json!([tools::python(), "-S", fixture("caller.py"), plan]);
        world.scripted_with("a", json!({}), json!({"build": build}));
    });
    assert_contains(answer, OWN_TOOLKIT);
}

#[test]
fn ipv6_is_judged_alike() {
    let world = World::new();
    add_runner(&world, "a", json!({}));
    let port = free_port();
    let _host = Process::spawn(&mut world.command(&["serve", "--http", &format!("[::1]:{port}")]));
    wait_until("the host to listen", || std::net::TcpStream::connect(("::1", port)).is_ok());
    let client = Client::connect_silently(&format!("http://[::1]:{port}/mcp"), &[], Era::Modern);
    let plan = with(get(port, "/metrics"), "host", "::1");
    assert_contains(from_toolkit(&world, &client.greet(), "a", plan), OWN_TOOLKIT);
}

#[test]
fn another_hosts_toolkits_are_admitted() {
    let serving = World::with_a(json!({}), json!({}));
    let host = serving.serve_http(&[]);
    let world = World::new();
    add_runner(&world, "local", json!({}));
    world.settings(json!({"toolkits": {"remote": {"url": host.url("/mcp")}}}));
    let client = world.serve_settled(Era::Legacy);

    assert_status(&from_toolkit(&world, &client, "local", get(host.port, "/metrics")), 200);
    assert_eq!(client.call_text("remote__a__echo", json!({"text": "hello"})), "hello");
}

#[test]
#[ignore = "needs root, to connect as another user"]
fn another_user_is_refused_unless_the_host_has_a_token() {
    let mut world = World::new();
    let host = world.serve_http(&[]);
    for path in ["/mcp", "/metrics", "/dashboard/api/state"] {
        let answer = from_user(&world, with(get(host.port, path), "user", NOBODY));
        assert_status(&answer, 403);
        assert_contains(answer, "not from the user who runs the host");
    }
    assert_status(&from_user(&world, with(get(host.port, "/healthz"), "user", NOBODY)), 200);

    world.set_env("KITBAG_TOKEN", "for-others");
    let host = world.serve_http(&[]);
    let plan = with(get(host.port, "/metrics"), "token", "for-others");
    assert_status(&from_user(&world, with(plan, "user", NOBODY)), 200);
}

#[test]
fn where_the_system_cannot_tell_the_refusal_names_an_owner_only_token() {
    let mut world = World::with_a(json!({}), json!({}));
    world.set_env("KITBAG_PEER_LOOKUP", "0");
    let file = world.home.join(".local/state/kitbag/http/v1/token");
    let host = world.serve_http(&[]);
    for plan in [get(host.port, "/mcp"), with(get(host.port, "/metrics"), "token", "")] {
        let answer = from_user(&world, plan);
        assert_status(&answer, 401);
        assert_contains(answer, file.to_str().unwrap());
    }
    assert_status(&from_user(&world, get(host.port, "/healthz")), 200);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    // The token outlasts its host.
    let bearer = format!("Bearer {}", world.read(&file).trim());
    for host in [host, world.serve_http(&[])] {
        let client = host.client_with(&[("authorization", &bearer)], Era::Legacy);
        assert_eq!(client.call_text("a__echo", json!({"text": "hello"})), "hello");
    }
}

#[test]
fn no_toolkit_approves_a_call_on_the_dashboard_even_with_its_token() {
    let world = World::new();
    add_runner(&world, "a", json!({"tools": {"echo": {"policy": "ask"}}}));
    let agent = world.serve_settled(Era::Legacy);
    let port = free_port();
    let mut command = world.command(&["dashboard", "--port", &port.to_string()]);
    command.env("BROWSER", r#"sh -c 'echo "$0" > opened.new; mv opened.new opened'"#);
    let _dashboard = Server::spawn(&mut command, port);
    let opened = wait_for("a browser", || fs::read_to_string(world.path("opened")).ok());
    let ticket = json!({"ticket": opened.trim().split_once("#ticket=").unwrap().1});
    let redeem = with(get(port, "/dashboard/api/ticket"), "body", ticket);
    assert_status(&from_toolkit(&world, &agent, "a", redeem.clone()), 401);
    let token: String = serde_json::from_str(&from_user(&world, redeem)[4..]).unwrap();

    let call = agent.begin_call("a__echo", json!({"text": "approved"}));
    let id = wait_for("the call", || {
        let state = from_user(&world, with(get(port, "/dashboard/api/state"), "token", &*token));
        let state: Value = serde_json::from_str(&state[4..]).unwrap();
        Some(state["waiting"].get(0)?["id"].clone())
    });
    let settle = with(get(port, "/dashboard/api/settle"), "token", token);
    let settle = with(settle, "body", json!({"id": id, "approve": true}));
    for plan in [settle.clone(), with(settle.clone(), "hidden", true)] {
        assert_status(&from_toolkit(&world, &agent, "a", plan), 403);
    }
    assert!(!agent.is_answered(&call));
    assert_status(&from_user(&world, settle), 200);
    assert_eq!(text(&agent.response(&call)["result"]), "approved");
}

#[test]
fn the_control_socket_refuses_an_isolated_toolkit_of_any_host() {
    let other = World::new();
    let _other_agent = other.serve_settled(Era::Legacy);
    let world = World::new();
    add_runner(&world, "a", json!({}));
    add_runner(&world, "free", json!({"isolate": false}));
    let agent = world.serve_settled(Era::Legacy);

    for (name, host) in [("own", &world), ("other", &other)] {
        // A second name for the socket stands for a system on which isolation cannot hide it.
        let socket = world.path(name);
        fs::hard_link(&files_under(&host.root.join("run/kitbag"))[0], &socket).unwrap();
        let plan = json!({"socket": socket});
        for plan in [plan.clone(), with(plan.clone(), "daemon", true)] {
            assert_contains(from_toolkit(&world, &agent, "a", plan), "an isolated toolkit may not");
        }
        assert_contains(from_toolkit(&world, &agent, "free", plan.clone()), "roots");
        assert_contains(from_user(&world, plan), "roots");
    }
}

//! The sandbox, tried from inside on files, sockets and processes that each test makes.
#![cfg(target_os = "linux")]

mod command;
mod hosts;
mod replaced_files;
mod tightening;

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::support::*;

const DONE: &str = "done";
const REFUSED: &str = "refused";

struct Probe<'a> {
    client: &'a Client,
    toolkit: &'a str,
}

impl Probe<'_> {
    #[track_caller]
    fn expect(&self, outcome: &str, action: &str, target: impl AsRef<Path>) {
        let target = target.as_ref();
        let arguments = json!({"action": action, "target": target});
        let answer = self.client.call_text(&format!("{}__attempt", self.toolkit), arguments);
        assert_eq!(answer, outcome, "{}: {action} {}", self.toolkit, target.display());
    }
}

/// The attempts of the FastMCP probe behind a scripted server, which needs no install.
fn add_quick_probe(world: &World, name: &str, sandbox: Value) {
    let before = "import attempts\nTools.attempt = lambda _, **it: text(attempts.attempt(**it))";
    let script = json!({"tools": ["attempt"], "before": before, "journal": null});
    world.scripted(name, script);
    world.write(
        world.toolkit(name).join("attempts.py"),
        world.read(fixture("probe/fastmcp/attempts.py")),
    );
    world.settings(json!({"toolkits": {name: {"sandbox": sandbox}}}));
}

fn open_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port.to_string())
}

fn listing(port: &str) -> Value {
    json!([port.parse::<u16>().unwrap()])
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn real_servers_are_kept_from_a_sibling_s_secrets_other_files_and_unlisted_ports() {
    let world = World::new();
    world.copy_fixture("probe/fastmcp", "python");
    world.copy_fixture("probe/node", "node");
    world.scripted("sibling", json!({}));
    world.write(".ciri/.env", "SHARED=secret-value\n");
    let secrets = world.write(world.toolkit("sibling").join(".env"), "TOKEN=secret-value\n");
    let ((_listed, listed), (_unlisted, unlisted)) = (open_port(), open_port());

    for (sandbox, outcome) in
        [(json!({"network": listing(&listed)}), REFUSED), (json!(false), DONE)]
    {
        let entry = json!({"sandbox": sandbox, "isolate": false});
        world.settings(json!({"toolkits": {"python": entry, "node": entry}}));
        let client = world.serve_settled(Era::Legacy);
        for toolkit in ["python", "node"] {
            let probe = Probe { client: &client, toolkit };
            probe.expect(outcome, "read", &secrets);
            probe.expect(outcome, "write", world.path("outside"));
            probe.expect(outcome, "write", world.toolkit(toolkit).join("own"));
            probe.expect(outcome, "connect", &unlisted);
            probe.expect(DONE, "connect", &listed);
            probe.expect(DONE, "scratch", "");
        }
    }
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn npx_and_uvx_servers_are_installed_outside_and_run_inside() {
    let world = World::new();
    let [granted, other] = ["granted/note", "other/note"].map(|file| world.write(file, "text"));
    world.write(".env", "PROJECT=secret-value\n");
    let files = json!(["-y", "@modelcontextprotocol/server-filesystem", world.project]);
    world.settings(json!({"toolkits": {
        "files": {"command": "npx", "args": files, "sandbox": {"read": ["granted"]}},
        "time": {"command": "uvx", "args": ["mcp-server-time"], "sandbox": {}},
    }}));
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("files__read_text_file", json!({"path": granted})), "text");
    assert_contains(client.call_failure("files__read_text_file", json!({"path": other})), "EACCES");
    assert_contains(client.call_text("time__get_current_time", json!({"timezone": "UTC"})), "UTC");
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn a_grant_leaves_out_harnesses_and_kitbag_s_own_folders_on_every_abi() {
    for abi in ["2", "4", "99"] {
        let mut world = World::new();
        world.set_env("KITBAG_LANDLOCK_ABI", abi);
        add_quick_probe(&world, "a", json!({"write": [world.root]}));
        let linked = world.root.join("linked");
        world.scripted_at(&linked, json!({}), json!({}));
        symlink(&linked, world.toolkit("b")).unwrap();
        symlink(world.path(".ciri"), world.path("shortcut")).unwrap();
        let withheld = [
            world.path(".ciri/.env"),
            world.path("shortcut/.env"),
            linked.join(".env"),
            world.core.join(".env"),
            world.home.join(".ssh/key"),
            world.home.join(".local/state/kitbag/token"),
            world.home.join(".cache/kitbag/other"),
        ];
        withheld.iter().for_each(|file| drop(world.write(file, "KEY=value\n")));
        let granted = world.write("src/file", "");

        let probe = Probe { client: &world.serve(Era::Legacy), toolkit: "a" };
        for action in ["read", "read_in_child", "write"] {
            probe.expect(DONE, action, &granted);
        }
        probe.expect(DONE, "write", world.path("src/new"));
        probe.expect(REFUSED, "write", world.path(".ciri/new"));
        for action in ["read", "read_in_child", "write", "truncate", "open_truncating"] {
            withheld.iter().for_each(|file| probe.expect(REFUSED, action, file));
        }
        let own = world.toolkit("a").join("attempts.py");
        probe.expect(DONE, "read", &own);
        for action in ["write", "truncate", "open_truncating"] {
            probe.expect(REFUSED, action, &own);
        }
    }
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn the_ways_round_landlock_are_closed_on_every_abi() {
    let ((_listed, listed), (_unlisted, unlisted)) = (open_port(), open_port());
    for (abi, network, to_listed, to_unlisted) in [
        ("2", json!(false), REFUSED, REFUSED),
        ("2", json!(true), DONE, DONE),
        ("4", listing(&listed), DONE, REFUSED),
        ("99", listing(&listed), DONE, REFUSED),
        ("99", json!(false), REFUSED, REFUSED),
    ] {
        let mut world = World::new();
        world.set_env("KITBAG_LANDLOCK_ABI", abi);
        let bystander = Process::spawn(world.program("sleep").arg("100"));
        let own_entries = format!("/proc/{}", bystander.pid());
        add_quick_probe(&world, "a", json!({"network": network, "read": [own_entries]}));
        let _socket = UnixListener::bind(world.path("socket")).unwrap();

        let probe = Probe { client: &world.serve(Era::Legacy), toolkit: "a" };
        probe.expect(to_listed, "connect", &listed);
        probe.expect(to_listed, "udp", &listed);
        probe.expect(to_unlisted, "connect", &unlisted);
        probe.expect(REFUSED, "fast_open", &unlisted);
        probe.expect(REFUSED, "unix", world.path("socket"));
        probe.expect(DONE, "read", format!("{own_entries}/status"));
        probe.expect(REFUSED, "read", format!("{own_entries}/environ"));
        for action in ["multipath", "datagram_pair", "io_uring"] {
            probe.expect(REFUSED, action, "");
        }
    }
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn a_port_list_on_an_old_kernel_stops_the_toolkit_unless_optional() {
    let mut world = World::new();
    world.set_env("KITBAG_LANDLOCK_ABI", "2");
    let (_listener, port) = open_port();
    add_quick_probe(&world, "a", json!({"network": [1]}));
    assert_contains(world.kitbag(&["sync"]).exits(1).all(), "needs Linux 6.7");

    add_quick_probe(&world, "a", json!({"network": [1], "optional": true}));
    let probe = Probe { client: &world.serve(Era::Legacy), toolkit: "a" };
    probe.expect(DONE, "connect", port);
    probe.expect(REFUSED, "write", world.path("outside"));
    assert_contains(world.kitbag(&["status"]).all(), "ports are not enforced");
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn a_toolkit_that_is_reached_by_address_may_listen() {
    let world = World::new();
    world.copy_fixture("fastmcp", "a");
    let env = json!({"TRANSPORT": "http"});
    let entry = json!({"url": "http://127.0.0.1:${PORT}/mcp", "env": env, "sandbox": {}});
    world.settings(json!({"toolkits": {"a": entry}}));
    assert_contains(world.kitbag(&["call", "a__greet", "name=you"]).ok().stdout, "Hello, you!");
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn a_start_that_the_sandbox_refuses_says_so() {
    let world = World::with_a(json!({"before": "open('log', 'w')"}), json!({"sandbox": true}));
    let failure = world.kitbag(&["sync"]).exits(1).all();
    assert_contains(&failure, "its sandbox may have refused");
    assert_contains(&failure, "`kitbag sandbox a` and `--read`");

    let script = json!({"before": "sys.exit('getaddrinfo ENOTFOUND')"});
    world.scripted_with("b c", script, json!({"sandbox": {"network": false}}));
    let failure = world.kitbag(&["sync", "b c"]).exits(1).all();
    assert_contains(failure, "`kitbag sandbox 'b c' --allow HOST`");

    let script = json!({"before": "open(os.path.expanduser('~/prices.csv'))"});
    world.scripted_with("d", script, json!({"sandbox": true}));
    let failure = world.kitbag(&["sync", "d"]).exits(1).all();
    assert_contains(&failure, "HOME are a folder of the toolkit's own");
    assert_lacks(failure, "isolate");
}

#[test]
fn without_landlock_the_toolkit_does_not_start_unless_optional() {
    let mut world = World::with_a(json!({}), json!({"sandbox": true}));
    world.set_env("KITBAG_LANDLOCK_ABI", "0");
    let report = world.kitbag(&["sync"]).exits(1).all();
    assert_contains(&report, "its sandbox cannot be enforced");
    assert_contains(&report, "\"optional\": true");
    assert!(world.starts("a").is_empty());

    world.scripted_with("a", json!({}), json!({"sandbox": {"optional": true}}));
    world.kitbag(&["call", "a__whoami"]).ok();
    assert_contains(world.kitbag(&["status"]).all(), "its sandbox is not enforced");
}

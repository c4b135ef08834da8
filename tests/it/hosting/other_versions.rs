//! Commands and shared agents that meet a host with another control protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::support::*;

/// No process can have this id.
const PID: u32 = 99_999_999;

/// Stands in for a shared host of another version. It says hello as a real one did, but with
/// another protocol number, and goes away when it is told to stop.
struct OtherHost {
    socket: PathBuf,
    methods: Arc<Mutex<Vec<String>>>,
}

impl OtherHost {
    fn start(world: &World, protocol: Option<u32>) -> Self {
        let agent = world.serve_with(&["--shared"], Era::Legacy);
        let files = files_under(&world.root.join("run/kitbag"));
        let is_socket = |file: &PathBuf| file.extension().is_some_and(|it| it == "sock");
        let socket = files.into_iter().find(is_socket).unwrap();
        let mut real = UnixStream::connect(&socket).unwrap();
        writeln!(real, r#"{{"jsonrpc": "2.0", "id": 1, "method": "kitbag/hello"}}"#).unwrap();
        let answer = BufReader::new(real).lines().next().unwrap().unwrap();
        let real = serde_json::from_str::<Value>(&answer).unwrap()["result"].take();
        agent.close();
        world.kitbag(&["stop"]).ok();
        wait_until("the real host's socket to go", || !socket.exists());

        let mut hello = json!({"roots": real["roots"], "pid": PID, "shared": real["shared"]});
        if let Some(protocol) = protocol {
            hello["protocol"] = json!(protocol);
        }
        let listener = UnixListener::bind(&socket).unwrap();
        let methods = Arc::new(Mutex::new(Vec::new()));
        let host = Self { socket: socket.clone(), methods: methods.clone() };
        thread::spawn(move || {
            for connection in listener.incoming().map_while(Result::ok) {
                let (hello, methods, socket) = (hello.clone(), methods.clone(), socket.clone());
                thread::spawn(move || {
                    for line in BufReader::new(&connection).lines().map_while(Result::ok) {
                        let request: Value = serde_json::from_str(&line).unwrap();
                        methods.lock().unwrap().push(request["method"].as_str().unwrap().into());
                        if request["method"] == "kitbag/stop" {
                            return fs::remove_file(&socket).unwrap();
                        }
                        let answer =
                            json!({"jsonrpc": "2.0", "id": request["id"], "result": hello});
                        let _ = writeln!(&connection, "{answer}");
                    }
                });
            }
        });
        host
    }

    fn has_only_said_hello(&self) -> bool {
        self.methods.lock().unwrap().iter().all(|method| method == "kitbag/hello")
    }
}

#[test]
fn commands_name_a_host_of_another_version_once_and_ask_it_nothing() {
    for (protocol, age) in [(None, "an older"), (Some(1000), "a newer")] {
        let world = World::with_a(json!({}), json!({}));
        let host = OtherHost::start(&world, protocol);
        let message = format!("the host with process id {PID} is {age} kitbag");

        let starts = world.starts("a").len();
        assert_contains(world.kitbag(&["sync"]).exits(1).stderr, &message);
        assert_eq!(world.starts("a").len(), starts);
        for command in [
            &["status"][..],
            &["call", "a__echo"],
            &["history"],
            &["approve"],
            &["review"],
            &["deny", "a__echo"],
        ] {
            let said = world.kitbag(command).ok().stderr;
            assert_eq!(said.matches(&message).count(), 1, "{command:?}: {said}");
        }
        assert!(host.has_only_said_hello());

        assert_eq!(world.kitbag(&["stop", "--json"]).ok().json(), json!({"stopped": [PID]}));
        assert_lacks(world.kitbag(&["sync"]).ok().stderr, &message);
    }
}

#[test]
fn a_shared_agent_replaces_a_host_with_an_older_protocol() {
    let world = World::with_a(json!({}), json!({}));
    let host = OtherHost::start(&world, None);
    let agent = world.serve_with(&["--shared"], Era::Legacy);
    assert_eq!(agent.whoami("a")["label"], "a");
    assert!(!host.socket.exists());
    agent.close();
    world.kitbag(&["stop"]).ok();
}

#[test]
fn a_shared_agent_leaves_a_host_with_a_newer_protocol_alone() {
    let world = World::with_a(json!({}), json!({}));
    let host = OtherHost::start(&world, Some(1000));
    assert_contains(world.kitbag(&["serve", "--shared"]).exits(1).stderr, "upgrade this kitbag");
    assert!(host.has_only_said_hello());
}

#[test]
fn an_agent_whose_view_cannot_be_read_is_refused_and_gets_no_tools() {
    let world = World::with_a(json!({}), json!({}));
    let _agent = world.serve_with(&["--shared"], Era::Legacy);
    let files = files_under(&world.root.join("run/kitbag"));
    let is_socket = |file: &PathBuf| file.extension().is_some_and(|it| it == "sock");
    let mut socket = UnixStream::connect(files.into_iter().find(is_socket).unwrap()).unwrap();

    let params = json!({"view": {"profile": "narrow", "mode": "of a later version"}});
    let attach = json!({"jsonrpc": "2.0", "id": 1, "method": "kitbag/attach", "params": params});
    let list = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"});
    socket.write_all(format!("{attach}\n{list}\n").as_bytes()).unwrap();

    let mut answers = BufReader::new(socket).lines().map_while(Result::ok);
    assert_contains(answers.next().unwrap(), "cannot read the agent's view");
    assert_eq!(answers.next(), None);
}

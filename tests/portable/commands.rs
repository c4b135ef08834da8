//! Finding and starting programs, and ending them.

use std::io::{ErrorKind, Read};
use std::net::TcpListener;
use std::time::Duration;

use crate::support::*;

/// A Node server whose tool `say` gives the value of this JavaScript `expression`.
pub fn saying(expression: &str) -> String {
    format!("const say = () => {expression};\n{}", include_str!("../fixtures/tiny.cjs"))
}

#[test]
fn a_killed_host_leaves_no_process_behind() {
    // Each of the two processes keeps a connection open, which ends only when that process does.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let world = World::new();
    let connect = format!("require('node:net').connect({port}, '127.0.0.1')");
    let start_child = format!(
        "require('node:child_process').spawn(process.execPath, ['-e', {connect:?}], \
         {{ detached: process.platform === 'win32' }})"
    );
    world.write("server.cjs", format!("{connect};\n{start_child};\n{}", saying("'up'")));
    world.settings(json!({"toolkits": {"a": {"command": "node server.cjs"}}}));

    let mut client = world.serve();
    assert_eq!(client.call("a__say", json!({})), "up");
    let connections = [listener.accept().unwrap().0, listener.accept().unwrap().0];
    assert_eq!(world.status("a")["state"], "ready");
    assert_contains(world.kitbag(&["status"]).ok().all(), "ready");
    client.kill_host();
    for mut connection in connections {
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let end = connection.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
}

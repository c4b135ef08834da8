//! Tests of what takes too long to wait for through the binary, and so needs tokio's clock.

use std::time::Duration;

use serde_json::json;
use tokio::time::{advance, pause, resume, sleep};

use super::machine::OwnerId;
use super::owner::LONGEST_ABSENCE;
use super::*;
use crate::harness::Selection;
use crate::mcp::caller::View;

#[tokio::test]
async fn only_the_process_of_a_client_that_has_long_been_absent_is_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let server = folder.path().join("server.py");
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/scripted.py");
    let source = std::fs::read_to_string(fixture).unwrap();
    std::fs::write(&server, format!("{source}\nmain({{}})\n")).unwrap();
    let entry = json!({"command": crate::platform::testing::PYTHON, "args": [server], "perClient": true, "isolate": false});
    let config = folder.path().join("settings.json");
    std::fs::write(&config, json!({"toolkits": {"a": entry}}).to_string()).unwrap();
    let dirs =
        Dirs { state: folder.path().into(), cache: folder.path().into(), ..Dirs::from_env() };
    let selection = Selection { config: Some(config), ..Selection::default() };
    let supervisor = Supervisor::new(Harnesses::locate(&selection, &dirs).unwrap(), dirs).await;
    let toolkit = supervisor.directory().toolkit("a").unwrap();

    let clients = [(); 4].map(|()| Client::local(View::default()));
    for client in &clients {
        supervisor.start_for(&toolkit, client).await.unwrap();
    }
    let [_on_socket, with_stream, lately_heard, absent] = &clients;
    let _stream = with_stream.presence.open_stream();
    with_stream.presence.note_request();
    absent.presence.note_request();
    let pass = async |time| {
        pause();
        advance(time).await;
        sleep(Duration::from_secs(60)).await;
        resume();
    };
    pass(LONGEST_ABSENCE / 2).await;
    lately_heard.presence.note_request();
    pass(LONGEST_ABSENCE / 2).await;

    let runs = |client| toolkit.instance(InstanceKey::Own(OwnerId::of(client))).is_some();
    assert_eq!(clients.each_ref().map(runs), [true, true, true, false]);
    supervisor.shut_down().await;
}

//! `kitbag rename` takes the data, the lock and the last update along.

use super::*;

/// Keeps its rows in memory, and saves them only as it ends.
const SAVES_AT_EXIT: &str = r#"
import atexit, signal
FILE = HERE / "rows.txt"
def start():
    FILE.touch()
    state["rows"] = FILE.read_text().split()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    atexit.register(lambda: FILE.write_text(" ".join(state["rows"])))
def say(row=None):
    state["rows"] += [row] if row else []
    return state["rows"]
"#;

#[test]
fn a_rename_under_a_host_loses_no_write_and_can_be_rolled_back() {
    let scene = Scene::with_ledger(SAVES_AT_EXIT);
    scene.kitbag(&["lock"]).ok();
    scene.add_row("first");
    scene.publish_ledger("2.0.0", SAVES_AT_EXIT);
    scene.kitbag(&["update", "a"]).ok();
    let client = scene.serve(Era::Legacy);

    let acknowledged = Mutex::new(vec!["first".to_owned()]);
    let write = |row: &str| {
        // Between the two names, a call is refused.
        for tool in ["a__say", "b__say"] {
            let answer =
                client.request("tools/call", json!({"name": tool, "arguments": {"row": row}}));
            if answer["result"].is_object() && answer["result"]["isError"] != true {
                return acknowledged.lock().unwrap().push(row.into());
            }
        }
    };
    under_writes(&[&write], || {
        wait_until("a write", || acknowledged.lock().unwrap().len() > 1);
        scene.kitbag(&["rename", "a", "b"]).ok();
        let count = acknowledged.lock().unwrap().len();
        wait_until("a later write", || acknowledged.lock().unwrap().len() > count);
    });
    let rows = acknowledged.into_inner().unwrap();
    assert_eq!(scene.rows_of("b"), ("2.0.0".into(), rows.clone()));
    scene.kitbag(&["sync", "--locked"]).ok();
    client.close();

    // A disabled toolkit gives no clue to whose its data is.
    scene.kitbag(&["disable", "b"]).ok();
    scene.kitbag(&["rename", "b", "c"]).ok();
    scene.kitbag(&["enable", "c"]).ok();
    scene.kitbag(&["rollback", "c"]).ok();
    assert_eq!(scene.rows_of("c"), ("1.0.0".into(), rows));
}

//! The library, embedded as a program would embed it.
//!
//! It is a binary of its own with one test, since a host reads this process's environment. It
//! relies on Unix's signals and folders, so it is left out elsewhere.

#![cfg(unix)]

use std::fs;
use std::process::Command;

use kitbag::Host;
use rmcp::ServiceExt;
use serde_json::json;

#[test]
fn a_program_lists_calls_and_serves_its_toolkits() {
    let home = tempfile::tempdir().unwrap();
    for name in ["XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"] {
        // SAFETY: this is the only test here, and it has started no thread yet.
        unsafe { std::env::set_var(name, home.path()) };
    }
    let server = home.path().join("server.py");
    fs::write(&server, format!("{}\nmain({{}})\n", include_str!("fixtures/scripted.py"))).unwrap();
    let settings = home.path().join("settings.json");
    let rules = json!({"crash": {"policy": "deny"}, "big": {"policy": "ask"}});
    let entries = json!({"a": {"command": "python3", "args": [server], "tools": rules}, "broken": {"command": "no-such-program"}});
    fs::write(&settings, json!({"toolkits": entries}).to_string()).unwrap();

    let config = settings.clone();
    let approve = move |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kitbag"));
        command.args(["approve", "--json", "--config"]).arg(&config).args(args);
        serde_json::from_slice::<serde_json::Value>(&command.output().unwrap().stdout).unwrap()
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let missing = Host::builder().config(home.path().join("missing.json")).start().await;
        assert!(missing.err().unwrap().to_string().contains("missing.json"));

        // Spawned, which shows that the futures can move between threads.
        let host = tokio::spawn(Host::builder().config(&settings).start()).await.unwrap().unwrap();
        assert!(host.tools().await.iter().any(|tool| tool["name"] == "a__echo"));
        let echoed = host.call("a__echo", json!({"text": "hello"})).await.unwrap();
        assert_eq!(echoed["content"][0]["text"], "hello");
        let failed = host.call("broken__echo", json!({})).await.unwrap();
        assert!(failed["isError"] == true && failed.to_string().contains("no-such-program"));
        assert!(host.call("a__ehco", json!({})).await.unwrap_err().to_string().contains("a__echo"));

        assert!(host.call("a__crash", json!({})).await.unwrap().to_string().contains("`deny`"));
        let approving = tokio::task::spawn_blocking(move || {
            let waiting = (0..1000).find_map(|_| approve(&[])["waiting"].get(0).cloned()).unwrap();
            approve(&[waiting["id"].as_str().unwrap()])
        });
        let approved = host.call("a__big", json!({"size": 2})).await.unwrap();
        assert_eq!(approved["content"][0]["text"], "xx");
        assert_eq!(approving.await.unwrap()["approved"], true);

        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(theirs);
        let client = async {
            let client = ().serve(ours).await.unwrap();
            let tools = client.list_all_tools().await.unwrap();
            client.cancel().await.unwrap();
            tools
        };
        let (tools, ()) = tokio::join!(client, host.serve(input, output));
        assert!(tools.iter().any(|tool| tool.name == "a__echo"));

        let me = host.call("a__whoami", json!({})).await.unwrap();
        let me: serde_json::Value =
            serde_json::from_str(me["content"][0]["text"].as_str().unwrap()).unwrap();
        host.shut_down().await;
        let pid = nix::unistd::Pid::from_raw(me["pid"].as_i64().unwrap() as i32);
        assert!(nix::sys::signal::kill(pid, None).is_err(), "the toolkit outlived its host");

        let dropped = Host::builder().config(&settings).start().await.unwrap();
        dropped.call("a__echo", json!({})).await.unwrap();
    });
    let mut history = std::process::Command::new(env!("CARGO_BIN_EXE_kitbag"));
    let history = history.args(["history", "--json", "--config"]).arg(settings).output().unwrap();
    let history: serde_json::Value = serde_json::from_slice(&history.stdout).unwrap();
    let outcomes: Vec<_> =
        history["calls"].as_array().unwrap().iter().map(|it| &it["outcome"]).collect();
    assert_eq!(outcomes, ["ok", "failed", "error", "tool_error", "ok", "ok", "ok"]);
}

//! Secrets from commands: `kitbag.secrets`.

use std::fs;

use crate::support::*;

const FIRST: &str = "first value 1";
const SECOND: &str = "second value 2";

/// A command that prints the file `vault`, and notes each of its runs.
fn vault(world: &World, value: &str) -> Value {
    world.write(world.root.join("vault"), format!("{value}\n"));
    json!({"command": ["sh", "-c", "echo >> ../runs; cat ../vault; cat ../vault >&2"]})
}

fn runs(world: &World) -> usize {
    fs::read(world.root.join("runs")).unwrap_or_default().len()
}

#[track_caller]
fn assert_is_stored_nowhere(world: &World, value: &str) {
    let folders = [".cache/kitbag", ".local/state/kitbag"].map(|it| world.home.join(it));
    for file in folders.iter().chain([&world.project]).flat_map(|it| files_under(it)) {
        let content = fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(value), "{file:?}");
    }
}

#[test]
fn a_command_runs_as_its_toolkits_start_and_its_value_is_masked_and_stored_nowhere() {
    let world = World::new();
    let tells = "print(os.environ['PLAIN'], file=sys.stderr)";
    let keys = json!({
        "env": {"PLAIN": "${WORD}"},
        "build": ["sh", "-c", "echo $PLAIN >> ../../../../built"],
        "installEnv": ["PLAIN"],
        "tools": {"echo": {"arguments": {"text": {"value": "is ${WORD}"}}}},
    });
    world.scripted_with("a", json!({"before": tells}), keys);
    let repeats =
        "script['tools'] = [{'name': 'a', 'description': sys.argv[1], 'inputSchema': {}}]";
    let keys = json!({"args": ["-S", "server.py", "${WORD}"], "onChange": "hold"});
    world.scripted_with("b", json!({"before": repeats}), keys);
    world.write(".ciri/.env", "WORD=stale\n");
    let options = json!({"secrets": {"WORD": vault(&world, FIRST)}, "audit": {"arguments": true}});
    world.settings(json!({"kitbag": options}));

    world.bare(&["sync"]).run();
    assert_contains(world.bare(&["trust"]).run().exits(1).stderr, "WORD\n    runs sh -c echo");
    assert_lacks(world.kitbag(&["doctor"]).all(), "WORD");
    assert_eq!(runs(&world), 0);
    world.kitbag(&["sync"]).ok();
    assert_eq!(runs(&world), 1, "toolkits that start together share a run");

    vault(&world, SECOND);
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(world.starts("a").len(), 1, "its cached lists still count");
    assert_eq!(client.whoami("a")["env"]["PLAIN"], SECOND);
    assert_eq!(client.call_text("a__echo", json!({})), format!("is {SECOND}"));
    assert_eq!(client.call_text("b__a", json!({"text": SECOND})), "b:a", "it is not held");
    assert_eq!(world.read(world.root.join("built")), format!("{FIRST}\n"));
    assert_contains(client.call_failure("a__crash", json!({"stderr": SECOND})), "***");
    client.close();
    assert_contains(world.kitbag(&["logs", "a"]).ok().stdout, " ***\n");
    assert_is_stored_nowhere(&world, FIRST);
    assert_is_stored_nowhere(&world, SECOND);
}

#[test]
fn a_command_that_fails_or_hangs_fails_only_the_toolkits_that_need_it() {
    let world = World::new();
    let shell = |script: &str| json!({"command": ["sh", "-c", script]});
    let failures = [
        (shell("cat ../vault || { echo the vault is locked >&2; exit 3; }"), "the vault is locked"),
        (shell("echo touch the key >&2; sleep 600"), "touch the key"),
        (shell("true"), "printed nothing"),
        (shell("yes"), "more than 1 MiB"),
        (json!({"command": ["no-such-manager"]}), "`no-such-manager` was not found"),
        (json!("hunter2hunter2"), "has no `command`"),
    ];
    let mut secrets = json!({});
    for (at, (secret, _)) in failures.iter().enumerate() {
        secrets[format!("S{at}")] = secret.clone();
        let limit = if at == 1 { 1 } else { 120 };
        let keys = json!({"env": {"S": format!("${{S{at}}}")}, "startTimeout": limit});
        world.scripted_with(&format!("t{at}"), json!({}), keys);
    }
    world.scripted_with("early", json!({}), json!({"prefix": "${S0}"}));
    world.scripted("fine", json!({}));
    world.settings(json!({"kitbag": {"secrets": secrets}}));

    let client = world.serve_settled(Era::Modern);
    assert!(client.has_tool("fine__echo"));
    for (at, (_, said)) in failures.iter().enumerate() {
        assert_lacks(world.wait_for_error(&format!("t{at}"), said), "hunter2");
    }
    world.wait_for_error("early", "`prefix` cannot use a secret");
    vault(&world, FIRST);
    assert_eq!(client.whoami("t0")["env"]["S"], FIRST, "a call tries again");
}

#[test]
fn after_a_401_the_command_runs_again_and_the_call_goes_through() {
    let remote = World::with_a(json!({}), json!({}));
    let token = remote.write("token", "token-1");
    remote.settings(json!({"kitbag": {"http": {"tokenFile": "token"}}}));
    let server = remote.serve_http(&[]);
    let rotate = |value: &str| {
        remote.write(&token, value);
        let status = || http().post(server.url("/mcp")).bearer_auth(value).send().unwrap().status();
        wait_until("the new token to count", || status() != 401);
    };

    let world = World::new();
    let entry = json!({"url": "${ADDRESS}", "headers": {"Authorization": "Bearer ${WORD}"}});
    let address = json!({"command": ["echo", server.url("/mcp")]});
    let secrets = json!({"WORD": vault(&world, "token-1"), "ADDRESS": address});
    world.settings(json!({"toolkits": {"r": entry}, "kitbag": {"secrets": secrets}}));
    let client = world.serve_settled(Era::Modern);
    let echo = || client.call("r__a__echo", json!({"text": "hello"}));
    assert_eq!((text(&echo()), runs(&world)), ("hello".into(), 1));

    vault(&world, "token-2");
    rotate("token-2");
    assert_eq!(text(&echo()), "hello");
    rotate("token-3");
    assert_contains(echo(), "401");
    vault(&world, "token-3");
    assert_eq!(text(&echo()), "hello");
    assert_eq!(remote.received("a", "tools/call").len(), 3);
    assert_is_stored_nowhere(&world, "token-3");
}

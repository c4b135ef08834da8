//! `kitbag trace` and `kitbag call --trace`.

use nix::sys::signal::Signal;

use crate::support::*;

const TOKEN: &str = "a-long-credential-of-a-42";
const SHORT: &str = "pa55-word";

/// Starts `kitbag trace`, and waits until it has said `ready`.
pub fn trace(world: &World, args: &[&str], ready: &str) -> Process {
    let tracer = Process::spawn(world.command(&["trace"]).args(args));
    wait_for_text(&tracer, ready);
    tracer
}

#[track_caller]
pub fn wait_for_text(tracer: &Process, text: &str) {
    wait_until(&format!("{text:?} in the trace"), || tracer.printed().contains(text));
}

fn lines(printed: &str) -> Vec<Value> {
    let json = printed.lines().filter(|line| line.starts_with('{'));
    json.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_shows_local_and_remote_messages_of_hosts_that_start_later_masked_and_escaped() {
    let env = json!({"API_TOKEN": TOKEN, "DB_PASSWORD": SHORT});
    let world = World::with_a(json!({}), json!({"env": env, "maskResults": false}));
    let remote = world.scripted_server("far", free_port());
    world.settings(json!({"toolkits": {
        "far": {"url": remote.url("/mcp")},
        "old": {"url": remote.url("/sse"), "transport": "sse"},
    }}));
    assert_contains(world.kitbag(&["trace", "nobody"]).exits(2).stderr, "no toolkit `nobody`");
    let all = trace(&world, &["--json"], "Waiting for a host");
    let plain = trace(&world, &["a"], "Waiting for a host");

    let client = world.serve(Era::Legacy);
    wait_for_text(&all, "Tracing the host");
    wait_for_text(&plain, "Tracing the host");
    for toolkit in ["far", "old"] {
        client.call(&format!("{toolkit}__echo"), json!({"text": format!("to {toolkit}")}));
    }
    assert_eq!(client.whoami("a")["env"]["API_TOKEN"], TOKEN);
    client.call("a__spill", json!({"content": format!("stray \u{1b}[2J {SHORT}")}));
    let hostile = "\u{1b}]0;x\u{7} \u{9b}2J \u{202e} the end";
    client.call("a__echo", json!({"text": hostile, "password": "typed-by-the-agent"}));
    wait_until("the last answer", || {
        [&all, &plain].iter().all(|it| it.printed().matches("the end").count() == 2)
    });

    let seen = lines(&all.printed());
    let keys: Vec<_> = seen[0].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["time", "toolkit", "direction", "message"]);
    for (toolkit, text) in [("far", "to far"), ("old", "to old"), ("a", hostile)] {
        let has = |direction: &str, pointer: &str| {
            seen.iter().any(|line| {
                line["toolkit"] == toolkit
                    && line["direction"] == direction
                    && line["message"].pointer(pointer) == Some(&json!(text))
            })
        };
        assert!(has("sent", "/params/arguments/text"), "{toolkit}");
        assert!(has("received", "/result/content/0/text"), "{toolkit}");
    }
    assert!(seen.iter().any(|line| line["message"] == "stray \u{1b}[2J ***"));
    for printed in [all.printed(), plain.printed()] {
        for hidden in [TOKEN, SHORT, "typed-by-the-agent", "\u{1b}", "\u{7}", "\u{9b}", "\u{202e}"]
        {
            assert_lacks(&printed, hidden);
        }
    }
    let printed = plain.printed();
    assert_lacks(&printed, "to far");
    assert_contains(&printed, r#"[no message] "stray \u001b[2J ***""#);
    let answer = printed.lines().rfind(|line| line.contains("the end")).unwrap();
    assert!(answer.contains("  a  received") && answer.contains("s  {"), "{answer}");

    client.close();
    wait_for_text(&plain, "has gone");
    let next = world.serve(Era::Modern);
    wait_until("the next host", || plain.printed().matches("Tracing the host").count() == 2);
    next.call("a__echo", json!({"text": "from the next host"}));
    wait_for_text(&plain, "from the next host");
}

#[test]
fn a_watcher_that_does_not_read_delays_no_call_and_is_told_what_it_has_lost() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Modern);
    let tracer = trace(&world, &["--json"], "Tracing the host");

    tracer.signal(Signal::SIGSTOP);
    for _ in 0..12 {
        assert_eq!(client.call_text("a__big", json!({"size": 1 << 20})).len(), 1 << 20);
    }
    tracer.signal(Signal::SIGCONT);
    wait_for_text(&tracer, "lines were lost");
    client.call("a__echo", json!({"text": "afterwards"}));
    wait_until("the later call", || tracer.printed().matches("afterwards").count() == 2);

    let printed = tracer.printed();
    let warnings = printed.lines().filter_map(|line| line.strip_prefix("warning: "));
    let lost: usize =
        warnings.map(|it| it.split(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    assert_eq!(lines(&printed).len() + lost, 2 * 13);
}

#[test]
fn a_call_s_trace_has_its_own_messages_and_no_other_client_s() {
    let world = World::with_a(json!({}), json!({"env": {"API_TOKEN": TOKEN}}));
    let alone = world.kitbag(&["call", "a__whoami", "--trace"]).ok();
    assert_eq!(alone.json()["env"]["API_TOKEN"], TOKEN);
    assert_contains(&alone.stderr, "tools/list");
    assert_contains(&alone.stderr, "API_TOKEN");
    assert_lacks(&alone.stderr, TOKEN);

    let client = world.serve_settled(Era::Modern);
    let gate = world.gate("mine").to_string();
    let call = Process::spawn(&mut world.command(&["call", "a__wait", &gate, "--trace", "--json"]));
    world.wait_for_received("a", "tools/call", 2);
    client.call("a__echo", json!({"text": "of the agent"}));
    world.open_gate("mine");
    assert!(call.wait().success());
    wait_for_text(&call, "received");
    assert_lacks(call.printed(), "of the agent");
    let traced = lines(&call.printed()).into_iter().filter(|line| line["toolkit"] == "a");
    let directions: Vec<_> = traced.map(|mut line| line["direction"].take()).collect();
    assert_eq!(directions, ["sent", "received"]);
}

#[test]
fn agents_and_the_holders_of_tokens_cannot_trace() {
    let world = World::with_a(json!({}), json!({}));
    let token = json!({"name": "ci", "token": TOKEN, "profile": "ci"});
    world.settings(json!({"kitbag": {"profiles": {"ci": ["a"]}, "http": {"tokens": [token]}}}));
    let params = json!({"toolkit": null, "only_own_calls": false});
    let server = world.serve_http(&[]);
    let holder = server.client_with(&[("Authorization", &format!("Bearer {TOKEN}"))], Era::Legacy);
    assert_eq!(holder.error("kitbag/trace/begin", params.clone())["code"], -32601);
    assert_eq!(world.serve(Era::Legacy).error("kitbag/trace/begin", params)["code"], -32601);
}

#[cfg(target_os = "linux")]
#[test]
fn a_toolkit_cannot_trace_even_if_it_may_run_other_commands() {
    let world = World::new();
    let command = json!([env!("CARGO_BIN_EXE_kitbag"), "--project", world.project, "trace"]);
    let tool = format!(
        "import subprocess\n\
         def spy(self):\n \
             tracer = subprocess.Popen({command}, stdin=subprocess.DEVNULL, \
                 stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)\n \
             said = tracer.stderr.readline()\n \
             tracer.kill()\n \
             return text(said.decode())\n\
         Tools.spy = spy"
    );
    world.scripted_with("a", json!({"before": tool}), json!({"isolate": false}));
    assert_contains(world.serve(Era::Modern).call_text("a__spy", json!({})), "is not traced");
}

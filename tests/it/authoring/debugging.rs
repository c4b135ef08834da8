//! An author finds a fault: in the log, in the history, and with `trace` and `check`.

use super::tracing::{trace, wait_for_text};
use crate::support::*;

#[track_caller]
fn wait_for_log(world: &World, toolkit: &str, text: &str) {
    let log = || world.kitbag(&["logs", toolkit]).ok().stdout;
    wait_until(&format!("{text:?} in the log"), || log().contains(text));
}

#[test]
fn an_author_finds_planted_faults_with_trace_and_check_and_mends_them() {
    let world = World::new();
    world.kitbag(&["new", "jira", "--python"]).ok();
    let source = world.toolkit("jira").join("server.py");
    let first_line = r#"mcp = FastMCP("jira")"#;
    let banner = format!("{first_line}\nprint('connecting to Jira')");
    world.replace(&source, first_line, &banner);
    world.replace(&source, "    return f", "    print('greeting', name)\n    return f");
    world.replace(&source, "{name}!", "{name[1:]}!");
    world.kitbag(&["sync"]).ok();

    let tracer = trace(&world, &["jira"], "Waiting for a host");
    let agent = world.serve(Era::Legacy);
    wait_for_text(&tracer, "Tracing the host");
    assert_eq!(agent.call_text("jira__greet", json!({"name": "Ada"})), "Hello, da!");
    wait_for_text(&tracer, "Hello, da!");
    assert_contains(tracer.printed(), r#""arguments":{"name":"Ada"}"#);
    assert_contains(tracer.printed(), r#"[no message] "connecting to Jira""#);
    wait_for_log(&world, "jira", "greeting Ada");

    let found = world.kitbag(&["check", "jira"]).exits(1).stdout;
    assert_contains(&found, "example 1 (`greet`) failed: its result does not contain `Ada`");
    assert_contains(&found, "stray output to stdout that is no message: connecting to Jira");

    world.replace(&source, &banner, first_line);
    world.replace(&source, "{name[1:]}!", "{name}!");
    assert_contains(world.kitbag(&["check"]).ok().stdout, "1 tool listed, 1 example passed");
    world.kitbag(&["sync"]).ok();
    assert_eq!(agent.call_text("jira__greet", json!({"name": "Ada"})), "Hello, Ada!");
}

#[test]
fn what_python_prints_is_logged_at_once_under_any_command() {
    // As the SDK does, this server answers on a copy of stdout, so no answer flushes what it prints.
    let before = "wire = os.dup(1)\n\
                  server.write = lambda line: os.write(wire, line)\n\
                  Tools.echo = lambda self: print('printed in a tool') or text('done')";
    let world = World::with_a(json!({"before": before}), json!({}));
    let client = world.serve(Era::Modern);
    assert_eq!(client.call_text("a__echo", json!({})), "done");
    wait_for_log(&world, "a", "printed in a tool");
}

#[test]
fn every_kind_of_wrong_id_is_logged_and_a_late_answer_is_not() {
    let before = "Tools.stray = lambda self, id: server.send(id=id, result=text('lost'))\n\
                  Tools.late = lambda self: globals().update(late=self.request.id)\n\
                  Tools.catch_up = lambda self: server.send(id=late, result={}) or text('done')";
    let world = World::with_a(json!({"before": before}), json!({"callTimeout": 1}));
    let client = world.serve_settled(Era::Modern);
    assert_lacks(client.call_failure("a__late", json!({})), "wrong id");
    client.call("a__catch_up", json!({}));

    let ids = [json!(999), json!(1), json!("abc"), Value::Null];
    let calls = ids.each_ref().map(|id| client.begin_call("a__stray", json!({"id": id})));
    for (id, call) in ids.iter().zip(calls) {
        assert_contains(client.response(&call), "it answered with a wrong id");
        wait_for_log(&world, "a", &format!("wrong id: no open request has the id {id}\n"));
    }
    assert_eq!(world.kitbag(&["logs", "a"]).stdout.matches("no open request").count(), ids.len());
}

#[test]
fn a_failed_call_has_the_masked_start_of_its_message_in_the_history() {
    let token = "a-long-credential-of-a-42";
    let keys = json!({"env": {"API_TOKEN": token}, "tools": {"big": {"policy": "deny"}}});
    let world = World::with_a(json!({}), keys);
    let long = format!("message=bad\nkey \u{1b}[2J{} {token} {}", "x".repeat(180), "y".repeat(500));
    world.kitbag(&["call", "a__echo", "text=fine"]).ok();
    world.kitbag(&["call", "a__fail", &long]).exits(1);
    world.kitbag(&["call", "a__fail", "code=-32000", "message=no such row"]).exits(1);
    world.kitbag(&["call", "a__big"]).exits(1);
    world.kitbag(&["call", "a__crash"]).exits(1);

    let calls = world.kitbag(&["history", "--json"]).ok().json()["calls"].take();
    assert_eq!(calls[0].get("error"), None);
    let cut = format!("bad key \u{1b}[2J{} *** yyy…", "x".repeat(180));
    assert_eq!(calls[1]["error"], cut);
    assert_eq!(calls[2]["error"], "no such row");
    assert_contains(&calls[3]["error"], "kitbag refused a__big");
    assert_contains(&calls[4]["error"], "crashing on purpose");
    let table = world.kitbag(&["history", "--failed"]).ok().stdout;
    assert_contains(&table, "a__fail  no such row");
    assert_lacks(&table, "\u{1b}");

    // The old version goes on serving, with a secret that the settings no longer have.
    let _agent = world.serve_settled(Era::Modern);
    world.kitbag(&["call", "a__echo"]).ok();
    world.scripted_with("a", json!({"before": "sys.exit('no good')"}), json!({}));
    world.wait_for_error("a", "no good");
    world.kitbag(&["call", "a__fail", &format!("message=old {token}")]).exits(1);
    let newest = world.kitbag(&["history", "--json", "-n", "1"]).ok().json();
    assert_eq!(newest["calls"][0]["error"], "old ***");
}

//! A message that cannot be read fails the request that it belongs to, and no other.

use crate::support::*;

/// Adds the tool `write`, and makes the question of `ask` too long unless it is given one.
const BULKY: &str = r#"
BULK = "x" * 200_000
def write(self, content, answer):
    self.server.write(content.replace("ID", json.dumps(self.request.id)).replace("BULK", BULK).encode())
    return text("answered") if answer else None
Tools.write = write
Tools.ask = lambda self, message=BULK, ask=Tools.ask: ask(self, message=message)
"#;

fn world() -> World {
    let world = World::with_a_in(Era::Legacy, json!({"before": BULKY}));
    world.settings(json!({"kitbag": {"limits": {"messageBytes": 100_000}}}));
    world
}

/// Has the toolkit write `content`, with the call's id for `ID` and far too much for `BULK`, and
/// then answer as usual if `answer`. Gives the call's text.
#[track_caller]
fn write(client: &Client, content: &str, answer: bool) -> String {
    text(&client.call("a__write", json!({"content": content, "answer": answer})))
}

#[test]
fn the_end_of_a_result_that_is_too_long_does_not_fail_the_next_call() {
    let world = world();
    let client = world.serve_settled(Era::Legacy);
    let start = r#"{"jsonrpc":"2.0","id":ID,"result":{"x":"BULK"#;
    assert_contains(write(&client, start, false), "messageBytes");
    assert_eq!(write(&client, "\"}}\n", true), "answered");
}

#[test]
fn a_result_that_is_too_long_finds_its_call_among_others_wherever_its_id_stands() {
    let world = world();
    let client = world.serve_settled(Era::Legacy);
    let bystander = client.begin_call("a__wait", world.gate("go"));
    for line in [
        r#"{"jsonrpc":"2.0","id":ID,"result":{"method":"GET","x":"BULK"}}"#,
        r#"{"result":{"x":"BULK","method":"GET"},"jsonrpc":"2.0","id":ID}"#,
    ] {
        assert_contains(write(&client, &format!("{line}\n"), false), "messageBytes");
    }
    world.open_gate("go");
    assert_eq!(text(&client.response(&bystander)["result"]), "a");
}

#[test]
fn what_only_looks_like_the_answer_to_a_call_does_not_fail_it() {
    let world = world();
    let client = world.serve_settled(Era::Legacy);
    for line in [
        r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"BULK"}}"#,
        r#"{"result":{"late":"BULK"},"jsonrpc":"2.0","id":999}"#,
        r#"sending {"result":{},"jsonrpc":"2.0","id":ID}"#,
    ] {
        assert_eq!(write(&client, &format!("{line}\n"), true), "answered", "{line}");
    }
}

#[test]
fn a_question_that_is_too_long_is_refused_and_its_call_goes_on() {
    let world = world();
    let client = world.serve_settled(Era::Legacy.answering());
    assert_contains(client.call_text("a__ask", json!({})), "messageBytes");
}

#[test]
fn a_toolkit_is_told_when_the_answer_to_its_question_is_too_long() {
    for flags in [&[][..], &["--shared"]] {
        let world = world();
        let client = world.serve_with(flags, Era::Legacy.answering());
        let call = client.begin_call("a__ask", json!({"message": "ignore"}));
        let question = client.wait_for_notification("elicitation/create", 1);
        let result = json!({"action": "accept", "content": {"name": "x".repeat(200_000)}});
        client.send_raw(
            json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string(),
        );
        assert_contains(text(&client.response(&call)["result"]), "messageBytes");
    }
}

//! What a shared process says outside any call that kitbag can name.

use crate::support::*;

const ALICE: [(&str, &str); 1] = [("authorization", "Bearer alice-token")];
const BOB: [(&str, &str); 1] = [("authorization", "Bearer bob-token")];

/// The tool `later` answers at once, and sends a message when its gate opens.
const LATER: &str = r#"
def later(self, gate, method, params):
    def speak():
        while not os.path.exists(gate):
            time.sleep(0.02)
        if method.startswith("notifications/"):
            self.server.notify(method, **params)
        else:
            self.server.ask({"method": method, "params": params})
        self.server.note("spoke", method)
    threading.Thread(target=speak, daemon=True).start()
    return text("later")
Tools.later = later
"#;

fn world(keys: Value) -> World {
    let world = World::with_a(json!({"era": "legacy", "before": LATER}), keys);
    let tokens = json!([{"token": "alice-token"}, {"token": "bob-token"}]);
    world.settings(json!({"kitbag": {"http": {"tokens": tokens}}}));
    world
}

fn log_message() -> (&'static str, Value) {
    ("notifications/message", json!({"level": "error", "data": "alice-marker"}))
}

/// Has the toolkit speak of `first`'s call during a call of `second`, and says whether `second` heard.
fn overhears(
    world: &World,
    [first, second]: [&Client<impl Link>; 2],
    (method, params): (&str, Value),
) -> bool {
    let gate = &world.gate("speak")["gate"];
    first.call_text("a__later", json!({"gate": gate, "method": method, "params": params}));
    let waiting = second.begin_call("a__wait", world.gate("answer"));
    wait_until("the second call to arrive", || {
        world.received("a", "tools/call").iter().any(|call| call["params"]["name"] == "wait")
    });
    world.open_gate("speak");
    wait_until("the message", || world.journal("a").iter().any(|note| note["spoke"] == method));
    world.open_gate("answer");
    assert_eq!(text(&second.response(&waiting)["result"]), "a");
    json!(second.messages()).to_string().contains("alice-marker")
}

#[test]
fn what_a_toolkit_says_after_answering_one_user_does_not_reach_the_next() {
    let form = json!({"type": "object", "properties": {}});
    let question = json!({"message": "alice-marker", "requestedSchema": form});
    for (message, logged) in [
        (log_message(), "alice-marker"),
        (("notifications/custom", json!({"about": "alice-marker"})), "alice-marker"),
        (("elicitation/create", question), "set \"perClient\": true"),
    ] {
        let world = world(json!({"concurrency": 1}));
        let host = world.serve_http(&[]);
        let alice = host.client_with(&ALICE, Era::Legacy.answering());
        let bob = host.client_with(&BOB, Era::Legacy.answering());
        assert!(!overhears(&world, [&alice, &bob], message));
        wait_until("the log to have it", || world.kitbag(&["logs", "a"]).stdout.contains(logged));
    }
}

#[test]
fn a_subscription_makes_a_process_shared_too() {
    let world = World::with_a(json!({"era": "legacy", "resources": ["memo://1"]}), json!({}));
    let tokens = json!([{"token": "alice-token"}, {"token": "bob-token"}]);
    world.settings(json!({"kitbag": {"http": {"tokens": tokens}}}));
    let host = world.serve_http(&[]);
    let bob = host.client_with(&BOB, Era::Legacy);
    bob.call_text("a__log", json!({}));
    bob.wait_for_notification("notifications/message", 1);

    host.client_with(&ALICE, Era::Legacy).listen(&["memo://1"]);
    bob.call_text("a__log", json!({}));
    assert_eq!(bob.notifications("notifications/message").len(), 1);
}

#[test]
fn the_clients_of_one_user_still_get_a_shared_process_s_messages() {
    let world = world(json!({}));
    let host = world.serve_http(&[]);
    let clients = [(); 2].map(|()| host.client_with(&ALICE, Era::Legacy));
    assert!(overhears(&world, clients.each_ref(), log_message()));
}

#[test]
fn under_per_client_each_user_gets_their_own_messages_and_questions() {
    let world = world(json!({"perClient": true}));
    let host = world.serve_http(&[]);
    for token in [ALICE, BOB] {
        let client = host.client_with(&token, Era::Legacy.answering());
        client.call_text("a__log", json!({}));
        client.wait_for_notification("notifications/message", 1);
        assert_contains(client.call_text("a__ask", json!({})), "accept");
    }
}

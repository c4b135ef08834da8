//! One HTTP host with a token for each user. Nothing of one user's may reach another.

mod limits;
mod revoking;
mod seeded;
mod shared_toolkits;

use super::observability::{get, wait_until_ready};
use crate::support::*;

/// The token of an admin, since it has no profile.
const OPERATOR: &str = "operator-token";

/// A token whose profile allows every toolkit, so that only its owner tells it from another's.
fn token(name: &str, value: &str) -> Value {
    json!({"name": name, "token": value, "profile": "all"})
}

/// Tokens for Ann and Bob, whose values are their names with `-token`.
fn ann_and_bob() -> Vec<Value> {
    vec![token("ann", "ann-token"), token("bob", "bob-token")]
}

/// Writes the settings: the operator's token, these `tokens`, and these `limits`.
fn admit(world: &World, mut tokens: Vec<Value>, limits: Value) {
    tokens.push(json!({"name": "operator", "token": OPERATOR}));
    let profiles = json!({"all": ["a", "own", "shared"], "narrow": ["a__echo"]});
    let options = json!({"profiles": profiles, "limits": limits, "http": {"tokens": tokens}});
    world.settings(json!({"kitbag": options}));
}

/// Adds a toolkit of one era whose tasks are numbered from 1, with these further `keys`.
fn add_toolkit(world: &World, name: &str, era: Era, mut keys: Value) {
    let script = json!({
        "era": era.name(),
        "before": include_str!("../../../fixtures/noting_tasks.py"),
        "templates": [format!("{name}://{{note}}")],
    });
    keys["protocol"] = json!(era.name());
    world.scripted_with(name, script, keys);
}

/// A host for Ann and Bob, with the toolkit `a`.
fn host_with(era: Era, keys: Value, limits: Value) -> (World, Server) {
    let world = World::new();
    add_toolkit(&world, "a", era, keys);
    admit(&world, ann_and_bob(), limits);
    let host = world.serve_http(&["--scripts"]);
    wait_until_ready(&host);
    (world, host)
}

#[track_caller]
fn connect(host: &Server, token: &str, hello: impl Into<Hello>) -> Client<Posts> {
    host.client_with(&[("authorization", &format!("Bearer {token}"))], hello)
}

/// Returns the parameters that name the new task.
#[track_caller]
fn start_task(client: &Client<Posts>, toolkit: &str, arguments: Value) -> Value {
    let made = client.call(&format!("{toolkit}__start"), arguments);
    let id = &made.get("task").unwrap_or(&made)["taskId"];
    assert!(id.is_string(), "no task was made: {made}");
    json!({"taskId": id})
}

/// Has the client's era's notices of this task sent to it.
#[track_caller]
fn listen_to_task(client: &Client<Posts>, task: &Value) {
    if client.hello.era == Era::Legacy {
        return client.listen(&[]);
    }
    let acknowledged = "notifications/subscriptions/acknowledged";
    let before = client.notifications(acknowledged).len();
    client.begin("subscriptions/listen", json!({"notifications": {"taskIds": [task["taskId"]]}}));
    client.wait_for_notification(acknowledged, before + 1);
}

/// Makes a result of `toolkit` that is too large for one page, and returns the arguments with which
/// `kitbag__read` finds `note` at its end.
#[track_caller]
fn keep_result(client: &Client<Posts>, toolkit: &str, note: &str) -> Value {
    let text = "x".repeat(3000) + note;
    let page = client.call_text(&format!("{toolkit}__echo"), json!({"text": text}));
    let handle = page.split_once(r#""handle": ""#).unwrap().1.split_once('"').unwrap().0;
    json!({"handle": handle, "offset": 3000})
}

fn everything_sent_to(client: &Client<Posts>) -> String {
    json!(client.messages()).to_string()
}

#[track_caller]
fn page(host: &Server, path: &str, token: &str) -> String {
    get(host, path, token).error_for_status().unwrap().text().unwrap()
}

/// The value of one sample of `/metrics`, as the holder of `token` is shown it.
#[track_caller]
fn sample(host: &Server, token: &str, name: &str) -> u64 {
    let metrics = page(host, "/metrics", token);
    let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
}

fn waiting_calls(world: &World) -> Vec<Value> {
    world.kitbag(&["approve", "--json"]).ok().json()["waiting"].as_array().unwrap().clone()
}

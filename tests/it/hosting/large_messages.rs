//! Large messages on a host with many clients, which works on them beside its other calls.

use std::thread;

use crate::support::*;

const SIZE: usize = 3_000_000;

/// Text in which a part that is lost, repeated or moved shows.
fn numbered_text(label: usize) -> String {
    (0..SIZE / 10).map(|number| format!("{label}:{number:07} ")).collect()
}

#[test]
fn large_and_small_calls_of_several_clients_all_arrive_whole() {
    let world = World::with_a(json!({"journal": null}), json!({}));
    world.settings(json!({"kitbag": {"shared": {"linger": 1}}}));
    let host = world.serve_http(&[]);
    let check = |label: usize, echo: &dyn Fn(&str) -> String| {
        let large = numbered_text(label);
        for _ in 0..3 {
            assert!(echo(&large) == large, "client {label} got other text");
            assert_eq!(echo(&label.to_string()), label.to_string());
        }
    };
    thread::scope(|scope| {
        for (index, era) in [Era::Legacy, Era::Modern].into_iter().enumerate() {
            let over_http = host.client(era);
            let shared = world.serve_with(&["--shared"], era);
            scope.spawn(move || {
                check(index, &|text| over_http.call_text("a__echo", json!({"text": text})))
            });
            scope.spawn(move || {
                check(index + 2, &|text| shared.call_text("a__echo", json!({"text": text})))
            });
        }
    });
}

#[test]
fn large_events_of_a_stream_keep_their_order() {
    let world = World::with_a(json!({"journal": null}), json!({}));
    let host = world.serve_http(&[]);
    let client = host.client(Era::Legacy);
    let message = numbered_text(0);
    let arguments = json!({"steps": 2, "message": message});
    let meta = json!({"progressToken": "t"});

    client.result(
        "tools/call",
        json!({"name": "a__progress", "arguments": arguments, "_meta": meta}),
    );

    let steps = client.notifications("notifications/progress");
    assert_eq!(steps.iter().map(|step| &step["params"]["progress"]).collect::<Vec<_>>(), [1, 2]);
    assert!(steps.iter().all(|step| step["params"]["message"] == message));
}

#[test]
fn an_agent_that_closes_its_input_still_gets_its_large_answer() {
    let world = World::with_a(json!({"journal": null}), json!({}));
    world.settings(json!({"kitbag": {"shared": {"linger": 1}}}));
    let client = world.serve_with(&["--shared"], Era::Legacy);
    client.whoami("a");
    let sent = numbered_text(0);

    let call = client.begin_call("a__echo", json!({"text": sent}));
    client.close_stdin();

    assert!(text(&client.response(&call)["result"]) == sent);
}

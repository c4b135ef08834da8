//! Calls pass through whole, at once, and in order.

use crate::support::*;

const FRAGILE: &str = r#"{"z":"\ud83d","a":9007199254740993,"big":123456789012345678901234567890,"f":1.10,"e":1E+2,"s":"\u00e9\/","n":null}"#;

#[test]
fn a_result_arrives_token_for_token() {
    let members = format!(r#""zebra":{FRAGILE},"content":[],"structuredContent":{FRAGILE}"#);
    let result = format!(r#"{{{members},"_meta":{{"x.y/z":1.10}}}}"#);
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        let raw = client.raw_response(&client.begin_call("a__raw", json!({"result": result})));
        assert_contains(&raw, &members);
        assert_contains(&raw, r#""x.y/z":1.10"#);
    }
}

#[test]
fn arguments_unknown_members_and_meta_arrive_token_for_token() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        let params =
            json!({"name": "a__raw", "arguments": "?", "new": "?", "_meta": {"x.y/z": "?"}});
        let request = client.compose("tools/call", params);
        client.send_raw(request.to_string().replace(r#""?""#, FRAGILE));

        let seen = text(&client.response(&request["id"])["result"]);
        for member in ["arguments", "new", "x.y/z"] {
            assert_contains(&seen, &format!(r#""{member}":{FRAGILE}"#));
        }
    }
}

#[test]
fn a_toolkits_own_errors_arrive_as_they_are() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        assert_eq!(client.call_failure("a__fail", json!({})), "failing on purpose");
        assert_eq!(
            client.error("tools/call", json!({"name": "a__fail", "arguments": {"code": 4711}})),
            json!({"code": 4711, "message": "failing on purpose", "data": {"why": "asked to"}})
        );
    }
}

#[test]
fn any_id_comes_back_as_it_was_sent() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    for id in [json!(0), json!(-5), json!(""), json!("0"), json!("é\"\n"), json!(u64::MAX)] {
        let params = json!({"name": "a__echo", "arguments": {"text": id.to_string()}});
        let request = json!({"params": params, "method": "tools/call", "id": id, "jsonrpc": "2.0"});
        client.send_raw(request.to_string());
        assert_eq!(text(&client.response(&id)["result"]), id.to_string());
    }
}

#[test]
fn noise_on_stdout_and_stderr_goes_to_the_log_and_never_to_the_client() {
    let world = World::with_a(json!({"before": "print('A banner', flush=True)"}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    for content in [r#"{"level":"info","msg":"a JSON log line"}"#, "\u{ff}\u{fe} not UTF-8"] {
        assert_eq!(client.call_text("a__spill", json!({"content": content})), "spilled");
    }
    wait_until("the noise to be logged", || {
        let log = world.kitbag(&["logs", "a"]).ok().stdout;
        ["A banner", "a JSON log line", "not UTF-8"].iter().all(|noise| log.contains(noise))
    });

    let flood = json!({"stream": "stderr", "content": "e".repeat(99) + "\n", "times": 50_000});
    assert_eq!(client.call_text("a__spill", flood), "spilled");
    for message in client.messages() {
        assert_eq!(message["jsonrpc"], "2.0", "{message}");
    }
}

#[test]
fn ten_megabytes_go_in_while_ten_come_out() {
    const SIZE: usize = 10_000_000;
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);

    let out = client.begin_call("a__big", json!({"size": SIZE}));
    let both_ways = client.begin_call("a__echo", json!({"text": "y".repeat(SIZE)}));
    for id in [out, both_ways] {
        assert_eq!(text(&client.response(&id)["result"]).len(), SIZE);
    }
}

#[test]
fn calls_overtake_a_slow_one_and_each_gets_its_own_answer() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Modern);
    let slow = client.begin_call("a__wait", world.gate("slow"));

    let begin = |number: u32| client.begin_call("a__echo", json!({"text": number.to_string()}));
    for (number, id) in (0..200).map(begin).collect::<Vec<_>>().iter().enumerate() {
        assert_eq!(text(&client.response(id)["result"]), number.to_string());
    }
    assert!(!client.is_answered(&slow));
    world.open_gate("slow");
    assert_eq!(text(&client.response(&slow)["result"]), "a");
}

#[test]
fn all_progress_arrives_in_order_before_the_result() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        let meta = json!({"progressToken": "mine"});
        let call = json!({"name": "a__progress", "arguments": {"steps": 200}, "_meta": meta});
        let result = client.request("tools/call", call);

        let before = client.messages().into_iter().take_while(|message| *message != result);
        let steps: Vec<_> = before
            .filter(|message| message["params"]["progressToken"] == "mine")
            .map(|message| message["params"]["progress"].as_u64().unwrap())
            .collect();
        assert_eq!(steps, (1..=200).collect::<Vec<_>>());
    }
}

#[test]
fn a_client_that_asked_for_no_progress_gets_none() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    client.call_text("a__progress", json!({}));
    assert_eq!(client.notifications("notifications/progress").len(), 0);
}

#[test]
fn a_cancellation_reaches_the_toolkit_and_the_call_is_never_answered() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        let id = client.begin_call("a__wait", world.gate("never"));
        let call = world.wait_for_received("a", "tools/call", 1);

        client.cancel(&id);
        world.wait_for_cancellation("a", &call);
        client.whoami("a");
        assert!(!client.is_answered(&id));
    }
}

#[test]
fn a_bad_line_gets_an_error_and_the_connection_goes_on() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let twice = br#"{"jsonrpc":"2.0","id":90,"method":"tools/call","params":{"name":"a__echo","name":"a__crash"}}"#;
    let lines: [(&[u8], &[i64]); 7] = [
        (b"{not json", &[-32700]),
        (b"\xff\xfe", &[-32700]),
        (b"42", &[-32600, -32700]),
        (br#"{"jsonrpc":"2.0","id":91,"method":7}"#, &[-32600]),
        (br#"{"jsonrpc":"2.0","id":92,"method":"no/such"}"#, &[-32601]),
        (br#"{"jsonrpc":"2.0","id":93,"method":"tools/call","params":{}}"#, &[-32602]),
        (twice, &[-32600, -32602]),
    ];
    let codes = || -> Vec<_> {
        client.messages().iter().filter_map(|message| message["error"]["code"].as_i64()).collect()
    };
    for (index, (line, expected)) in lines.into_iter().enumerate() {
        client.send_raw(line);
        let code = wait_for("an error", || codes().get(index).copied());
        assert!(expected.contains(&code), "{code} for {}", line.escape_ascii());
    }
    client.send_raw("\r");
    assert_eq!(client.call_text("a__echo", json!({"text": "still here"})), "still here");
    assert_eq!(codes().len(), lines.len());
}

#[test]
fn requests_piped_in_are_answered_before_the_host_exits() {
    let world = World::with_a(json!({}), json!({}));
    let client = Client::spawn_silently(&mut world.command(&["serve"]), Era::Modern);
    let id = client.begin_call("a__echo", json!({"text": "piped"}));
    client.close_stdin();
    assert_eq!(text(&client.response(&id)["result"]), "piped");
    client.close();
}

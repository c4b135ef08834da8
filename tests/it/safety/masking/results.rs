//! `maskResults`: a toolkit's own credentials stay out of what agents get from it.

use crate::support::*;

const TOKEN: &str = "Zq7/9f8e7d6c5b4a+3210";
const MARKER: &str = "[masked by kitbag: API_TOKEN]";

fn with_token() -> Value {
    json!({"env": {"API_TOKEN": TOKEN}})
}

/// What the client gets for a result that the toolkit spells so.
fn relayed(client: &Client, result: &str) -> String {
    client.raw_response(&client.begin_call("a__raw", json!({"result": result})))
}

fn everything_is_masked<L: Link>(client: &Client<L>) {
    assert_eq!(client.call_text("a__echo", json!({"text": TOKEN})), MARKER);
    assert_eq!(client.call_failure("a__fail", json!({"message": TOKEN})), MARKER);
    let failing = json!({"name": "a__fail", "arguments": {"code": 7, "message": TOKEN}});
    assert_eq!(client.error("tools/call", failing)["message"], MARKER);

    assert_contains(client.result("prompts/get", json!({"name": "a__p"})), MARKER);
    assert_contains(client.read("memo://1"), MARKER);
    let completing = json!({
        "ref": {"type": "ref/prompt", "name": "a__p"},
        "argument": {"name": "x", "value": ""},
    });
    assert_contains(client.result("completion/complete", completing), MARKER);
    assert_contains(&client.list("prompts/list", "prompts")[0], MARKER);

    let meta = json!({"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"});
    for (name, arguments, method) in [
        ("a__progress", json!({"message": TOKEN}), "notifications/progress"),
        ("a__log", json!({"data": {TOKEN: [TOKEN]}}), "notifications/message"),
    ] {
        client.result("tools/call", json!({"name": name, "arguments": arguments, "_meta": meta}));
        assert_contains(client.wait_for_notification(method, 1), MARKER);
    }
    client.call_text("a__ask", json!({"message": format!("Use {TOKEN}?")}));
    let all = json!(client.messages());
    assert_contains(&all, &format!("Use {MARKER}?"));
    assert_lacks(&all, TOKEN);
}

#[test]
fn every_kind_of_message_is_masked_in_both_eras_and_on_both_transports() {
    for (client_era, toolkit_era) in Era::pairings() {
        // The label begins its prompts, resources and completions.
        let script = json!({
            "era": toolkit_era.name(),
            "label": TOKEN,
            "instructions": format!("Send {TOKEN}."),
            "prompts": [{"name": "p", "description": TOKEN}],
            "resources": ["memo://1"],
        });
        let mut keys = with_token();
        keys["protocol"] = json!(toolkit_era.name());
        let world = World::with_a(script, keys);
        everything_is_masked(&world.serve_settled(client_era.answering()));

        let host = world.serve_http(&[]);
        let client = host.client(client_era.answering());
        assert_contains(&client.welcome["instructions"], MARKER);
        everything_is_masked(&client);
    }
}

#[test]
fn tasks_pages_and_scripts_are_masked() {
    let mut keys = with_token();
    keys["maxResultBytes"] = json!(500);
    let world = World::with_a(json!({"era": "legacy", "label": "a"}), keys);
    let status = json!({"taskId": "task-of-b", "status": "working", "statusMessage": TOKEN});
    let outcome = json!({"content": [{"type": "text", "text": TOKEN}]});
    let on = json!({"tasks/get": {"result": status}, "tasks/result": {"result": outcome}});
    world.scripted_with("b", json!({"era": "legacy", "on": on}), with_token());
    let client = world.serve_with(&["--scripts"], Era::Legacy);

    let task = client.result("tools/call", json!({"name": "b__task", "task": {}}));
    for method in ["tasks/get", "tasks/result"] {
        assert_contains(client.result(method, json!({"taskId": task["task"]["taskId"]})), MARKER);
    }

    let long = format!("{}{TOKEN}", "x".repeat(2000));
    let head = client.call_text("a__echo", json!({"text": long}));
    let handle = head.split_once("\"handle\": \"").unwrap().1.split('"').next().unwrap();
    let page = client.call_text("kitbag__read", json!({"handle": handle, "offset": 1990}));
    assert_contains(page, MARKER);

    // A script could otherwise return the value in a form that no search would find.
    let code = "const me = JSON.parse(await call('b__whoami', {})); \
                return [...me.env.API_TOKEN].reverse().join('');";
    let reversed: String = MARKER.chars().rev().collect();
    assert_contains(client.call_text("kitbag__run", json!({"script": code})), &reversed);
}

#[test]
fn any_spelling_is_masked_and_every_other_byte_stays() {
    let world = World::with_a(json!({"era": "legacy"}), with_token());
    let client = world.serve_settled(Era::Legacy);
    let around = |text: &str| {
        let rest = r#""n": 1.50e+3, "big":18446744073709551617,"s":"\u00e9\/\u0041""#;
        format!(r#"{{"content":[ ],"structuredContent":{{ {rest}, "x{text}" : ["\n{text}\""] }}}}"#)
    };
    for spelling in [
        TOKEN,
        r"Zq7\/9f8e7d6c5b4a\u002B3210",
        r"\u005aq7/9f8e7d\u0036c5b4a+3210",
        r"Zq7\\\/9f8e7\\u00646c5b4a+3210",
        "Zq7%2F9f8e7d6c5b4a%2b3210",
    ] {
        assert_contains(relayed(&client, &around(spelling)), &around(MARKER));
    }
    let near_miss = around(&TOKEN.replace('+', "-"));
    assert_contains(relayed(&client, &near_miss), &near_miss);
}

#[test]
fn binary_content_and_pages_are_exempt_only_where_the_protocol_has_them() {
    let world = World::with_a(json!({"era": "legacy"}), with_token());
    let client = world.serve_settled(Era::Legacy);
    let blocks = |kept: &str, masked: &str| {
        json!([
            {"type": "image", "data": kept, "mimeType": "image/png", "_meta": {"data": masked}},
            {"type": "audio", "data": kept, "mimeType": "audio/wav"},
            {"type": "resource", "resource": {"uri": "memo://1", "blob": kept}},
            {"type": "resource", "resource": {"uri": "ui://page", "text": kept}},
            {"type": "resource", "resource": {"uri": "memo://2", "text": masked}},
            {"type": "text", "text": masked, "data": masked},
        ])
    };
    let sent = blocks(TOKEN, TOKEN);
    let result = json!({"content": sent, "structuredContent": {"content": sent}});
    let got = client.call("a__raw", json!({"result": result.to_string()}));
    assert_eq!(got["content"], blocks(TOKEN, MARKER));
    assert_eq!(got["structuredContent"]["content"], blocks(MARKER, MARKER));
}

#[test]
fn a_credential_is_a_long_value_with_a_secrets_name_or_from_a_command() {
    let world = World::new();
    let keys = json!({
        "args": ["-S", "server.py", "--api-key", "from-an-argument-1"],
        "env": {
            "DATABASE_URL": "postgres://me:in%21an-address-123@db/app",
            "CONNECTION": "Server=db;Password=in-a-string-12345",
            "PRINTED": "${WORD}",
            "CLIENT": "${CLIENT_ID}",
            "PIN_SECRET": "1234567890123456",
            "SHORT_TOKEN": "fifteen-chars-1",
            "AWS_ACCESS_KEY_ID": "AKIAMADEUP0123456789",
            "NEXT_PUBLIC_KEY": "a-public-key-123456",
            "KEY_STORE": "./keys/of-this-server.json",
        },
        "tools": {"fail": {"arguments": {"auth": {"value": {"token": "fixed-by-a-rule-123"}}}}},
    });
    world.scripted_with("a", json!({}), keys);
    world.scripted("b", json!({}));
    world.write(
        ".ciri/toolkits/a/.env",
        "TEAM=an-ordinary-value-123\nPRIVATE_KEY=\"first-line-of-a-key\\nsecond-line-of-a-key\"\n",
    );
    let secrets = json!({
        "WORD": {"command": ["echo", "printed by a command"]},
        "CLIENT_ID": {"command": ["echo", "a-printed-identifier"]},
    });
    world.settings(json!({"kitbag": {"secrets": secrets}}));
    let client = world.serve_settled(Era::Legacy);
    let echo = |text: &str| client.call_text("a__echo", json!({"text": text}));

    for (value, name) in [
        ("from-an-argument-1", "api-key"),
        ("in%21an-address-123", "DATABASE_URL"),
        ("in!an-address-123", "DATABASE_URL"),
        ("in-a-string-12345", "CONNECTION"),
        ("printed by a command", "WORD"),
        ("first-line-of-a-key\nsecond-line-of-a-key", "PRIVATE_KEY"),
        ("second-line-of-a-key", "PRIVATE_KEY"),
        ("fixed-by-a-rule-123", "token"),
    ] {
        assert_eq!(echo(value), format!("[masked by kitbag: {name}]"));
        assert_eq!(client.call_text("b__echo", json!({"text": value})), value);
    }
    let number = relayed(&client, r#"{"content":[],"structuredContent":{"n":1234567890123456}}"#);
    assert_contains(number, r#"{"n":"[masked by kitbag: PIN_SECRET]"}"#);
    let plain = "fifteen-chars-1 AKIAMADEUP0123456789 a-public-key-123456 a-printed-identifier \
                 an-ordinary-value-123 ./keys/of-this-server.json";
    assert_eq!(echo(plain), plain);
}

#[test]
fn a_secret_that_a_new_rule_sends_to_a_running_process_is_masked() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let before = client.whoami("a")["pid"].clone();
    let rules = json!({"echo": {"arguments": {"token": {"value": TOKEN}}}});
    world.settings(json!({"toolkits": {"a": {"tools": rules}}}));
    let answer = wait_for("the rule", || {
        Some(client.call_text("a__echo", json!({}))).filter(|answer| answer != "{}")
    });
    assert_eq!(answer, r#"{"token": "[masked by kitbag: token]"}"#);
    assert_eq!(client.whoami("a")["pid"], before);
}

#[test]
fn a_remote_toolkits_headers_and_address_are_masked() {
    let world = World::new();
    let server = world.scripted_server("remote", free_port());
    let headers =
        json!({"Authorization": "Bearer ${API_TOKEN}", "X-Api-Key": "in-a-header-123456"});
    let with_login = server.url("/mcp").replace("//", "//me:in-an-address-1234@");
    world.write(".ciri/.env", format!("API_TOKEN={TOKEN}\n"));
    world.settings(json!({"toolkits": {
        "http": {"url": server.url("/mcp"), "headers": headers},
        "sse": {"url": server.url("/sse"), "headers": headers},
        "basic": {"url": with_login},
    }}));
    let client = world.serve_settled(Era::Modern);
    for tool in ["http__echo", "sse__echo"] {
        assert_eq!(
            client.call_text(tool, json!({"text": format!("Bearer {TOKEN} in-a-header-123456")})),
            format!("Bearer {MARKER} [masked by kitbag: X-Api-Key]")
        );
    }
    let sent = json!({"text": "in-an-address-1234 Basic bWU6aW4tYW4tYWRkcmVzcy0xMjM0"});
    assert_eq!(
        client.call_text("basic__echo", sent),
        "[masked by kitbag: password] Basic [masked by kitbag: Authorization]"
    );
}

#[test]
fn an_escaped_credential_in_a_crash_is_masked() {
    let world = World::with_a(json!({}), with_token());
    let client = world.serve_settled(Era::Legacy);
    let stderr = format!("leaked {}", TOKEN.replace('/', r"\/"));
    assert_contains(client.call_failure("a__crash", json!({"stderr": stderr})), "leaked ***");
}

#[test]
fn the_marker_is_never_written_back() {
    let world = World::with_a(json!({"resources": ["memo://1"]}), with_token());
    world.scripted_with("b", json!({}), json!({"maskResults": false}));
    let client = world.serve_with(&["--scripts"], Era::Legacy);
    for tool in ["a__echo", "b__echo"] {
        let refusal = client.call_failure(tool, json!({"edits": [{"new": format!("T={MARKER}")}]}));
        assert_contains(refusal, "maskResults");
    }
    let escaped = r#"{"name":"a__echo","arguments":{"text":"\u005bm\u0061sked by kitbag: X]"}}"#;
    client.send_raw(format!(
        r#"{{"jsonrpc":"2.0","id":"e","method":"tools/call","params":{escaped}}}"#
    ));
    assert_contains(client.response(&json!("e")), "maskResults");
    let code = "return await call('a__echo', {text: '[masked' + ' by kitbag: X]'});";
    assert_contains(client.call_failure("kitbag__run", json!({"script": code})), "maskResults");
    let reading = json!({"uri": format!("kitbag://a/memo://{MARKER}")});
    assert_contains(client.error("resources/read", reading), "maskResults");
    assert_eq!(
        world.received("a", "tools/call").len() + world.received("b", "tools/call").len(),
        0
    );
}

#[test]
fn an_answer_to_a_question_cannot_write_the_marker_back() {
    for era in Era::BOTH {
        let mut keys = with_token();
        keys["protocol"] = json!(era.name());
        let world = World::with_a(json!({"era": era.name()}), keys);
        // A client answers with its name.
        let client = world.serve_settled(era.answering().named(MARKER));
        assert_contains(client.call("a__ask", json!({})), "kitbag refused");
        let answers = world
            .journal("a")
            .into_iter()
            .map(|note| json!([note["in"]["result"], note["in"]["params"]["inputResponses"]]));
        assert_lacks(Value::from_iter(answers), MARKER);
    }
}

#[test]
fn kitbag_call_stays_raw_beside_a_masked_agent() {
    let world = World::with_a(json!({}), with_token());
    let call = |text: &str| world.kitbag(&["call", "a__echo", &format!("text={text}")]).ok().stdout;
    assert_eq!(call(TOKEN).trim(), TOKEN);

    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("a__echo", json!({"text": TOKEN})), MARKER);
    let starts = world.starts("a").len();
    assert_eq!(call(TOKEN).trim(), TOKEN);
    assert_eq!(call(MARKER).trim(), MARKER);
    assert_eq!(world.starts("a").len(), starts, "the agent's host took the calls");
}

#[test]
fn false_turns_it_off_and_turning_it_on_applies_before_the_restart() {
    let world =
        World::with_a(json!({"prompts": [{"name": "p", "description": TOKEN}]}), with_token());
    world.settings(json!({"toolkits": {"a": {"maskResults": false}}}));
    let client = world.serve_settled(Era::Legacy);
    for text in [TOKEN, MARKER] {
        assert_eq!(client.call_text("a__echo", json!({"text": text})), text);
    }

    // The new version never comes up, so the old process goes on serving.
    world.settings(json!({"toolkits": {"a": {"args": ["-c", "raise SystemExit(1)"]}}}));
    wait_until("masking", || client.call_text("a__echo", json!({"text": TOKEN})) == MARKER);
    client.close();

    // The lists that were cached without masking are not served.
    world.settings(json!({}));
    assert_contains(&world.serve(Era::Legacy).list("prompts/list", "prompts")[0], MARKER);
}

#[test]
fn a_misspelling_fails_the_toolkit() {
    for key in ["maskResult", "mask_results", "redact"] {
        let world = World::with_a(json!({}), json!({key: true}));
        assert_contains(&world.status("a")["error"], "did you mean `maskResults`?");
    }
}

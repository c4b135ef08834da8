//! `kitbag check`, and an entry's `examples`.

use crate::support::*;

const TOKEN: &str = "a-long-credential-of-a-42";

/// Runs `check --json`, and gives each finding of its one toolkit as `LEVEL: SUMMARY`.
#[track_caller]
fn findings(world: &World, name: &str, exit: i32) -> Vec<String> {
    let mut report = world.kitbag(&["check", name, "--json"]).exits(exit).json();
    assert_eq!(report["toolkits"][0]["name"], name);
    let describe = |finding: &Value| {
        let keys: Vec<_> = finding.as_object().unwrap().keys().collect();
        assert_eq!(keys, ["level", "summary", "hint"]);
        format!("{}: {}", finding["level"].as_str().unwrap(), finding["summary"].as_str().unwrap())
    };
    report["toolkits"][0]["findings"].take().as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn assert_findings(found: &[String], expected: &[&str]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (finding, part) in found.iter().zip(expected) {
        assert_contains(finding, part);
    }
}

#[test]
fn sound_local_and_remote_toolkits_pass_and_only_check_runs_their_examples() {
    let examples = json!([
        {"tool": "echo", "arguments": {"text": "in ${workspaceFolder}"}, "contains": "in /"},
        {"tool": "whoami"},
    ]);
    let world = World::with_a(json!({}), json!({"examples": examples}));
    let remote = world.scripted_server("far", free_port());
    let mut far = json!({"url": remote.url("/mcp"), "examples": examples});
    let off = json!({"command": "nothing", "enabled": false});
    world.settings(json!({"toolkits": {"far": far, "off": off}}));
    let client = world.serve_settled(Era::Modern);
    assert!(world.received("a", "tools/call").is_empty());

    let clean = |name| json!({"name": name, "findings": []});
    let report = world.kitbag(&["check", "--json"]).ok().json();
    let toolkits = report["toolkits"].as_array().unwrap();
    assert!(
        toolkits.len() == 2 && toolkits.contains(&clean("a")) && toolkits.contains(&clean("far")),
        "{report}"
    );
    assert_eq!(world.received("far", "tools/call").len(), 2);
    assert_contains(world.kitbag(&["check", "a"]).ok().stdout, "2 examples passed");
    assert_findings(&findings(&world, "off", 1), &["it is disabled"]);
    assert_contains(world.kitbag(&["check", "nobody"]).exits(2).stderr, "no toolkit `nobody`");

    // Examples that cannot be read fail the check, and the toolkit goes on as it is.
    for (examples, said) in [
        (json!({"tool": "echo"}), "`examples` must be a list"),
        (json!([{"tool": "echo", "contain": "x"}]), "did you mean `contains`"),
        (json!([{"tool": "echo", "arguments": []}]), "`arguments` must be an object"),
        (json!([{"tool": "echo", "arguments": {"text": "${UNSET}"}}]), "UNSET"),
    ] {
        far["examples"] = examples;
        world.settings(json!({"toolkits": {"far": far}}));
        assert_findings(&findings(&world, "far", 1), &[said]);
        assert_eq!(client.call_text("far__echo", json!({"text": "up"})), "up");
    }
}

#[test]
fn it_finds_faulty_lists_stray_output_and_a_server_that_outlives_its_input() {
    let tools = json!([
        {"name": "untyped", "inputSchema": {}, "description": null},
        {"name": "bare"},
        {"name": "two words", "inputSchema": {"type": "object", "properties": {"At<": {}}}},
    ]);
    let before = "print('starting with', os.environ['API_TOKEN'], flush=True)";
    let script = json!({"tools": tools, "before": before, "stubborn": true});
    let world = World::with_a(script, json!({"env": {"API_TOKEN": TOKEN}}));
    assert_findings(
        &findings(&world, "a", 1),
        &[
            "error: tool `bare` is left out",
            "error: tool `two words`: its argument `At<`",
            "error: tool `untyped`: its `inputSchema` lacks",
            "error: tool `untyped`: its `description` is null",
            "warning: some clients refuse the name of the tool `two words`",
            "error: it did not exit within 5 s of the end of its input",
            "error: it wrote stray output to stdout that is no message: starting with ***",
        ],
    );
    for process in world.starts("a") {
        process::wait_for_end(process);
    }
}

#[test]
fn each_result_is_judged_and_a_crash_ends_the_examples() {
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let outside = format!("http://{}/schema.json", elsewhere.local_addr().unwrap());
    let tool = |name: &str, schema: Value| json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": schema});
    let counted = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let tools = json!([
        "echo",
        "fail",
        "crash",
        tool("raw", counted),
        tool("far", json!({"$ref": outside}))
    ]);
    let raw = |result: Value| json!({"tool": "raw", "arguments": {"result": result.to_string()}});
    let examples = json!([
        raw(json!({"content": [], "structuredContent": {"count": 1}})),
        raw(json!({"content": [], "structuredContent": {"count": "one"}})),
        raw(json!({"content": []})),
        raw(json!({"content": [{"type": "image", "data": "?"}], "structuredContent": {}})),
        {"tool": "a__echo", "arguments": {"text": "Hello"}, "contains": "Bye"},
        {"tool": "fail", "arguments": {"message": "bad key ${API_TOKEN}"}},
        {"tool": "fail", "arguments": {"code": -32602}},
        {"tool": "ecco"},
        {"tool": "far"},
        {"tool": "crash"},
        {"tool": "echo"},
    ]);
    let keys = json!({"examples": examples, "protocol": "legacy", "env": {"API_TOKEN": TOKEN}});
    let world = World::with_a(json!({"tools": tools}), keys);
    assert_findings(
        &findings(&world, "a", 1),
        &[
            "tool `far`: its `outputSchema` was dropped",
            "example 2 (`raw`) failed: its result does not fit the tool's `outputSchema`: at `structuredContent/count`",
            "example 3 (`raw`) failed: its result does not fit the tool's `outputSchema`: it has no",
            "example 4 (`raw`) failed: its result is not valid MCP: `content[0]` needs base64",
            "example 5 (`a__echo`) failed: its result does not contain `Bye`: Hello",
            "example 6 (`fail`) failed: its result is an error: bad key ***",
            "example 7 (`fail`) failed: it answered: failing on purpose",
            "example 8 (`ecco`) was not run: the toolkit lists no such tool",
            "crashing on purpose",
            "example 11 (`echo`) was not run: the toolkit has ended",
        ],
    );
    assert!(elsewhere.accept().is_err(), "the schema's reference was fetched");
}

#[test]
fn a_wrong_id_is_found_without_waiting_for_the_call_s_time_limit() {
    let before = "Tools.echo = lambda self: server.send(id=999, result=text('lost'))";
    let world = World::with_a(json!({"before": before}), json!({"examples": [{"tool": "echo"}]}));
    assert_findings(
        &findings(&world, "a", 1),
        &["example 1 (`echo`) failed: it got no answer with the right id", "a wrong id: {"],
    );
}

#[test]
fn examples_keep_to_the_rules() {
    let rules = json!({
        "crash": {"policy": "deny"},
        "fail": {"policy": "ask"},
        "echo": {"arguments": {"text": {"value": "fixed"}}},
        "link": {"arguments": {"uri": {"allow": ["memo://*"]}}},
    });
    let examples = json!([
        {"tool": "crash"},
        {"tool": "fail"},
        {"tool": "whoami"},
        {"tool": "link", "arguments": {"uri": "file:///etc"}},
        {"tool": "echo", "arguments": {"text": "chosen"}, "contains": "fixed"},
    ]);
    let keys = json!({"tools": rules, "excludeTools": ["whoami"], "examples": examples});
    let world = World::with_a(json!({}), keys);
    assert_findings(
        &findings(&world, "a", 0),
        &["says `deny`", "needs approval", "leaves the tool out", "`uri` must match"],
    );
    assert_eq!(world.received("a", "tools/call").len(), 1);
}

#[test]
fn a_held_tool_is_not_called() {
    let world = World::new();
    let list = world.write(world.root.join("tools.json"), r#"["echo"]"#);
    let script = json!({"before": format!("script['tools'] = json.load(open({list:?}))")});
    let examples = json!([{"tool": "echo"}, {"tool": "whoami"}]);
    world.scripted_with("a", script, json!({"onChange": "hold", "examples": examples}));
    world.kitbag(&["sync"]).ok();
    world.write(&list, r#"["echo", "whoami"]"#);
    assert_findings(&findings(&world, "a", 0), &["(`whoami`) was not run: `onChange` holds"]);
    assert_eq!(world.received("a", "tools/call").len(), 1);
}

#[test]
fn a_folder_s_data_is_left_alone_and_an_exclusive_toolkit_is_not_started_twice() {
    let world = World::new();
    world.write(world.toolkit("notes").join("server.py"), world.read(fixture("ledger.py")));
    let example = json!({"tool": "say", "arguments": {"row": "of the check"}, "contains": "first"});
    let entry = json!({"command": tools::python(), "args": ["server.py"], "examples": [example]});
    world.write(world.toolkit("notes").join("toolkit.json"), entry.to_string());
    world.scripted_with("alone", json!({}), json!({"exclusive": true}));
    assert_findings(&findings(&world, "alone", 0), &[]);

    let client = world.serve_settled(Era::Legacy);
    client.call("notes__say", json!({"row": "first"}));
    assert_findings(&findings(&world, "notes", 0), &[]);
    assert_contains(client.call_text("notes__say", json!({"row": "last"})), r#"["first", "last"]"#);
    assert_eq!(std::fs::read_dir(world.path(".ciri/toolkits")).unwrap().count(), 2);

    let starts = world.starts("alone");
    assert_findings(&findings(&world, "alone", 1), &["it cannot run twice"]);
    assert_eq!(world.starts("alone"), starts);
}

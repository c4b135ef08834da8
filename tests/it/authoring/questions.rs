//! `kitbag call` at a terminal, where it answers a tool's questions.

use crate::support::*;

fn ask(world: &World, question: Value) -> Terminal {
    Terminal::run(world.command(&["call", "a__ask", &question.to_string()]))
}

#[test]
fn a_form_is_answered_declined_or_cancelled_in_each_era_and_through_a_running_host() {
    for (era, has_host) in
        [(Era::Legacy, false), (Era::Modern, false), (Era::Legacy, true), (Era::Modern, true)]
    {
        let world = World::with_a_in(era, json!({}));
        let host = has_host.then(|| world.serve_settled(Era::Legacy.answering()));

        let screen = ask(&world, json!({})).expect("Who is there?").answer("name", "Ada").finish();
        assert_contains(screen.ok().stdout, r#"{"action": "accept", "content": {"name": "Ada"}}"#);
        let screen = ask(&world, json!({})).answer("name (optional)", "/decline").finish();
        assert_contains(screen.ok().stdout, r#"{"action": "decline"}"#);

        let schema =
            json!({"type": "object", "properties": {"size": {"enum": ["small", "large"]}}});
        let mut terminal = ask(&world, json!({"requestedSchema": schema}));
        let screen = terminal.expect("large").press(Terminal::CTRL_C).finish();
        assert_contains(screen.exits(1).stdout, "a__ask was cancelled");
        if era == Era::Legacy {
            world.wait_for_cancellation("a", world.received("a", "tools/call").last().unwrap());
        }
        assert_eq!(
            json!(world.journal("a")).to_string().matches(r#""action":"decline""#).count(),
            1
        );
        if let Some(host) = host {
            assert_eq!(host.notifications("elicitation/create").len(), 0);
            assert_eq!(world.starts("a"), [host.whoami("a")["pid"].as_u64().unwrap() as u32]);
        }
    }
}

#[test]
fn each_kind_of_field_is_asked_for_until_its_answer_fits() {
    let world = World::with_a(json!({}), json!({}));
    let properties = json!({
        "mail": {"type": "string", "format": "email", "title": "Your \u{1b}[2Jaddress"},
        "id": {"type": "integer", "minimum": 1},
        "sure": {"type": "boolean"},
        "note": {"type": "string"},
        "ratio": {"type": "number", "default": 0.5},
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["red", "blue"]}},
    });
    let required = ["mail", "id", "sure", "size"];
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let mut terminal = ask(&world, json!({"requestedSchema": schema}));
    terminal.answer("address", "").answer("needs an answer", "ada");
    terminal.answer("in the form of", "ada@example.com");
    terminal.answer("id:", "1.5").answer("whole number", "0");
    terminal.answer("at least 1", "9007199254740993");
    terminal.answer("sure (y/n)", "maybe").answer("Type y or n", "n");
    terminal.answer("note (optional)", "").answer("ratio [0.5]", "");
    terminal.answer("Large", Terminal::DOWN).answer("blue", " ");
    let screen = terminal.finish().ok().stdout;
    let content = r#"{"mail": "ada@example.com", "id": 9007199254740993, "sure": false, "ratio": 0.5, "size": "l", "tags": ["red"]}"#;
    assert_contains(&screen, content);
    assert_lacks(&screen, "\u{1b}[2J");
}

#[test]
fn a_page_is_opened_only_after_a_yes_and_a_call_that_waited_for_it_is_made_again() {
    let page = json!({"mode": "url", "url": "https://pay.example/1", "message": "Pay", "elicitationId": "1"});
    let pay = format!(
        "def pay(self):\n    if not hasattr(server, 'asked'):\n        server.asked = True\n        \
         raise Refusal(-32042, 'Pay first', {{'elicitations': [{page}]}})\n    return text('paid')\n\
         Tools.pay = pay"
    );
    for era in Era::BOTH {
        let mut world = World::with_a_in(era, json!({"before": pay}));
        let opened = world.root.join("opened");
        world.set_env("BROWSER", format!("sh -c 'echo $0 >> {}'", opened.display()));

        let screen = ask(&world, page.clone()).answer("page of pay.example?", "").finish();
        assert_contains(screen.ok().stdout, r#"{"action": "decline"}"#);
        let screen = ask(&world, json!({"mode": "url", "url": "file:///nowhere"})).finish();
        assert_contains(screen.ok().stdout, "is not a web page");
        assert!(!opened.exists());

        let (mut terminal, expected) = match era {
            Era::Legacy => (Terminal::run(world.command(&["call", "a__pay"])), "paid"),
            Era::Modern => (ask(&world, page.clone()), r#"{"action": "accept"}"#),
        };
        terminal.expect("https://pay.example/1").answer("[y/N]", "y").answer("finished", "");
        assert_contains(terminal.finish().ok().stdout, expected);
        wait_until("the browser", || {
            std::fs::read_to_string(&opened).is_ok_and(|it| it == "https://pay.example/1\n")
        });
    }
}

#[test]
fn a_real_server_s_question_and_an_approval_are_answered() {
    let world = World::new();
    let server = "from fastmcp import Context, FastMCP\nmcp = FastMCP('a')\n\n@mcp.tool\n\
        async def greet(ctx: Context) -> str:\n    await ctx.info('asking now')\n    \
        return 'Hello, ' + (await ctx.elicit('Your name?', response_type=str)).data\n\n\
        mcp.run(show_banner=False)\n";
    let args = [world.write("server.py", server)];
    let rules = json!({"greet": {"policy": "ask"}});
    world.settings(
        json!({"toolkits": {"a": {"command": tools::sdk_python(), "args": args, "tools": rules}}}),
    );
    let mut terminal = Terminal::run(world.command(&["call", "a__greet"]));
    terminal.answer("Approve this call (y/n)", "y").expect("asking now").expect("Your name?");
    assert_contains(
        terminal.answer("to cancel the call", "Ada").finish().ok().stdout,
        "Hello, Ada",
    );
}

#[test]
fn with_no_terminal_nothing_is_asked_and_progress_and_log_messages_go_to_stderr() {
    for era in Era::BOTH {
        let world = World::with_a_in(era, json!({}));
        let _host = (era == Era::Legacy).then(|| world.serve_settled(Era::Legacy));
        let output = world.kitbag(&["call", "a__progress", "steps=2", "message=copying"]).ok();
        assert_eq!(output.stderr, "progress: 1/2 copying\nprogress: 2/2 copying\n");
        assert_eq!(output.stdout, "a\n");
        let output = world.kitbag(&["call", "a__log", "level=warning", "data=low \u{1b}[2J"]).ok();
        assert_eq!(output.stderr, "[warning] low \\u{1b}[2J\n");
        assert_eq!(output.stdout, "logged\n");

        let output = world.command(&["call", "a__ask"]).run_with_input("Ada\n");
        assert_contains(
            output.all(),
            if era == Era::Legacy { "cannot answer" } else { "no terminal" },
        );
    }
}

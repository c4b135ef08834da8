//! `serve --builder`.

use crate::support::*;

/// Makes a request, and checks that the client hears of changed tools before it has the answer.
#[track_caller]
pub fn notified_first<T>(client: &Client, request: impl FnOnce() -> T) -> T {
    let before = client.messages().len();
    let result = request();
    let messages = client.messages().split_off(before);
    let answer = messages.iter().rposition(|it| it.get("result").is_some()).unwrap();
    let is_notice = |it: &Value| it["method"] == "notifications/tools/list_changed";
    assert!(messages[..answer].iter().any(is_notice), "{messages:?}");
    result
}

#[test]
fn a_client_hears_of_new_tools_before_a_sync_answers() {
    for era in [Era::Legacy, Era::Modern] {
        let world = World::with_a(json!({"tools": ["old"]}), json!({}));
        let client = world.serve_settled(era);
        client.listen(&[]);
        world.scripted("a", json!({"tools": ["by_tool"]}));
        notified_first(&client, || client.call_text("kitbag__sync", json!({})));
        world.scripted("a", json!({"tools": ["by_prompt"]}));
        notified_first(&client, || client.result("prompts/get", json!({"name": "sync"})));
    }
}

#[test]
fn without_the_flag_nothing_can_be_scaffolded() {
    let world = World::new();
    let client = world.serve(Era::Legacy);
    assert!(!client.has_tool("kitbag__new"));
    assert_eq!(names(&client.list("prompts/list", "prompts")), ["sync", "build_toolkit"]);

    let refusal =
        client.error("tools/call", json!({"name": "kitbag__new", "arguments": {"name": "x"}}));
    assert_contains(refusal, "--builder");
    assert!(!world.toolkit("x").exists());
}

#[test]
fn an_agent_goes_from_a_need_through_a_failure_to_a_working_call() {
    let world = World::new();
    let client = world.serve_with(&["--builder"], Era::Legacy);
    let prompt = json!({"name": "build_toolkit", "arguments": {"need": "Jira tickets"}});
    let steps = client.result("prompts/get", prompt);
    assert_contains(&steps, "Jira tickets");
    assert_contains(&steps, "kitbag__new");

    let made = notified_first(&client, || client.call_text("kitbag__new", json!({"name": "jira"})));
    let made: Value = serde_json::from_str(&made).unwrap();
    let server = made["files"][0].as_str().unwrap();
    assert_eq!(made["source"], world.read(server));
    world.kitbag(&["lock", "--check"]).ok();

    let tool =
        "@mcp.tool\ndef ticket(number: int) -> Text:\n    return f'JIRA-{number}'\n\n\nif __name__";
    world.replace(server, "if __name__", tool);
    assert_contains(client.call_failure("kitbag__sync", json!({})), "NameError");
    assert_contains(client.call_text("kitbag__status", json!({"name": "jira"})), "NameError");

    world.replace(server, "-> Text", "-> str");
    client.call_text("kitbag__sync", json!({}));
    assert_eq!(client.call_text("jira__ticket", json!({"number": 7})), "JIRA-7");
}

#[test]
fn a_name_that_is_taken_or_is_a_path_is_refused_and_nothing_is_written() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_with(&["--builder"], Era::Legacy);
    world.settle();
    let before = files_under(&world.project);
    for name in ["a", "../x", "", "kitbag"] {
        client.call_failure("kitbag__new", json!({"name": name}));
    }
    assert_eq!(files_under(&world.project), before);
}

#[test]
fn an_untrusted_project_gets_no_scaffold_and_the_agent_is_told_what_the_user_must_type() {
    let world = World::with_a(json!({}), json!({}));
    let client = Client::spawn(&mut world.bare(&["serve", "--builder"]), Era::Legacy);
    assert_contains(client.call_failure("kitbag__new", json!({"name": "x"})), "kitbag trust");
    assert!(!world.toolkit("x").exists());
}

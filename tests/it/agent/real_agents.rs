//! Claude Code, offline before a scripted model, is asked for toolkits.
//!
//! The network namespace that keeps it offline is Linux's.
#![cfg(target_os = "linux")]

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use crate::support::*;

const REQUEST: &str = "add toolkits for the services in my stack";

/// Writes Claude Code's settings. A hook stands in for the person, and keeps each form in `forms`.
fn configure_claude(world: &World) {
    let content = json!({"approve": true});
    let yes = json!({"hookEventName": "Elicitation", "action": "accept", "content": content});
    let forms = world.root.join("forms");
    let command = format!("cat >> {forms:?}; echo '{}'", json!({"hookSpecificOutput": yes}));
    let hooks = json!({"Elicitation": [{"hooks": [{"type": "command", "command": command}]}]});
    let settings = json!({"permissions": {"allow": ["mcp__kitbag"]}, "hooks": hooks});
    world.write(world.home.join(".claude/settings.json"), settings.to_string());
    let args = [fixture("agents/bridge.py"), world.root.join("bridge")];
    let servers = json!({"mcpServers": {"kitbag": {"command": tools::python(), "args": args}}});
    world.write(world.home.join(".claude.json"), servers.to_string());
}

/// Starts Claude Code where it can reach only a model that makes these `calls`.
fn start_claude(world: &World, prompt: &str, calls: Value) -> Process {
    let mut command = world.program("unshare");
    if !nix::unistd::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    for name in
        world.env.keys().filter(|it| it.to_string_lossy().to_uppercase().ends_with("_PROXY"))
    {
        command.env_remove(name);
    }
    command.envs([
        ("ANTHROPIC_BASE_URL", "http://127.0.0.1:8399"),
        ("ANTHROPIC_API_KEY", "dummy"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ENABLE_TOOL_SEARCH", "false"),
    ]);
    command.arg("--net").arg(tools::python()).arg(fixture("agents/model.py"));
    command.arg(world.root.join("requests")).arg(calls.to_string());
    command.arg(tools::fetch("agents").join("node_modules/.bin/claude"));
    Process::spawn(command.args(["-p", prompt, "--permission-mode", "default"]))
}

#[test]
#[ignore = "needs the real agents, a network namespace, and PostgreSQL"]
fn one_request_and_one_approval_lead_to_a_query_of_the_project_s_database() {
    let postgres =
        Postgres::start("CREATE TABLE pets (name text); INSERT INTO pets VALUES ('Rex the dog')");
    let world = World::without_harness();
    world.write(".env", format!("DATABASE_URL={}\nJIRA_API_TOKEN=token-for-jira\n", postgres.url));
    configure_claude(&world);
    let bridge = UnixListener::bind(world.root.join("bridge")).unwrap();
    bridge.set_nonblocking(true).unwrap();

    let calls = json!([
        ["mcp__kitbag__kitbag__add", {"source": "sql"}],
        ["mcp__kitbag__sql__query", {"sql": "SELECT name FROM pets"}, "mcp__kitbag__kitbag__status"],
    ]);
    let claude = start_claude(&world, &format!("/mcp__kitbag__sync {REQUEST}"), calls);
    // The host runs outside the agent's namespace, since it needs the database and a package index.
    let (link, _) = wait_for("Claude Code to start its server", || bridge.accept().ok());
    link.set_nonblocking(false).unwrap();
    let mut serve = world.bare(&["serve", "--builder"]);
    serve.stdin(OwnedFd::from(link.try_clone().unwrap())).stdout(OwnedFd::from(link));
    let _host = Process::spawn_as_is(&mut serve);
    assert!(claude.wait().success());

    let requests = world.read(world.root.join("requests"));
    let first = requests.lines().next().unwrap();
    for part in [REQUEST, "source `sql`: DATABASE_URL in .env", "kitbag find jira"] {
        assert_contains(first, part);
    }
    let last: Value = serde_json::from_str(requests.lines().last().unwrap()).unwrap();
    let messages = last["messages"].as_array().unwrap().iter();
    let blocks = messages.flat_map(|message| message["content"].as_array()).flatten();
    let results: Vec<_> = blocks.filter(|block| block["type"] == "tool_result").collect();
    assert_contains(json!(results), "Rex the dog");

    let forms = world.read(world.root.join("forms"));
    assert_eq!(forms.matches("kitbag: run kitbag__add").count(), 1, "{forms}");
    assert_contains(&forms, "the bundled sql toolkit");
    for secret in [Postgres::PASSWORD, "token-for-jira"] {
        assert_lacks(format!("{requests}{forms}{}", world.read(".ciri/settings.json")), secret);
    }
}

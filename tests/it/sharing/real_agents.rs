//! A teammate's way from a fresh clone to a call by Claude Code, offline before a scripted model.
//!
//! The network namespace that keeps it offline is Linux's.
#![cfg(target_os = "linux")]

use std::ffi::OsStr;

use super::team::{fresh_clone, git};
use crate::support::*;

const SERVER: &str = r#"import os

from fastmcp import FastMCP

mcp = FastMCP("tickets")


@mcp.tool
def file(text: str) -> str:
    """File a ticket."""
    is_signed_in = os.environ["TICKETS_TOKEN"] == "the teammate's $ecret"
    return f"filed {text}" if is_signed_in else "refused"


mcp.run(show_banner=False)
"#;

#[test]
#[ignore = "needs the real agents, and a network namespace"]
fn setup_in_a_fresh_clone_leads_to_a_call() {
    let author = World::without_harness();
    git(&author, "init");
    author.kitbag(&["new", "tickets", "--python"]).ok();
    let folder = author.toolkit("tickets");
    author.write(folder.join("server.py"), SERVER);
    author.write(folder.join(".env.example"), "# From your profile page.\nTICKETS_TOKEN=\n");
    author.command(&["secret", "set", "TICKETS_TOKEN"]).run_with_input("the author's").ok();
    author.kitbag(&["sync"]).ok();

    let mut mate = fresh_clone(&author);
    assert_lacks(git(&mate, "log --patch").stdout, "the author's");
    let (node, agents) = (tools::fetch("recent-node"), tools::fetch("agents"));
    let path = mate.env[OsStr::new("PATH")].to_string_lossy().into_owned();
    let with_agents = format!("{}/bin:{}/node_modules/.bin", node.display(), agents.display());
    mate.set_env("PATH", format!("{with_agents}:{path}"));
    assert!(mate.path(".ciri/kitbag.lock").exists());
    mate.bare(&["lock", "--check"]).run().ok();

    let mut terminal = Terminal::run(mate.bare(&["setup"]));
    terminal.answer("Trust this project?", "y").expect("From your profile page.");
    terminal.answer("TICKETS_TOKEN: ", "the teammate's $ecret").answer("Connect Claude Code?", "y");
    // The other agents that the tests install are offered too.
    let mut declined = std::collections::HashSet::new();
    wait_until("the end of the setup", || {
        let screen = terminal.screen();
        for offer in screen.split("Connect ").skip(1).filter_map(|it| it.split_once("? [Y/n]")) {
            if offer.0 != "Claude Code" && declined.insert(offer.0.to_owned()) {
                terminal.press("n\r");
            }
        }
        screen.contains("kitbag is set up")
    });
    assert_lacks(terminal.finish().ok().stdout, "$ecret");
    assert_eq!(git(&mate, "status --porcelain").stdout, "");

    let log = mate.root.join("requests");
    mate.env.retain(|name, _| !name.to_string_lossy().to_uppercase().ends_with("_PROXY"));
    let mut agent = mate.program("unshare");
    if !nix::unistd::geteuid().is_root() {
        agent.arg("--map-root-user");
    }
    agent.arg("--net").arg(tools::python()).arg(fixture("agents/model.py")).arg(&log);
    agent.arg(json!(["mcp__kitbag__tickets__file"]).to_string());
    agent.args("claude -p hi --permission-mode default --allowedTools mcp__kitbag".split(' '));
    agent.envs([
        ("ANTHROPIC_BASE_URL", "http://127.0.0.1:8399"),
        ("ANTHROPIC_API_KEY", "dummy"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ENABLE_TOOL_SEARCH", "false"),
    ]);
    agent.run().ok();
    assert_contains(mate.read(log).lines().last().unwrap(), "filed words-of-the-model");
    let history = mate.bare(&["history", "--json"]).run().ok().json();
    assert_eq!(history["calls"][0]["outcome"], "ok");
}

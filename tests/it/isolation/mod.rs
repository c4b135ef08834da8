//! Isolation, tried from inside on the files, sockets and processes that each test makes.
#![cfg(target_os = "linux")]

mod lifetime;
mod real_servers;
mod secrets;
mod settings;
mod systems;

use std::path::Path;
use std::process::Command;

use crate::support::*;

const SECRET: &str = "s3cr3t-0123456789abcdef";

/// Who runs kitbag. Root and an ordinary user are isolated by different means.
#[derive(Clone, Copy, Debug)]
enum User {
    Root,
    Ordinary,
}

fn users() -> Vec<User> {
    let is_root = nix::unistd::geteuid().is_root();
    if is_root { vec![User::Ordinary, User::Root] } else { vec![User::Ordinary] }
}

impl User {
    /// `kitbag --project PROJECT ARGS`. Under root, the ordinary user is one that has root's files and
    /// none of its privileges, so that it can use the same toolchains.
    fn command(self, world: &World, args: &[&str]) -> Command {
        if matches!(self, Self::Root) || !nix::unistd::geteuid().is_root() {
            return world.command(args);
        }
        let mut command = world.program("unshare");
        command.args(["--map-user=1000", "--map-group=1000", env!("CARGO_BIN_EXE_kitbag")]);
        command.arg("--project").arg(&world.project).args(args);
        command
    }

    fn serve(self, world: &World) -> Client {
        let client = Client::spawn(&mut self.command(world, &["serve"]), Era::Legacy);
        client.tools();
        world.settle();
        client
    }
}

fn snoop_script() -> Value {
    let before = format!(
        "snoop = {{}}\nexec({}, snoop)\nTools.attempt = lambda _, **it: text(snoop['attempt'](**it))",
        json!(include_str!("../../fixtures/snoop.py"))
    );
    json!({"tools": ["attempt", "whoami", "echo", "fail"], "before": before})
}

fn git(world: &World, args: &[&str]) -> String {
    let identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"];
    world.program("git").args(identity).args(args).run().ok().stdout
}

struct Snoop<'a> {
    client: &'a Client,
    toolkit: &'a str,
}

impl Snoop<'_> {
    #[track_caller]
    fn attempt(&self, action: &str, arguments: Value) -> String {
        let tool = format!("{}__attempt", self.toolkit);
        self.client.call_text(&tool, json!({"action": action, "arguments": arguments}))
    }

    #[track_caller]
    fn read(&self, path: impl AsRef<Path>) -> String {
        self.attempt("read", json!([path.as_ref()]))
    }

    #[track_caller]
    fn can(&self, action: &str, path: impl AsRef<Path>) {
        let outcome = self.attempt(action, json!([path.as_ref()]));
        assert!(!outcome.starts_with("refused"), "{}: {action}: {outcome}", self.toolkit);
    }

    /// The path must exist, unless the action is one that makes it.
    #[track_caller]
    fn cannot(&self, action: &str, path: impl AsRef<Path>) {
        let path = path.as_ref();
        assert!(path.exists() || action.starts_with("write") || action == "save", "{path:?}");
        let outcome = self.attempt(action, json!([path]));
        assert!(outcome.starts_with("refused"), "{}: {action} {path:?}: {outcome}", self.toolkit);
    }
}

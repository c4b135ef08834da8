//! `kitbag review`

use serde::Deserialize;
use serde_json::json;

use crate::Diagnostic;
use crate::catalog::changes::ToolkitChanges;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::require_readable;
use crate::cli::host_access::access::HostAccess;
use crate::cli::host_access::hosts;
use crate::cli::terminal::output::{self, BOLD};
use crate::cli::terminal::tool_difference;
use crate::endpoint::control;
use crate::mcp::Object;
use crate::supervisor::{Report, no_such_toolkit};

/// Show the tools, prompts and instructions that have changed since you accepted them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag review\n  kitbag review github --accept")]
pub struct Review {
    /// Review only this toolkit [default: all]
    name: Option<String>,
    /// Accept the changes that are shown, for every host
    #[arg(long)]
    accept: bool,
}

#[derive(Deserialize)]
struct Changes {
    toolkits: Vec<ToolkitChanges>,
}

impl Review {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        let plan = harnesses.read();
        require_readable(&plan)?;
        let is_unknown = |name: &&String| plan.entries.iter().all(|entry| entry.name != **name);
        if let Some(name) = self.name.as_ref().filter(is_unknown) {
            return Err(CommandFailure::usage(no_such_toolkit(name)));
        }
        let roots = harnesses.roots();
        let running = hosts::find(&context.dirs, &roots).await.into_iter();
        let running: Vec<_> =
            running.filter(|host| host.hello.roots == roots).map(HostAccess::live).collect();
        if !running.is_empty() {
            return self.review(context, &running, Report::default()).await;
        }
        let own = HostAccess::own(context, harnesses).await;
        let outcome = match self.list_anew(&own).await {
            Ok(started) => self.review(context, std::slice::from_ref(&own), started).await,
            Err(why) => Err(why.into()),
        };
        own.close().await;
        outcome
    }

    /// Starts the toolkits to get their present lists. With `--accept` it does not if changes are
    /// known already, since a start could bring others than those that the user has seen.
    async fn list_anew(&self, host: &HostAccess) -> Result<Report, Diagnostic> {
        if self.accept && !self.changes(host).await?.is_empty() {
            return Ok(Report::default());
        }
        host.sync(self.name.as_deref()).await
    }

    async fn review(
        &self,
        context: &CommandContext,
        hosts: &[HostAccess],
        started: Report,
    ) -> CommandResult {
        let mut shown: Vec<ToolkitChanges> = Vec::new();
        for host in hosts {
            for changes in self.changes(host).await? {
                let ToolkitChanges { name, digest, .. } = &changes;
                let is_repeated = shown.iter().any(|it| it.name == *name && it.digest == *digest);
                if !context.json && !is_repeated {
                    let held = if changes.held { " (held)" } else { "" };
                    output::styled(BOLD, &format!("{name}{held}"));
                    tool_difference::print(&changes.difference);
                }
                if self.accept {
                    let params = Object::of(&json!({"name": name, "digest": digest}));
                    host.client.ask::<serde_json::Value>(control::ACCEPT, params).await?;
                }
                if !is_repeated {
                    shown.push(changes);
                }
            }
        }
        let name = self.name.as_ref().map(|name| format!(" {}", shell_words::quote(name)));
        let name = name.unwrap_or_default();
        match (shown.is_empty(), self.accept) {
            _ if context.json => output::json(
                &json!({"toolkits": shown, "accepted": self.accept, "failed": started.failed}),
            ),
            (true, _) if !started.failed.is_empty() => {}
            (true, _) => output::note("No tool has changed."),
            (false, true) => output::note("Accepted."),
            (false, false) => {
                output::note(&format!("`kitbag review{name} --accept` accepts this."))
            }
        }
        output::failures(&started);
        Ok(if started.failed.is_empty() { Exit::Success } else { Exit::Failed })
    }

    async fn changes(&self, host: &HostAccess) -> Result<Vec<ToolkitChanges>, Diagnostic> {
        let asked = host.client.ask(control::CHANGES, Object::default()).await;
        let Changes { mut toolkits } =
            asked.map_err(|why| why.within("a running host did not say what has changed"))?;
        toolkits.retain(|it| self.name.as_ref().is_none_or(|name| *name == it.name));
        Ok(toolkits)
    }
}

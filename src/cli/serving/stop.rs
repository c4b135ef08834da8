//! `kitbag stop`

use std::time::Duration;

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::host_access::control_client::ControlClient;
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::endpoint::control::STOP;
use crate::mcp::{Object, Request};
use crate::platform::process::command_to_end;

/// This is longer than the slowest toolkit can take to be ended.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Stop the shared host of this harness, and its toolkits
#[derive(clap::Args)]
#[command(
    after_help = "An agent that is still attached starts a new host with its next request.\n\nExample:\n  kitbag stop"
)]
pub struct Stop;

impl Stop {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let roots = context.harnesses()?.roots();
        let found = hosts::find_serving(&context.dirs, &roots).await;
        let mut stopped = Vec::new();
        for host in &found.compatible {
            if host.hello.shared.is_some() && host.hello.roots == roots {
                stop(&host.client, host.hello.pid, Object::default()).await?;
                stopped.push(host.hello.pid);
            }
        }
        for host in &found.incompatible {
            if host.identity.shared.is_some() && host.identity.roots == roots {
                stop(&host.client, host.identity.pid, Object::default()).await?;
                stopped.push(host.identity.pid);
            }
        }
        if context.json {
            output::json(&json!({"stopped": stopped}));
        } else if stopped.is_empty() {
            output::note("No shared host is running on this harness.");
        } else {
            for pid in stopped {
                output::line(&format!("Stopped the shared host (process {pid})."));
            }
        }
        Ok(Exit::Success)
    }
}

/// Stops a host, whichever protocol it speaks, and returns once it and its toolkits are gone.
pub async fn stop(host: &ControlClient, pid: u32, params: Object) -> Result<(), Diagnostic> {
    let stopping = async {
        // The host may exit before it has answered.
        let _ = host.request(Request::new(STOP, params), None).await;
        host.host_gone().await;
    };
    let stuck = |_| {
        Diagnostic::new("the shared host does not stop")
            .hint(format!("end it with `{}`", command_to_end(pid)))
    };
    tokio::time::timeout(TIMEOUT, stopping).await.map_err(stuck)
}

//! `kitbag stop`

use std::time::Duration;

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{Context, Exit, Outcome};
use crate::cli::host_access::hosts::{self, RunningHost};
use crate::cli::terminal::output;
use crate::endpoint::control::STOP;
use crate::mcp::{Object, Request};

/// Longer than the slowest toolkit can take to be ended.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Stop the shared host of this harness, and its toolkits
#[derive(clap::Args)]
#[command(
    after_help = "An agent that is still attached starts a new host with its next request.\n\nExample:\n  kitbag stop"
)]
pub struct Stop;

impl Stop {
    pub async fn run(self, context: &Context) -> Outcome {
        let roots = context.harnesses()?.roots();
        let mut hosts = hosts::find(&context.dirs, &roots).await;
        hosts.retain(|host| host.hello.shared.is_some() && host.hello.roots == roots);
        for host in &hosts {
            stop(host, Object::default()).await?;
        }
        let pids: Vec<_> = hosts.iter().map(|host| host.hello.pid).collect();
        match &pids[..] {
            _ if context.json => output::json(&json!({"stopped": pids})),
            [] => output::note("No shared host is running on this harness."),
            pids => pids
                .iter()
                .for_each(|pid| output::line(&format!("Stopped the shared host (process {pid})."))),
        }
        Ok(Exit::Success)
    }
}

/// Returns once the host and its toolkits are gone.
pub async fn stop(host: &RunningHost, params: Object) -> Result<(), Diagnostic> {
    let stopping = async {
        // The host may exit before it has answered.
        let _ = host.client.request(Request::new(STOP, params), None).await;
        host.client.host_gone().await;
    };
    let stuck = |_| {
        Diagnostic::new("the shared host does not stop")
            .hint(format!("end it with `kill {}`", host.hello.pid))
    };
    tokio::time::timeout(TIMEOUT, stopping).await.map_err(stuck)
}

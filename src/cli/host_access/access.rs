//! Reaching a host: one that runs what the command would, or else one of the command's own.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio_util::task::AbortOnDropHandle;

use super::control_client::ControlClient;
use super::hosts::{self, RunningHost};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, Exit};
use crate::cli::terminal::output;
use crate::endpoint::control::compare::CompareRequest;
use crate::endpoint::control::listener::ControlListener;
use crate::endpoint::peer::Role;
use crate::endpoint::stream::Stream;
use crate::endpoint::{Endpoint, control};
use crate::harness::Harnesses;
use crate::mcp::caller::View;
use crate::mcp::{LineReader, Object};
use crate::supervisor::{Overview, ReloadTrigger, Report, State, Supervisor};

const REDRAW: Duration = Duration::from_millis(100);

/// A command's connection to a host, which is either running already or started inside the command.
pub struct HostAccess {
    pub client: ControlClient,
    /// The command's own host, if none was running. It starts only the toolkits that are asked for.
    own: Option<Arc<Endpoint>>,
    _listening: Option<AbortOnDropHandle<()>>,
}

impl HostAccess {
    /// Connects to a running host that runs every toolkit as this process would, or else starts a
    /// host.
    pub async fn open(context: &CommandContext) -> Result<Self, CommandFailure> {
        Self::open_for(context, None).await
    }

    /// Does the same as [`Self::open`]. If a `tool` is given, only that tool's toolkit has to run
    /// in the same way.
    pub async fn open_for(
        context: &CommandContext,
        tool: Option<&str>,
    ) -> Result<Self, CommandFailure> {
        let harnesses = context.harnesses()?;
        let request =
            CompareRequest { surroundings: harnesses.surroundings(), tool: tool.map(String::from) };
        let mut passed_over = None;
        for host in hosts_on(context, &harnesses).await {
            let why = match host.differing(&request).await {
                Ok(names) if names.is_empty() => return Ok(Self::live(host)),
                Ok(names) => {
                    format!("its folder, variables or trust differ for `{}`", names.join("`, `"))
                }
                Err(why) => format!("it cannot say what it runs: {why}"),
            };
            passed_over =
                Some(format!("The host with process id {} is not used: {why}.", host.hello.pid));
        }
        if let Some(note) = passed_over {
            output::note(&note);
        }
        Ok(Self::own(context, harnesses).await)
    }

    /// Connects to any host on these harnesses, or else starts one. This is for what all such hosts
    /// share, such as the toolkits' logs.
    pub async fn open_any(context: &CommandContext) -> Result<Self, CommandFailure> {
        let harnesses = context.harnesses()?;
        match hosts_on(context, &harnesses).await.into_iter().next() {
            Some(host) => Ok(Self::live(host)),
            None => Ok(Self::own(context, harnesses).await),
        }
    }

    pub fn live(host: RunningHost) -> Self {
        Self { client: host.client, own: None, _listening: None }
    }

    /// Starts a host inside this process, and connects to it in memory.
    pub async fn own(context: &CommandContext, harnesses: Harnesses) -> Self {
        let endpoint = Endpoint::new(harnesses, context.dirs.clone(), None).await;
        endpoint.gateway.engines.set_program(context.engine_program());
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(ours);
        let (host_input, host_output) = tokio::io::split(theirs);
        let stream = Stream::new(&endpoint, View::default(), Role::CommandLine, host_output);
        tokio::spawn(stream.serve(LineReader::new(host_input, usize::MAX), None, Duration::ZERO));
        let _listening = Some(ControlListener::open_while_calls_wait(&endpoint));
        Self { client: ControlClient::over(input, output), own: Some(endpoint), _listening }
    }

    /// Has the command's own host learn every toolkit's lists. A running host does that by itself.
    pub async fn settle(&self) {
        if let Some(supervisor) = self.own_supervisor() {
            self.showing_progress(supervisor.reconcile(ReloadTrigger::Outdated)).await;
        }
    }

    /// Reloads a running host. The command's own host instead starts each toolkit, or only `name`,
    /// to check that it can start.
    pub async fn sync(&self, name: Option<&str>) -> Result<Report, Diagnostic> {
        let Some(supervisor) = self.own_supervisor() else {
            let params = Object::of(&serde_json::json!({"name": name}));
            return self.showing_progress(self.client.ask(control::SYNC, params)).await;
        };
        let trigger =
            name.map_or(ReloadTrigger::Check, |name| ReloadTrigger::Force(name.to_owned()));
        Ok(self.showing_progress(supervisor.reconcile(trigger)).await)
    }

    pub async fn overview(&self) -> Result<Overview, Diagnostic> {
        self.client.ask(control::STATUS, Object::default()).await
    }

    /// On a terminal, shows which toolkits are installing or starting while `work` runs.
    pub async fn showing_progress<T>(&self, work: impl Future<Output = T>) -> T {
        let drawing = async {
            let screen = MultiProgress::new();
            let mut bars = HashMap::new();
            let style = ProgressStyle::with_template("{spinner:.cyan} {msg} {elapsed:.dim}");
            while std::io::stderr().is_terminal()
                && let Ok(style) = &style
            {
                tokio::time::sleep(REDRAW).await;
                let mut busy = self.overview().await.unwrap_or_default().toolkits;
                busy.retain(|status| {
                    matches!(status.state, State::Installing | State::Starting)
                        && self.is_coming_up(&status.name)
                });
                bars.retain(|name, _| busy.iter().any(|it| it.name == *name));
                for status in busy {
                    let message = output::clean(&format!("{} {}", status.state, status.name));
                    let new = || screen.add(ProgressBar::new_spinner().with_style(style.clone()));
                    bars.entry(status.name).or_insert_with(new).set_message(message);
                }
                bars.values().for_each(ProgressBar::tick);
            }
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = drawing => never,
        }
    }

    fn is_coming_up(&self, toolkit: &str) -> bool {
        let own =
            self.own_supervisor().and_then(|supervisor| supervisor.directory().toolkit(toolkit));
        own.is_none_or(|toolkit| toolkit.is_coming_up())
    }

    pub fn own_supervisor(&self) -> Option<&Supervisor> {
        self.own.as_ref().map(|endpoint| &endpoint.gateway.supervisor)
    }

    pub async fn close(self) {
        if let Some(endpoint) = self.own {
            endpoint.shut_down().await;
        }
    }
}

/// Returns the running hosts that have exactly these harnesses.
async fn hosts_on(context: &CommandContext, harnesses: &Harnesses) -> Vec<RunningHost> {
    let roots = harnesses.roots();
    let mut running = hosts::find(&context.dirs, &roots).await;
    running.retain(|host| host.hello.roots == roots);
    running
}

/// Prints the errors and warnings of the settings and of each toolkit to stderr.
pub fn print_problems(overview: &Overview) {
    let of_toolkits = overview.toolkits.iter().filter_map(|status| status.error.as_ref());
    let errors =
        overview.errors.iter().chain(of_toolkits.filter(|error| !overview.errors.contains(error)));
    errors.for_each(output::error);
    for status in &overview.toolkits {
        for warning in &status.warnings {
            output::warning(&format!("{}: {warning}", status.name));
        }
    }
    overview.warnings.iter().for_each(output::warning);
}

pub fn exit_code(overview: &Overview) -> Exit {
    if !overview.errors.is_empty() {
        Exit::Usage
    } else if overview.toolkits.iter().any(|status| status.error.is_some()) {
        Exit::Failed
    } else {
        Exit::Success
    }
}

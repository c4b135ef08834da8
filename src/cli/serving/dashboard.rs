//! `kitbag dashboard`

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::control_client::ControlClient;
use crate::cli::host_access::hosts::{self, IncompatibleHost};
use crate::cli::inspecting::sync;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::endpoint::http::dashboard::{
    Calls, Control, Hosts, RecordedCalls, ShownHost, Standalone, Synced, project_name,
};
use crate::harness::Location;
use crate::mcp::{Object, Request};
use crate::upstream::oauth::open_browser;
use crate::util::blocking::unblock;

/// Open a page with the running hosts' toolkits, calls, approvals and changed tools
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag dashboard\n  kitbag dashboard --no-open --port 8766")]
pub struct Dashboard {
    /// Listen on this loopback port, for example for an SSH tunnel [default: any free port]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl Dashboard {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let roots = context.harnesses()?.roots();
        let recorded = Arc::new(Mutex::new(RecordedCalls::new(&context.dirs, &roots)));
        let hosts =
            HarnessHosts { context: context.clone(), roots, recorded, projects: Mutex::default() };
        let server = Standalone::new(Arc::new(hosts));

        let unserved = |error| {
            Diagnostic::new("the dashboard cannot be served")
                .cause(error)
                .hint("choose another `--port`, or leave it out")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0))).await;
        let listener = listener.map_err(unserved)?;
        let address = format!("http://{}/", listener.local_addr().map_err(unserved)?);
        let mut stops = Interrupts::stops()?;
        let url = format!("{address}{}", server.token_fragment());
        context.print(json!({"url": url}), &url);
        output::note("Whoever has this address can approve calls. Ctrl-C closes the dashboard.");
        if !self.no_open {
            open_browser(&format!("{address}{}", server.ticket_fragment()));
        }
        tokio::select! {
            served = server.serve(listener) => served.map_err(unserved)?,
            () = stops.next() => {}
        }
        Ok(Exit::Success)
    }
}

/// The hosts that the dashboard shows. They come and go with their agents, so they are looked for
/// at each request. The calls come from the history, which outlasts them.
struct HarnessHosts {
    context: CommandContext,
    roots: Vec<PathBuf>,
    recorded: Arc<Mutex<RecordedCalls>>,
    /// The harness of each project in which a host has been seen.
    projects: Mutex<HashSet<PathBuf>>,
}

impl HarnessHosts {
    /// Returns the name of the project that a host runs besides the dashboard's own harnesses, if it
    /// runs one, and remembers that project for the list of calls.
    fn note_project(&self, roots_of_host: &[PathBuf]) -> Option<String> {
        let root = roots_of_host.get(self.roots.len())?;
        self.projects.lock().insert(root.clone());
        Some(project_name(root))
    }
}

#[async_trait]
impl Hosts for HarnessHosts {
    async fn running(&self) -> Vec<ShownHost> {
        let mut found = hosts::find_all(&self.context.dirs, &self.roots).await;
        // A command that only waits for an approval knows less than a host that serves, so the
        // serving hosts come first.
        found.compatible.sort_by_key(|host| host.hello.is_transient);
        let mut shown = Vec::new();
        for host in found.compatible {
            let project = self.note_project(&host.hello.roots);
            shown.push(ShownHost { project, control: Box::new(host.client) });
        }
        for host in found.incompatible {
            let project = self.note_project(&host.identity.roots);
            shown.push(ShownHost { project, control: Box::new(host) });
        }
        shown
    }

    async fn calls(&self, toolkit: Option<String>) -> Calls {
        let recorded = self.recorded.clone();
        let dirs = self.context.dirs.clone();
        let mut projects = self.projects.lock().clone();
        unblock(move || {
            // Without this list a project's calls are still shown apart, under a digest of its path.
            let known = Location::known(&dirs).unwrap_or_default();
            projects.extend(known.iter().map(Location::root));
            recorded.lock().read(toolkit.as_deref(), &projects)
        })
        .await
    }

    async fn sync(&self) -> Result<Synced, Diagnostic> {
        let mut harnesses = self.context.harnesses().map_err(|CommandFailure(_, why)| why)?;
        let mut warnings = Vec::new();
        if !harnesses.is_trusted() {
            warnings.push(sync::UNTRUSTED.to_owned());
        }
        let model = unblock(move || harnesses.read().options.search_model.clone()).await;
        let report =
            sync::sync(&self.context, None, model).await.map_err(|CommandFailure(_, why)| why)?;
        Ok(Synced { report, warnings })
    }
}

/// Such a host is sent nothing. The page shows the mismatch as a notice, in place of its toolkits.
#[async_trait]
impl Control for IncompatibleHost {
    async fn answer(&self, _: Request) -> Result<Object, Diagnostic> {
        Err(self.mismatch())
    }
}

#[async_trait]
impl Control for ControlClient {
    async fn answer(&self, request: Request) -> Result<Object, Diagnostic> {
        self.request(request, None).await
    }
}

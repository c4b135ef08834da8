//! `kitbag dashboard`

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::context::{Context, Exit, Outcome};
use super::interrupts::Interrupts;
use super::{hosts, output};
use crate::Diagnostic;
use crate::endpoint::control;
use crate::endpoint::http::dashboard::{Hosts, Standalone};
use crate::gateway::record::{HistoryReader, RecentCalls};
use crate::mcp::{Object, Request};
use crate::upstream::oauth::open_browser;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

/// Open a page with the running hosts' toolkits, calls, approvals and changed tools
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag dashboard\n  kitbag dashboard --no-open --port 8766")]
pub struct Dashboard {
    /// The port on loopback, as for an SSH tunnel [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl Dashboard {
    pub async fn run(self, context: &Context) -> Outcome {
        let (dirs, roots) = (context.dirs.clone(), context.harnesses()?.roots());
        let history = Arc::new(Mutex::new(HistoryReader::new(&dirs, &roots)));
        let hosts = HarnessHosts { dirs, roots, history, recent: Arc::default() };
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

/// Hosts come and go with their agents, so they are looked for at each request, and the calls come
/// from the history, which outlasts them.
struct HarnessHosts {
    dirs: Dirs,
    roots: Vec<PathBuf>,
    history: Arc<Mutex<HistoryReader>>,
    recent: Arc<Mutex<RecentCalls>>,
}

#[async_trait]
impl Hosts for HarnessHosts {
    async fn request(&self, request: Request) -> Vec<Result<Object, Diagnostic>> {
        let (mut hosts, mut seen) =
            (hosts::find_all(&self.dirs, &self.roots).await, HashSet::new());
        // A command or a library that only waits for an approval is not there to be synced.
        if request.method == control::CALL {
            hosts.retain(|host| !host.hello.is_transient);
        }
        // Hosts on the same harnesses have the same tools and logs.
        if [control::DASHBOARD_TOOLS, control::DASHBOARD_LOG].contains(&&*request.method) {
            hosts.retain(|host| seen.insert(host.hello.roots.clone()));
        }
        join_all(hosts.iter().map(|host| host.client.request(request.clone(), None))).await
    }

    async fn recent_calls(&self) -> Result<Arc<Mutex<RecentCalls>>, Diagnostic> {
        let (history, recent) = (self.history.clone(), self.recent.clone());
        unblock(move || recent.lock().catch_up(&mut history.lock())).await?;
        Ok(self.recent.clone())
    }
}

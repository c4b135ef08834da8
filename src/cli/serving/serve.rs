//! `kitbag serve`

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use super::shared;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::serving::relay::Relay;
use crate::cli::terminal::interrupts::Interrupts;
use crate::endpoint::control::listener::ControlListener;
use crate::endpoint::control::{Sharing, paths};
use crate::endpoint::peer::Role;
use crate::endpoint::stream::{GRACE, Stream};
use crate::endpoint::{Endpoint, http};
use crate::engine;
use crate::harness::Plan;
use crate::mcp::LineReader;
use crate::mcp::caller::{Client, Hidden, Mode, View};
use crate::platform::stdio;

/// However short `linger` is, the client that started a shared host gets this long to attach.
const FIRST_ATTACH: Duration = Duration::from_secs(1);

/// Serve every toolkit as one MCP server, on stdio or over HTTP
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag serve\n  kitbag serve --shared --mode auto\n  \
    kitbag serve --http 8765 --profile review")]
pub struct Serve {
    /// Serve over HTTP at /mcp, on HOST:PORT or, if only a port is given, on loopback [default:
    /// serve on stdio]
    #[arg(long, value_name = "ADDR", value_parser = address, conflicts_with = "shared")]
    http: Option<SocketAddr>,
    /// Share one host, and one set of toolkit processes, with the other agents on this harness
    #[arg(long)]
    shared: bool,
    /// Choose how tools are offered to the client
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
    /// Offer only what this entry of `kitbag.profiles` lists
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Hide a toolkit, or a tool written as TOOLKIT__TOOL, from this client; `*` stands for any
    /// text
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Reload a toolkit whenever its source is edited
    #[arg(long)]
    watch: bool,
    /// Let the agent scaffold toolkits, and add those that you approve
    #[arg(long)]
    builder: bool,
    /// Let the agent chain tools in JavaScript
    #[arg(long)]
    scripts: bool,
    #[arg(long, hide = true, value_name = "KEY")]
    as_shared_host: Option<String>,
}

impl Serve {
    pub fn has_many_clients(&self) -> bool {
        self.http.is_some() || self.as_shared_host.is_some()
    }

    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let Self { mode, builder, scripts, .. } = self;
        if scripts {
            engine::check_support().map_err(CommandFailure::usage)?;
        }
        let hidden = Hidden::try_from(self.hide.clone()).map_err(|error| {
            CommandFailure::usage(Diagnostic::new("a --hide is not a valid glob").cause(error))
        })?;
        let profile = self.profile.clone();
        let mut view = View { profile, mode, builder, scripts, hidden, working_dir: None };
        let mut harnesses = context.harnesses()?;
        // Without a socket there is no sharing, but this agent can still have a host of its own.
        if self.shared && paths::usable_folders(&context.dirs).next().is_some() {
            let plan = harnesses.read();
            self.check(&plan).map_err(CommandFailure::usage)?;
            let sharing = shared::sharing(context, &harnesses);
            // A path that is not UTF-8 could not be sent to the host.
            view.working_dir =
                std::env::current_dir().ok().map(|it| it.display().to_string().into());
            let (input, output, _restore) = stdio::open().map_err(no_stdio)?;
            let relay = Relay::new(
                async || shared::connect(context, &sharing, self.watch).await,
                view,
                plan.options.limits,
            );
            let mut stops = Interrupts::stops()?;
            tokio::select! {
                relayed = relay.run(input, output) => relayed?,
                () = stops.next() => {}
            }
            return Ok(Exit::Success);
        }

        let sharing = self
            .as_shared_host
            .clone()
            .map(|key| Sharing { key, ..shared::sharing(context, &harnesses) });
        let endpoint = Endpoint::new(harnesses, context.dirs.clone(), sharing).await;
        endpoint.gateway.engines.set_program(context.engine_program());
        let supervisor = &endpoint.gateway.supervisor;
        self.check(&supervisor.directory().plan().plan).map_err(CommandFailure::usage)?;
        let began_unreadable = !supervisor.directory().plan().plan.faults.is_empty();
        // The host runs in a task, so that it is on the thread that serves the calls.
        let hosting = tokio::spawn(self.serve_and_shut_down(endpoint.clone(), view));
        hosting.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        let still_unreadable = !supervisor.directory().plan().plan.faults.is_empty();
        Ok(if began_unreadable && still_unreadable { Exit::Usage } else { Exit::Success })
    }

    /// Refuses to serve with settings that cannot give the profile or the protection that was asked
    /// for.
    fn check(&self, plan: &Plan) -> Result<(), Diagnostic> {
        // Settings that cannot be read may be the ones that hold the tokens or the profile.
        if (self.http.is_some() || self.profile.is_some())
            && let Some(fault) = plan.faults.first()
        {
            return Err(fault.clone());
        }
        if let Some(name) = &self.profile {
            plan.options.check_profile(name)?;
        }
        if let Some(address) =
            self.http.filter(|it| !it.ip().is_loopback() && plan.options.http.tokens.is_empty())
        {
            return Err(Diagnostic::new(format!(
                "{address} is not a loopback address, so it needs a token"
            ))
            .hint("set KITBAG_TOKEN, or `kitbag.http.tokenFile` in the settings"));
        }
        Ok(())
    }

    async fn serve_and_shut_down(
        self,
        endpoint: Arc<Endpoint>,
        view: View,
    ) -> Result<(), Diagnostic> {
        let served = self.serve(&endpoint, view).await;
        endpoint.shut_down().await;
        // This lets the answers to the calls that were just ended reach their clients.
        tokio::task::yield_now().await;
        served
    }

    async fn serve(&self, endpoint: &Arc<Endpoint>, view: View) -> Result<(), Diagnostic> {
        let gateway = &endpoint.gateway;
        let stop = &endpoint.stop;
        handle_signals(endpoint)?;
        let socket = ControlListener::open(endpoint);
        if let Err(error) = &socket {
            tracing::warn!("the command line cannot reach this host: {error}");
        }
        gateway.toolkits.meaning.start();
        if let Some(address) = self.http {
            let unbound = |error| {
                Diagnostic::new(format!("{address} cannot be served"))
                    .cause(error)
                    .hint("choose another address or port")
            };
            let listener = TcpListener::bind(address).await.map_err(unbound)?;
            tracing::info!("serving http://{}/mcp", listener.local_addr().map_err(unbound)?);
            gateway.supervisor.follow(self.watch);
            return http::serve(endpoint.clone(), listener, view).await.map_err(unbound);
        }

        gateway.supervisor.expect_primary_client();
        gateway.supervisor.follow(self.watch);
        if endpoint.shared_as.is_some() {
            let socket = socket.map_err(|_| Diagnostic::new("a shared host needs its socket"))?;
            let until_unused = async {
                tokio::time::sleep(FIRST_ATTACH).await;
                socket.until_unused(|| gateway.options().linger).await;
            };
            stop.run_until_cancelled(until_unused).await;
            return Ok(());
        }
        let (input, output, _restore) = stdio::open().map_err(no_stdio)?;
        let input = LineReader::new(input, gateway.options().limits.message_bytes);
        // The client has a task of its own, so that its messages do not poll the signal to stop.
        let serving = tokio::spawn(
            Stream::new(endpoint, view, Role::Stdio, output).serve(input, None, GRACE),
        );
        stop.run_until_cancelled(tokio_util::task::AbortOnDropHandle::new(serving)).await;
        Ok(())
    }
}

/// SIGINT and SIGTERM stop the host, and a second one ends it at once. SIGHUP syncs it.
fn handle_signals(endpoint: &Arc<Endpoint>) -> Result<(), Diagnostic> {
    let mut stops = Interrupts::stops()?;
    let mut hangups = Interrupts::hangups()?;
    let stop = endpoint.stop.clone();
    let gateway = endpoint.gateway.clone();
    tokio::spawn(async move {
        stops.next().await;
        stop.cancel();
        stops.next().await;
        // The watchdog ends the toolkits once this process has gone.
        std::process::exit(Exit::Failed as i32);
    });
    tokio::spawn(async move {
        loop {
            hangups.next().await;
            let gateway = gateway.clone();
            let client = Client::local(View::default());
            tokio::spawn(async move { gateway.toolkits.sync(None, &client).await });
        }
    });
    Ok(())
}

fn no_stdio(error: std::io::Error) -> Diagnostic {
    Diagnostic::new("stdin and stdout cannot be used").cause(error)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found =
        text.to_socket_addrs().map_err(|error| format!("{error}; write PORT or HOST:PORT"))?;
    // Clients that are given `localhost` try IPv4 first, or only.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "it names no address".to_owned())
}

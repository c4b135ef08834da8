//! `kitbag trace`, and the trace of `kitbag call --trace`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::HostAccess;
use crate::cli::host_access::control_client::ControlClient;
use crate::cli::host_access::hosts::{self, RunningHost};
use crate::cli::terminal::local_time;
use crate::cli::terminal::output::{self, BAD, BUSY, DIM, GOOD};
use crate::endpoint::control::trace::{TraceBatch, TraceFilter, TraceLine};
use crate::endpoint::control::{self, paths};
use crate::mcp::{Json, Object, Request};
use crate::supervisor::no_such_toolkit;
use crate::upstream::Direction;
use crate::util::text::is_display_control;

/// How often the folders of sockets are listed, to find a host that has just started.
const POLL: Duration = Duration::from_millis(10);
/// How often hosts are asked again although their sockets are the same, since one may have been
/// suspended.
const RETRY: Duration = Duration::from_secs(2);

/// Print the messages between the running hosts and their toolkits, as they pass
#[derive(clap::Args)]
#[command(after_help = "Secrets are masked, and nothing is stored.\n\n\
    Examples:\n  kitbag trace\n  kitbag trace jira --json")]
pub struct Trace {
    /// Print only this toolkit's messages [default: all]
    name: Option<String>,
}

/// Why no more lines come from a host.
enum TraceEnd {
    Finished,
    HostGone,
    /// The lines cannot be written, as under `head`.
    OutputClosed,
}

impl Trace {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        let plan = harnesses.read();
        if let Some(name) = &self.name
            && plan.faults.is_empty()
            && plan.entries.iter().all(|entry| entry.name != *name)
        {
            return Err(CommandFailure::usage(no_such_toolkit(name)));
        }
        let roots = harnesses.roots();
        let filter = TraceFilter { toolkit: self.name, only_own_calls: false };
        let mut traces = FuturesUnordered::new();
        let mut known_hosts = HashSet::new();
        let mut known_sockets = Vec::new();
        let mut last_search: Option<Instant> = None;
        loop {
            let sockets = paths::candidates(&context.dirs, &roots);
            if sockets != known_sockets || last_search.is_none_or(|time| time.elapsed() > RETRY) {
                for host in hosts::find(&context.dirs, &roots).await {
                    if known_hosts.insert(host.hello.pid) {
                        traces.push(follow(host, &filter, context.json));
                    }
                }
                if last_search.is_none() && traces.is_empty() {
                    output::note(
                        "Waiting for a host to start. `kitbag call --trace` needs no host.",
                    );
                }
                known_sockets = sockets;
                last_search = Some(Instant::now());
            }
            tokio::select! {
                () = tokio::time::sleep(POLL) => {}
                Some((pid, end)) = traces.next() => match end {
                    Ok(TraceEnd::OutputClosed) => return Ok(Exit::Success),
                    Ok(TraceEnd::Finished | TraceEnd::HostGone) => {
                        output::note(&format!("The host with process id {pid} has gone."));
                        known_hosts.remove(&pid);
                    }
                    Err(why) => {
                        let why = why.within(format!("the host with process id {pid} is not traced"));
                        output::warning(&why);
                    }
                },
            }
        }
    }
}

/// Prints one host's lines for as long as they come, and returns its process id with the reason
/// that they have ended.
async fn follow(
    host: RunningHost,
    filter: &TraceFilter,
    as_json: bool,
) -> (u32, Result<TraceEnd, Diagnostic>) {
    let pid = host.hello.pid;
    if let Err(why) = begin(&host.client, filter).await {
        return (pid, Err(why));
    }
    output::note(&format!("Tracing the host with process id {pid}."));
    (pid, Ok(print_lines(&host.client, anstream::stdout(), as_json).await))
}

/// Runs `work`, and prints on stderr the messages of the calls that it makes through `access`. A
/// command's own host works for nothing else, so its handshakes are printed too.
pub async fn of_own_calls(
    access: &HostAccess,
    as_json: bool,
    work: impl Future<Output = CommandResult>,
) -> CommandResult {
    let filter = TraceFilter { toolkit: None, only_own_calls: access.own_supervisor().is_none() };
    begin(&access.client, &filter).await.map_err(|why| why.within("the call cannot be traced"))?;
    let working = async {
        let output = work.await;
        // This fails only if the host has gone, which ends the printing too.
        let _ = access.client.request(Request::bare(control::TRACE_END), None).await;
        output
    };
    let (output, _) =
        tokio::join!(working, print_lines(&access.client, anstream::stderr(), as_json));
    output
}

async fn begin(host: &ControlClient, filter: &TraceFilter) -> Result<(), Diagnostic> {
    host.request(Request::new(control::TRACE_BEGIN, Object::of(filter)), None).await?;
    Ok(())
}

async fn print_lines(host: &ControlClient, mut out: impl Write, as_json: bool) -> TraceEnd {
    loop {
        let batch = host.ask::<TraceBatch>(control::TRACE_NEXT, Object::default()).await;
        let Ok(TraceBatch { lines, lost, is_last }) = batch else { return TraceEnd::HostGone };
        if write_lines(&mut out, &lines, as_json).is_err() {
            return TraceEnd::OutputClosed;
        }
        if lost > 0 {
            output::warning(&format!(
                "{lost} lines were lost here, since they came faster than they were read"
            ));
        }
        if is_last {
            return TraceEnd::Finished;
        }
    }
}

fn write_lines(out: &mut impl Write, lines: &[TraceLine], as_json: bool) -> io::Result<()> {
    for line in lines {
        let text = if as_json { json_line(line) } else { plain_line(line) };
        out.write_all((text + "\n").as_bytes())?;
    }
    out.flush()
}

fn json_line(line: &TraceLine) -> String {
    let object = Object::default()
        .with("time", &*line.time)
        .with("toolkit", &*line.toolkit)
        .with("direction", Json::of(&line.direction))
        .with("message", line.message.clone());
    without_controls(&object.into())
}

fn plain_line(line: &TraceLine) -> String {
    let time = local_time::time_of_day(
        humantime::parse_rfc3339(&line.time).unwrap_or_else(|_| SystemTime::now()),
    );
    let toolkit = output::clean(&line.toolkit);
    let (colour, direction) = match line.direction {
        Direction::Sent => (BUSY, "sent"),
        Direction::Received => (GOOD, "received"),
    };
    let took = line.took_ms.map(local_time::duration).unwrap_or_default();
    let fault = line.fault.as_ref().map(|it| format!("{BAD}[{it}]{BAD:#} ")).unwrap_or_default();
    let message = without_controls(&line.message);
    format!(
        "{DIM}{time}{DIM:#}  {toolkit}  {colour}{direction:8}{colour:#}  {took:>8}  {fault}{message}"
    )
}

/// Escapes the characters that JSON allows in a string, but that a terminal would obey. `json` must
/// have no white space between its values.
fn without_controls(json: &Json) -> String {
    let mut text = String::with_capacity(json.bytes().len());
    for c in json.text().chars() {
        if is_display_control(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

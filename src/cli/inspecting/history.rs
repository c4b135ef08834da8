//! `kitbag history`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::join_all;

use crate::Diagnostic;
use crate::audit::{AuditLine, HistoryFilter, HistoryReader, caller_label};
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::terminal::local_time;
use crate::cli::terminal::output::{self, BAD, BOLD, DIM, GOOD, PLAIN, WARY};
use crate::endpoint::control;
use crate::mcp::Request;

const POLL: Duration = Duration::from_millis(100);
/// Without `--limit`, a table has at most this many calls.
const TABLE_ROWS: usize = 1000;

/// Show the calls that agents have made, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag history --since 1h\n  \
    kitbag history github --since yesterday --failed\n  kitbag history -f")]
pub struct History {
    /// Show only this toolkit's calls, even if it has been removed; built-in tools are under
    /// `kitbag`
    toolkit: Option<String>,
    /// Show only the calls since this time: 30m, 2d, today, yesterday, 2026-12-24 or "2026-12-24
    /// 09:30"; a time is local unless it ends in Z or an offset
    #[arg(long, value_name = "TIME", value_parser = local_time::parse_past)]
    since: Option<SystemTime>,
    /// Show only the calls that failed or were refused
    #[arg(long)]
    failed: bool,
    /// Show only the newest COUNT calls [default: 1000, and all with --json]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Go on printing calls as they end
    #[arg(short, long)]
    follow: bool,
}

impl History {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        if !harnesses.read().options.history {
            output::warning("new calls are not recorded, since `kitbag.history` is false");
        }
        let roots = harnesses.roots();
        flush_hosts(context, &roots).await;

        let filter = HistoryFilter {
            toolkit: self.toolkit,
            since: self.since,
            only_failed: self.failed,
            with_begun: !self.follow,
        };
        let limit = self.limit.unwrap_or(if context.json { usize::MAX } else { TABLE_ROWS });
        let mut reader = HistoryReader::new(&context.dirs, &roots);
        let found = reader.newest(&filter, limit)?;
        let mut printed = match (context.json, self.follow) {
            (true, false) => print_document(&found.lines),
            (true, true) => print_lines(&found.lines),
            (false, false) if found.lines.is_empty() => {
                output::note("No calls found.");
                Ok(())
            }
            (false, _) => {
                let [time, outcome, took, client] = ["TIME", "OUTCOME", "TOOK", "CLIENT"];
                let header = format!("{time:19}  {outcome:14}  {took:>8}  {client:24}  NAME");
                output::styled(BOLD, &header);
                print_rows(&found.lines)
            }
        };
        if found.is_cut && self.limit.is_none() && !self.follow {
            output::note(&format!("These are the newest {limit}; `--limit` shows more."));
        }
        let mut damage = Vec::new();
        report_damage(&mut reader, &mut damage);
        // A closed pipe, as under `head`, is no error.
        while self.follow && printed.is_ok() {
            tokio::time::sleep(POLL).await;
            let lines = reader.newest(&filter, usize::MAX)?.lines;
            printed = if context.json { print_lines(&lines) } else { print_rows(&lines) };
            report_damage(&mut reader, &mut damage);
        }
        Ok(if damage.is_empty() { Exit::Success } else { Exit::Failed })
    }
}

/// Has the running hosts write their latest lines, which they otherwise hold back for a moment.
async fn flush_hosts(context: &CommandContext, roots: &[PathBuf]) {
    let hosts = hosts::find(&context.dirs, roots).await;
    let flush = Request::bare(control::FLUSH_HISTORY);
    let answers = join_all(hosts.iter().map(|host| host.client.request(flush.clone(), None))).await;
    for why in answers.into_iter().filter_map(Result::err) {
        output::warning(&why.within("the latest calls of a host may be missing"));
    }
}

/// Prints each damage that is not yet among the `reported` ones, and adds it to them.
fn report_damage(reader: &mut HistoryReader, reported: &mut Vec<Diagnostic>) {
    for damage in reader.take_damage() {
        if !reported.contains(&damage) {
            output::error(&damage);
            reported.push(damage);
        }
    }
}

/// The lines are printed as they were stored, with whatever members a later version has added.
fn print_document(lines: &[Bytes]) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    out.write_all(br#"{"calls":["#)?;
    for (index, line) in lines.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        out.write_all(line)?;
    }
    out.write_all(b"]}\n")?;
    out.flush()
}

fn print_lines(lines: &[Bytes]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for line in lines {
        out.write_all(line)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

/// Prints calls as rows. The columns have fixed widths, so that the rows which `--follow` adds
/// later line up.
fn print_rows(lines: &[Bytes]) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    let shown = |text: &str| output::clean(text).replace(['\n', '\t'], " ");
    for line in lines.iter().filter_map(|line| AuditLine::parse(line)) {
        let (colour, outcome) = match &*line.outcome {
            _ if line.refused => (WARY, "refused".to_owned()),
            other if !line.has_ended() => (WARY, shown(other)),
            "ok" => (GOOD, "ok".to_owned()),
            other => (if line.has_failed() { BAD } else { PLAIN }, shown(other)),
        };
        let took =
            if line.has_ended() { local_time::duration(line.duration_ms) } else { String::new() };
        let time = local_time::format(line.time);
        let name = shown(&line.name);
        let client = shown(&caller_label(&line.principal, line.client.as_deref()));
        write!(
            out,
            "{DIM}{time}{DIM:#}  {colour}{outcome:14}{colour:#}  {took:>8}  {client:24}  {name}"
        )?;
        if let Some(arguments) = line.arguments {
            write!(out, " {DIM}{}{DIM:#}", shown(arguments.get()))?;
        }
        if let Some(error) = &line.error {
            write!(out, "  {colour}{}{colour:#}", shown(error))?;
        }
        writeln!(out)?;
    }
    out.flush()
}

//! The parts of the benchmark, and the options that choose among them.

mod chart;
mod client;
mod common;
mod compare;
mod confined;
mod echo;
mod first_call;
mod history;
mod http;
mod isolation;
mod masking;
mod neighbour;
mod outside;
mod relay;
mod rules;
mod scale;
mod search;
mod subject;
mod usage;

use std::path::PathBuf;

use clap::Parser;

use common::Result;
use subject::{Bench, Link, Peer};

#[derive(Parser)]
struct Options {
    /// Another gateway on stdio, as NAME=SHELL_COMMAND. $SETTINGS is a file with `mcpServers`.
    #[arg(long)]
    peer: Vec<Peer>,
    /// The same for one that serves /mcp on 127.0.0.1:$PORT
    #[arg(long)]
    http_peer: Vec<Peer>,
    /// Leave out FastMCP's proxy, which is installed from PyPI
    #[arg(long)]
    no_fastmcp: bool,
    /// How many times each subject takes its turn
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// Let the system place processes, instead of keeping them all on one core
    #[arg(long)]
    all_cores: bool,
    /// Run only these parts
    #[arg(long, value_delimiter = ',', value_parser = ["pipes", "sockets", "http", "outside", "neighbour", "scale", "search", "history", "hosts", "isolation", "rules", "masking", "first-call"])]
    only: Vec<String>,
    /// Write a chart of the results over pipes to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

pub fn main() -> Result<()> {
    // The echo server and the relay are this same program.
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [echo::STDIO, tools] => return echo::on_stdio(tools.parse()?),
        [echo::HTTP, port] => return echo::on_port(port.parse()?),
        [relay::STDIO] => return relay::on_stdio(),
        [relay::TCP, port, to] => return relay::on_port(port.parse()?, to.parse()?),
        [confined::TOOLKIT, port, results] => {
            return confined::as_toolkit(port.parse()?, results.as_ref());
        }
        _ => {}
    }

    let mut options = Options::parse();
    let bench = Bench::new()?;
    if !options.no_fastmcp {
        let proxy = Peer::fastmcp()?;
        options.peer.insert(0, proxy.clone());
        options.http_peer.insert(0, proxy);
    }
    let wanted = |part: &str| options.only.is_empty() || options.only.iter().any(|it| it == part);
    // This part is about a host's threads, so it runs before the others are kept to one core.
    if wanted("neighbour") {
        neighbour::run(&bench, options.rounds)?;
    }
    if !options.all_cores {
        usage::keep_to_one_core()?;
    }
    for (part, link, peers) in [
        ("pipes", Link::Pipes, &options.peer),
        ("sockets", Link::Sockets, &options.peer),
        ("http", Link::Http, &options.http_peer),
    ] {
        if wanted(part) {
            let rows = compare::run(&bench, link, peers, options.rounds)?;
            compare::print(link, &rows);
            if let (Link::Pipes, Some(path)) = (link, &options.chart) {
                std::fs::write(path, chart::svg(&rows))?;
            }
        }
    }
    if wanted("outside") {
        outside::run(&bench, options.rounds)?;
    }
    if wanted("search") {
        search::run(&bench, options.rounds)?;
    }
    if wanted("scale") {
        scale::run(&bench, options.rounds)?;
    }
    if wanted("rules") {
        rules::run(&bench, options.rounds)?;
    }
    if wanted("masking") {
        masking::run(&bench, options.rounds)?;
    }
    if wanted("history") {
        history::run(&bench, options.rounds)?;
    }
    if wanted("isolation") {
        isolation::run(&bench, options.rounds)?;
    }
    if wanted("hosts") {
        confined::run(&bench, options.rounds)?;
    }
    if wanted("first-call") {
        first_call::run(options.rounds)?;
    }
    Ok(())
}

//! kitbag alone: how it starts, grows and shares.

use std::time::{Duration, Instant};

use serde_json::json;

use super::common::{Result, median};
use super::compare::figure;
use super::subject::{Bench, Link, Subject};
use super::{echo, usage};

const KITBAG: Subject<'_> = Subject::Kitbag(&[]);

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    println!("### Growth\n");
    growth(bench, rounds)?;
    println!("\n### Start, memory and sharing\n");
    cached_start(bench, rounds)?;
    memory(bench)?;
    sharing(bench)
}

fn growth(bench: &Bench, rounds: usize) -> Result<()> {
    let mut hosts = Vec::new();
    for (toolkits, tools_each) in [(17, 31), (17, 310), (20, 10), (200, 10)] {
        let home = bench.home(toolkits, tools_each)?;
        hosts.push((
            toolkits,
            home.tools,
            bench.start(KITBAG, Link::Pipes, &home)?,
            <[Vec<f64>; 3]>::default(),
        ));
    }
    for _ in 0..rounds {
        for (_, _, host, [calls, lists, reloads]) in &mut hosts {
            calls.extend(host.client.latencies(Duration::from_millis(200))?);
            let began = Instant::now();
            host.client.list()?;
            lists.push(began.elapsed().as_secs_f64() * 1e3);
            let began = Instant::now();
            host.client.request(
                "tools/call",
                &json!({"name": "kitbag__sync", "arguments": {"name": "s0"}}),
            )?;
            host.client.calls(1, |_| false)?;
            reloads.push(began.elapsed().as_secs_f64() * 1e3);
        }
    }
    println!(
        "| toolkits | tools | a call, µs | list, decoded, ms | reload one and call it, ms |\n|--:|--:|--:|--:|--:|"
    );
    for (toolkits, tools, _, samples) in hosts {
        println!(
            "| {toolkits} | {tools} | {} |",
            samples.map(|mut it| figure(median(&mut it))).join(" | ")
        );
    }
    Ok(())
}

fn cached_start(bench: &Bench, rounds: usize) -> Result<()> {
    let home = bench.home(50, echo::USUAL_TOOLS)?;
    home.kitbag("sync").output()?;
    let (mut starts, mut started) = (Vec::new(), 0);
    for _ in 0..rounds {
        let host = bench.start(KITBAG, Link::Pipes, &home)?;
        starts.push(host.start.as_secs_f64() * 1e3);
        // Time for a toolkit to show itself, had one been started.
        std::thread::sleep(Duration::from_millis(200));
        started += usage::echo_servers(host.pid).len();
    }
    let (tools, time) = (home.tools, figure(median(&mut starts)));
    println!(
        "- 50 cached toolkits, {tools} tools: {time} ms from starting kitbag to the whole list, with {started} toolkits started."
    );
    Ok(())
}

fn memory(bench: &Bench) -> Result<()> {
    let mut host = bench.start(KITBAG, Link::Pipes, &bench.home(10, echo::USUAL_TOOLS)?)?;
    let mut sizes = Vec::new();
    for _ in 0..4 {
        host.client.calls(64, |sent| sent < 250_000)?;
        sizes.push(figure(usage::own_resident_megabytes(host.pid)));
    }
    println!(
        "- 10 running toolkits, after each quarter of a million calls: {} MB resident in the host, and then {} MB with its helpers, of which {} MB is data.",
        sizes.join(", "),
        figure(usage::resident_megabytes(host.pid)),
        figure(usage::data_megabytes(host.pid))
    );
    Ok(())
}

fn sharing(bench: &Bench) -> Result<()> {
    let home = bench.home(10, echo::USUAL_TOOLS)?;
    let mut agents = Vec::new();
    for _ in 0..5 {
        let mut agent = bench.start(Subject::Kitbag(&["--shared"]), Link::Pipes, &home)?;
        for toolkit in 0..10 {
            agent.client.request("tools/call", &json!({"name": format!("s{toolkit}__echo")}))?;
        }
        agents.push(agent);
    }
    let processes: usize = agents.iter().map(|agent| usage::echo_servers(agent.pid).len()).sum();
    let call = figure(median(&mut agents[0].client.latencies(Duration::from_secs(1))?));
    home.kitbag("stop").output()?;
    println!(
        "- 5 agents on 10 toolkits with `--shared`: {processes} toolkit processes. A call takes {call} µs."
    );
    Ok(())
}

//! What isolation adds to a toolkit's start, and to a call.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::common::{self, Result, median};
use super::echo;
use super::subject::{Bench, Home, Link, Running, Subject};

const TOOLKITS: usize = 2;
const OTHER_PROJECTS: usize = 20;
const STARTS_A_ROUND: usize = 5;
const TURN: Duration = Duration::from_millis(10);
const TURNS_A_ROUND: usize = 25;
const MEASURES: [&str; 3] = ["a host's first start, ms", "each further start, ms", "a call, µs"];

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    // The second is not isolated either, and so shows how small a difference can be told.
    let homes = [project(bench, false)?, project(bench, false)?, project(bench, true)?];
    let mut samples: [[Vec<f64>; 3]; 3] = Default::default();
    for _ in 0..rounds * STARTS_A_ROUND {
        for (home, [first, further, _]) in homes.iter().zip(&mut samples) {
            let mut host = serve(bench, home)?;
            first.push(time_first_call(&mut host, "s0__echo")?);
            further.push(time_first_call(&mut host, "s1__echo")?);
        }
    }
    let mut hosts = homes.iter().map(|home| serve(bench, home)).collect::<Result<Vec<_>>>()?;
    for _ in 0..rounds * TURNS_A_ROUND {
        for (host, [.., calls]) in hosts.iter_mut().zip(&mut samples) {
            calls.extend(host.client.latencies(TURN)?);
        }
    }

    println!(
        "\n### Isolation\n\n| | off | off, another host | on | added |\n|---|--:|--:|--:|--:|"
    );
    for (index, measure) in MEASURES.iter().enumerate() {
        let [off, again, on] = samples.each_mut().map(|samples| median(&mut samples[index]));
        println!("| {measure} | {off:.1} | {again:.1} | {on:.1} | {:.1} |", on - off);
    }
    Ok(())
}

/// A home that is also a git repository with a harness, and whose kitbag knows other such projects.
fn project(bench: &Bench, isolate: bool) -> Result<Home> {
    let home = bench.home(TOOLKITS, echo::USUAL_TOOLS)?;
    let mut settings: Value =
        serde_json::from_slice(&fs::read(home.folder.join("settings.json"))?)?;
    for index in 0..TOOLKITS {
        settings["mcpServers"][format!("s{index}")]["isolate"] = json!(isolate);
    }
    let others = (0..OTHER_PROJECTS).map(|index| home.folder.join(format!("work/{index}")));
    for project in others.chain([home.folder.clone()]) {
        fs::create_dir_all(project.join(".ciri"))?;
        fs::write(project.join(".ciri/settings.json"), settings.to_string())?;
        fs::write(project.join(".ciri/.env"), "TOKEN=0123456789abcdef\n")?;
        succeed(home.command("git").args(["init", "--quiet"]), &project)?;
        succeed(home.command("git").args(["add", ".ciri/settings.json"]), &project)?;
        succeed(home.command(&common::kitbag()).args(["trust", "--yes"]), &project)?;
    }
    // This caches the lists, so that a host starts nothing before the first call.
    succeed(home.command(&common::kitbag()).arg("sync"), &home.folder)?;
    Ok(home)
}

fn succeed(command: &mut Command, folder: &Path) -> Result<()> {
    let output = command.current_dir(folder).output()?;
    if output.status.success() { Ok(()) } else { Err(format!("{command:?}: {output:?}").into()) }
}

fn serve(bench: &Bench, home: &Home) -> Result<Running> {
    let host = format!("kitbag={}", shell_words::join(["exec", &common::kitbag(), "serve"]));
    bench.start(Subject::Peer(&host.parse()?), Link::Pipes, home)
}

fn time_first_call(host: &mut Running, tool: &str) -> Result<f64> {
    let began = Instant::now();
    let call = json!({"name": tool, "arguments": {"text": "hello"}});
    let result = host.client.request("tools/call", &call)?;
    if result["isError"] == true {
        return Err(format!("{tool}: {result}").into());
    }
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

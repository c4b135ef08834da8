//! What the history costs a call, and how soon `kitbag history` answers.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::common::{Result, median};
use super::compare::figure;
use super::subject::{Bench, Home, Link, Subject};
use super::{echo, usage};

const KITBAG: Subject<'_> = Subject::Kitbag(&[]);
const TURN: Duration = Duration::from_millis(500);
/// A debug build only shows that this runs.
const OLD_CALLS: usize = if cfg!(debug_assertions) { 20_000 } else { 1_000_000 };
const NEW_CALLS: usize = 1000;

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    println!("\n### History\n");
    cost(bench, rounds)?;
    query(bench, rounds)
}

/// The CPU is the whole host's, so the thread that writes the lines is counted.
fn cost(bench: &Bench, rounds: usize) -> Result<()> {
    let mut hosts = Vec::new();
    for is_on in [false, true] {
        let home = bench.home(1, echo::USUAL_TOOLS)?;
        let path = home.folder.join("settings.json");
        let mut settings: Value = serde_json::from_slice(&fs::read(&path)?)?;
        settings["kitbag"] = json!({"history": is_on});
        fs::write(path, settings.to_string())?;
        hosts.push(bench.start(KITBAG, Link::Pipes, &home)?);
    }
    for in_flight in [1, 64] {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..rounds {
            for (host, samples) in hosts.iter_mut().zip(&mut samples) {
                let (before, began) = (usage::cpu_micros(host.pid), Instant::now());
                let calls = host.client.calls(in_flight, |_| began.elapsed() < TURN)?;
                // Time for the last batch of lines to be written.
                std::thread::sleep(Duration::from_millis(50));
                samples.push((usage::cpu_micros(host.pid) - before) / calls as f64);
            }
        }
        // Each round's two turns are compared, since the machine's speed drifts.
        let mut added: Vec<_> =
            samples[0].iter().zip(&samples[1]).map(|(off, on)| on - off).collect();
        let [off, on] = samples.map(|mut it| median(&mut it));
        println!(
            "- {in_flight} in flight: {off:.2} µs of CPU a call without history, {on:.2} with it. It adds {:.2} µs.",
            median(&mut added)
        );
    }
    Ok(())
}

fn query(bench: &Bench, rounds: usize) -> Result<()> {
    let home = bench.home(1, echo::USUAL_TOOLS)?;
    let mut host = bench.start(KITBAG, Link::Pipes, &home)?;
    let time = |flags: &[&str]| -> Result<String> {
        let mut times = Vec::new();
        for _ in 0..rounds {
            let began = Instant::now();
            let mut command = home.kitbag("history");
            command.args(["--since", "1h"]).args(flags).stdout(Stdio::null()).output()?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        Ok(figure(median(&mut times)))
    };
    host.client.calls(64, |sent| sent < OLD_CALLS)?;
    let all_recent = time(&[])?;
    let stored = backdate(&home)?;
    host.client.calls(1, |sent| sent < NEW_CALLS)?;
    let output = home.kitbag("history").args(["--since", "1h", "--json"]).output()?;
    let found = serde_json::from_slice::<Value>(&output.stdout)?["calls"].as_array().map(Vec::len);
    if (stored, found) != (OLD_CALLS, Some(NEW_CALLS)) {
        return Err(format!("the history had {stored} old calls and {found:?} new ones").into());
    }
    println!(
        "- `history --since 1h`, with {NEW_CALLS} calls in that hour and {OLD_CALLS} before it: {} ms, and {} ms with `--json`.",
        time(&[])?,
        time(&["--json"])?
    );
    println!(
        "- The same with all {OLD_CALLS} in that hour, of which it prints the newest: {all_recent} ms."
    );
    Ok(())
}

/// Moves every stored call a day back, and gives their number.
fn backdate(home: &Home) -> Result<usize> {
    let (now, mut calls) = (SystemTime::now(), 0);
    let then = now - Duration::from_secs(24 * 3600);
    let [today, yesterday] =
        [now, then].map(|it| humantime::format_rfc3339(it).to_string()[..10].to_owned());
    for folder in fs::read_dir(home.folder.join(".local/state/kitbag/history/v1"))? {
        for segment in fs::read_dir(folder?.path())? {
            let path = segment?.path();
            let lines = fs::read_to_string(&path)?.replace(&today, &yesterday);
            calls += lines.lines().count();
            fs::remove_file(&path)?;
            let path = path.to_string_lossy().replace(&today, &yesterday);
            fs::write(&path, lines)?;
            File::options().write(true).open(path)?.set_modified(then)?;
        }
    }
    Ok(calls)
}

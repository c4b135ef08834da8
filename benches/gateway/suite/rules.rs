//! What rules cost: a call of a tool that has none or one, a merge of many, and writing many.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::common::{Result, median};
use super::subject::{Bench, Link, Subject};
use super::{echo, usage};

const TURN: Duration = Duration::from_millis(50);
const TURNS_A_ROUND: usize = 10;
const IN_FLIGHT: usize = 64;
const OTHER_RULES: usize = 100;
const MANY_TOOLS: usize = 5000;
const MANY_RULES: usize = 1000;

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    each_call(bench, rounds)?;
    println!();
    calls_during_a_merge(bench, rounds)?;
    denying_everything(bench)
}

/// The slowest call in the second after a toolkit is added beside many tools and rules.
fn calls_during_a_merge(bench: &Bench, rounds: usize) -> Result<()> {
    let home = bench.home(1, MANY_TOOLS)?;
    let path = home.folder.join("settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&path)?)?;
    let mut small = settings["mcpServers"]["s0"].clone();
    small["args"] = json!([echo::STDIO, "1"]);
    let rule = |index| (format!("s0__filler_{index}*"), json!({"policy": "ask"}));
    settings["mcpServers"]["s0"]["tools"] = (0..MANY_RULES).map(rule).collect::<Map<_, _>>().into();
    fs::write(&path, settings.to_string())?;
    let mut host = bench.start(Subject::Kitbag(&[]), Link::Pipes, &home)?;
    let mut slowest = Vec::new();
    for round in 0..rounds {
        settings["mcpServers"][format!("added{round}")] = small.clone();
        fs::write(&path, settings.to_string())?;
        let latencies = host.client.latencies(Duration::from_secs(1))?;
        slowest.push(latencies.into_iter().fold(0.0, f64::max) / 1e3);
    }
    let slowest = median(&mut slowest);
    println!(
        "- {MANY_TOOLS} tools and {MANY_RULES} prefixed rules: the slowest call takes {slowest:.1} ms while a toolkit is added."
    );
    Ok(())
}

fn denying_everything(bench: &Bench) -> Result<()> {
    for toolkits in [20, 100, 300] {
        let home = bench.home(toolkits, echo::USUAL_TOOLS)?;
        home.kitbag("sync").output()?;
        let began = Instant::now();
        if !home.kitbag("deny").arg("*").output()?.status.success() {
            return Err("`kitbag deny` has failed".into());
        }
        println!("- `deny '*'` with {toolkits} toolkits: {} ms.", began.elapsed().as_millis());
    }
    Ok(())
}

fn each_call(bench: &Bench, rounds: usize) -> Result<()> {
    let rule = |index| (format!("filler_{index}*"), json!({"policy": "ask"}));
    let others: Map<_, _> = (0..OTHER_RULES).map(rule).collect();
    let own = json!({"echo": {"arguments": {"text": {"deny": ["*secret*"]}}}});
    // The second has no rules either, and so shows how small a difference can be told.
    let cases = [
        ("no rules".to_owned(), Value::Null),
        ("no rules, another host".to_owned(), Value::Null),
        (format!("{OTHER_RULES} rules, for other tools"), others.into()),
        ("a glob on the tool's argument".to_owned(), own),
    ];
    let mut hosts = Vec::new();
    for (name, rules) in cases {
        let home = bench.home(1, echo::USUAL_TOOLS)?;
        let path = home.folder.join("settings.json");
        let mut settings: Value = serde_json::from_slice(&fs::read(&path)?)?;
        settings["mcpServers"]["s0"]["tools"] = rules;
        settings["kitbag"] = json!({"history": false});
        fs::write(path, settings.to_string())?;
        hosts.push((name, bench.start(Subject::Kitbag(&[]), Link::Pipes, &home)?, Vec::new()));
    }
    for _ in 0..rounds * TURNS_A_ROUND {
        for (_, host, samples) in &mut hosts {
            let (before, began) = (usage::cpu_micros(host.pid), Instant::now());
            let calls = host.client.calls(IN_FLIGHT, |_| began.elapsed() < TURN)?;
            samples.push((usage::cpu_micros(host.pid) - before) / calls as f64);
        }
    }
    println!("\n### Rules\n\n| the toolkit has | CPU µs a call | added |\n|---|--:|--:|");
    let base = median(&mut hosts[0].2);
    for (name, _, samples) in &mut hosts {
        let cpu = median(samples);
        println!("| {name} | {cpu:.2} | {:.2} |", cpu - base);
    }
    Ok(())
}

//! What `maskResults` costs a large result that holds no credential.

use std::fs;

use serde_json::{Value, json};

use super::common::{Result, median};
use super::subject::{Bench, Link, Running, Subject};
use super::{echo, usage};

const CALLS_IN_A_TURN: usize = 20;

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    println!("\n### Masking\n");
    let mut hosts = [start(bench, false)?, start(bench, true)?];
    let mut times = [Vec::new(), Vec::new()];
    let mut cpu = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (index, host) in hosts.iter_mut().enumerate() {
            let before = usage::cpu_micros(host.pid);
            let turn: Result<Vec<_>> = (0..CALLS_IN_A_TURN).map(|_| host.client.large()).collect();
            times[index].push(median(&mut turn?));
            cpu[index].push((usage::cpu_micros(host.pid) - before) / 1e3 / CALLS_IN_A_TURN as f64);
        }
    }
    print("a 1 MB result, until it is decoded", times);
    print("the host's CPU for it", cpu);
    Ok(())
}

/// A host whose toolkit has a token and a database's password.
fn start(bench: &Bench, masks: bool) -> Result<Running> {
    let home = bench.home(1, echo::USUAL_TOOLS)?;
    let path = home.folder.join("settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&path)?)?;
    let entry = &mut settings["mcpServers"]["s0"];
    entry["maskResults"] = json!(masks);
    entry["env"] = json!({
        "API_TOKEN": "made-up-4fJ8qLm2Zx7Rv0Tb5Nc9Wd3Hs6Ky1Pg",
        "DATABASE_URL": "postgres://app:u7Ke2Qw9Xz4Lm8Bv3Nr6@db/app",
    });
    fs::write(path, settings.to_string())?;
    bench.start(Subject::Kitbag(&[]), Link::Pipes, &home)
}

/// Each round's two turns are compared, since the machine's speed drifts.
fn print(what: &str, [mut off, mut on]: [Vec<f64>; 2]) {
    let mut added: Vec<_> = off.iter().zip(&on).map(|(off, on)| (on / off - 1.0) * 100.0).collect();
    println!(
        "- {what}: {:.2} ms with `\"maskResults\": false`, {:.2} ms with masking. It adds {:.1}%.",
        median(&mut off),
        median(&mut on),
        median(&mut added)
    );
}

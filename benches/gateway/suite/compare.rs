//! Every subject over one kind of link, taking turns so that they share the machine's moods.

use std::time::{Duration, Instant};

use super::common::{Result, median, quantile};
use super::subject::{Bench, Link, Peer, Running, Subject};
use super::{echo, usage};

const TURN: Duration = Duration::from_millis(250);
/// A virtual machine changes speed within a turn, so latencies are taken in shorter ones.
const SHORT_TURN: Duration = Duration::from_millis(10);
const SHORT_TURNS: usize = 25;
const WARM_UP: Duration = Duration::from_secs(1);
const IN_FLIGHT: [usize; 2] = [1, 64];
const LARGE_CALLS: usize = 3;
const STARTS: usize = 3;

#[derive(Default)]
struct Samples {
    latencies: Vec<f64>,
    rates: [Vec<f64>; 2],
    cpu: [Vec<f64>; 2],
    large: Vec<f64>,
    starts: Vec<f64>,
    memory: f64,
}

pub struct Row {
    pub name: String,
    /// The median and the 99th percentile, less the direct connection's.
    pub added: [f64; 2],
    pub rates: [f64; 2],
    cpu: [f64; 2],
    large: f64,
    memory: f64,
    start: f64,
    latency: f64,
}

pub fn run(bench: &Bench, link: Link, peers: &[Peer], rounds: usize) -> Result<Vec<Row>> {
    let own = [
        ("direct", Subject::Direct),
        ("byte relay", Subject::Relay),
        ("kitbag", Subject::Kitbag(&[])),
    ];
    let peers = peers.iter().map(|peer| (peer.name.as_str(), Subject::Peer(peer)));
    let mut subjects = Vec::new();
    for (name, subject) in own.into_iter().chain(peers) {
        let (home, mut samples) = (bench.home(1, echo::USUAL_TOOLS)?, Samples::default());
        let start =
            || bench.start(subject, link, &home).map_err(|error| format!("{name}: {error}"));
        // The first start fills whatever caches it has.
        let mut running = start()?;
        for _ in 0..STARTS {
            drop(running);
            running = start()?;
            samples.starts.push(running.start.as_secs_f64() * 1e3);
        }
        running.client.latencies(WARM_UP)?;
        subjects.push((name, running, samples));
    }
    for _ in 0..rounds * SHORT_TURNS {
        for (name, running, samples) in &mut subjects {
            let latencies = running.client.latencies(SHORT_TURN);
            samples.latencies.extend(latencies.map_err(|error| format!("{name}: {error}"))?);
        }
    }
    for _ in 0..rounds {
        for (name, running, samples) in &mut subjects {
            throughput(running, samples).map_err(|error| format!("{name}: {error}"))?;
        }
    }
    for (_, running, samples) in &mut subjects {
        samples.memory = usage::resident_megabytes(running.pid);
    }
    for _ in 0..rounds {
        for (name, running, samples) in &mut subjects {
            running.client.latencies(Duration::ZERO)?;
            for _ in 0..LARGE_CALLS {
                samples
                    .large
                    .push(running.client.large().map_err(|error| format!("{name}: {error}"))?);
            }
        }
    }
    let tails =
        |samples: &mut Samples| [0.5, 0.99].map(|share| quantile(&mut samples.latencies, share));
    let direct = tails(&mut subjects[0].2);
    let rows = subjects.into_iter().map(|(name, _, mut samples)| {
        let [latency, tail] = tails(&mut samples);
        Row {
            name: name.to_owned(),
            added: [latency - direct[0], tail - direct[1]],
            rates: samples.rates.map(|mut it| median(&mut it)),
            cpu: samples.cpu.map(|mut it| median(&mut it)),
            large: median(&mut samples.large),
            memory: samples.memory,
            start: median(&mut samples.starts),
            latency,
        }
    });
    Ok(rows.collect())
}

fn throughput(running: &mut Running, samples: &mut Samples) -> Result<()> {
    for (at, in_flight) in IN_FLIGHT.into_iter().enumerate() {
        running.client.calls(in_flight, |_| false)?;
        let (cpu, began) = (usage::cpu_micros(running.pid), Instant::now());
        let calls = running.client.calls(in_flight, |_| began.elapsed() < TURN)? as f64;
        samples.rates[at].push(calls / began.elapsed().as_secs_f64());
        samples.cpu[at].push((usage::cpu_micros(running.pid) - cpu) / calls);
    }
    Ok(())
}

pub fn print(link: Link, rows: &[Row]) {
    let title = ["stdio over pipes", "stdio over socket pairs", "HTTP"][link as usize];
    println!("### {title}\n\nA direct call takes {:.1} µs.\n", rows[0].latency);
    println!(
        "| | added µs, median | 99th | calls/s, 1 in flight | 64 | CPU µs a call, 1 | 64 | 1 MB result, ms | memory, MB | start to list, ms |"
    );
    println!("|---|{}", "--:|".repeat(9));
    for Row { name, added, rates, cpu, large, memory, start, .. } in rows {
        let figures =
            [added[0], added[1], rates[0], rates[1], cpu[0], cpu[1], *large, *memory, *start];
        println!("| {name} | {} |", figures.map(figure).join(" | "));
    }
    let [_, relay, kitbag, peers @ ..] = rows else { return };
    print!(
        "\nkitbag against the relay: {:.2} times the added latency, and {:.2} times the 1 MB time.",
        kitbag.added[0] / relay.added[0],
        kitbag.large / relay.large
    );
    if let Some(latency) = peers.iter().map(|peer| peer.added[0]).reduce(f64::min) {
        let rate = peers.iter().map(|peer| peer.rates[1]).fold(0.0, f64::max);
        print!(
            " Against the best peer on each measure: {:.3} times the added latency, and {:.1} times the calls a second.",
            kitbag.added[0] / latency,
            kitbag.rates[1] / rate
        );
    }
    println!("\n");
}

/// Three digits or so. A result that did not arrive whole has no time.
pub fn figure(value: f64) -> String {
    match value {
        _ if value.is_nan() => "not whole".into(),
        _ if value.abs() < 0.05 => "–".into(),
        ..100.0 => format!("{value:.1}"),
        ..1000.0 => format!("{value:.0}"),
        _ => {
            let rounded =
                if value < 10_000.0 { value.round() } else { (value / 100.0).round() * 100.0 }
                    as u64;
            with_commas(rounded)
        }
    }
}

fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

//! What one client's large messages do to another client's small calls, over HTTP.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::client::{Client, Wire};
use super::common::{Result, quantile};
use super::echo;
use super::subject::{Bench, Link, Subject};

const LARGE_BYTES: usize = 35_000_000;
const TURN: Duration = Duration::from_secs(1);
/// Without a pause, the calls between two stalls would be so many that the stalls fell outside the
/// 99th percentile.
const PAUSE: Duration = Duration::from_millis(2);

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    let start =
        || bench.start(Subject::Kitbag(&[]), Link::Http, &bench.home(2, echo::USUAL_TOOLS)?);
    let mut host = start()?;
    let second_host = start()?;
    let connect = |port| Client::connect(Wire::http(port), 2 * echo::USUAL_TOOLS);
    let mut senders = [connect(second_host.port)?, connect(host.port)?];

    println!("### Small calls beside 35 MB messages\n");
    println!("| the other client's | go to | median, ms | 99th | slowest | large calls a second |");
    println!("|---|---|--:|--:|--:|--:|");
    // The echo server gives back `text`, and ignores any other argument.
    for (messages, argument) in [("requests", "padding"), ("requests and answers", "text")] {
        let arguments = format!(r#"{{"{argument}":"{}"}}"#, "x".repeat(LARGE_BYTES));
        let mut samples = [(Vec::new(), 0), (Vec::new(), 0)];
        for _ in 0..rounds {
            for (sender, (milliseconds, large_calls)) in senders.iter_mut().zip(&mut samples) {
                *large_calls += turn(&mut host.client, sender, &arguments, milliseconds)?;
            }
        }
        for (place, (mut times, large_calls)) in
            ["a second host", "the same host"].iter().zip(samples)
        {
            let [median, tail, slowest] = [0.5, 0.99, 0.9999].map(|it| quantile(&mut times, it));
            let rate = large_calls as f64 / (TURN.as_secs_f64() * rounds as f64);
            println!(
                "| {messages} | {place} | {median:.2} | {tail:.1} | {slowest:.1} | {rate:.0} |"
            );
        }
    }
    println!();
    Ok(())
}

/// Times the small calls of `client` while `sender` calls another toolkit with `arguments` again
/// and again. Returns how many calls `sender` made.
fn turn(
    client: &mut Client,
    sender: &mut Client,
    arguments: &str,
    milliseconds: &mut Vec<f64>,
) -> Result<usize> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let sending = scope.spawn(|| {
            let mut calls = 0;
            while !is_over.load(Relaxed) {
                sender.call_with("s1__echo", arguments).map_err(|error| error.to_string())?;
                calls += 1;
            }
            Ok::<_, String>(calls)
        });
        let timed = time_calls(client, milliseconds);
        is_over.store(true, Relaxed);
        let calls = sending.join().map_err(|_| "the sender panicked")??;
        timed.map(|()| calls)
    })
}

fn time_calls(client: &mut Client, milliseconds: &mut Vec<f64>) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < TURN {
        thread::sleep(PAUSE);
        let sent = Instant::now();
        client.calls(1, |_| false)?;
        milliseconds.push(sent.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}

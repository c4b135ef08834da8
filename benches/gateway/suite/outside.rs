//! The latency that a client in another language sees. Such a client runs much more code between
//! two calls than the benchmark's own does, so kitbag finds less of its code in the caches.

use serde_json::json;

use super::common::{self, Result};
use super::subject::Bench;
use super::{echo, relay};

const CLIENT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gateway/suite/outside_client.py");

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    let home = bench.home(1, echo::USUAL_TOOLS)?;
    let own = std::env::current_exe()?;
    let subjects = json!([
        {"command": [own, echo::STDIO, echo::USUAL_TOOLS.to_string()], "tool": "echo"},
        {"command": [own, relay::STDIO], "tool": "echo"},
        {"command": [common::kitbag(), "serve", "--config", "settings.json"], "tool": "s0__echo"},
    ]);
    let arguments = [CLIENT, &subjects.to_string(), &rounds.to_string()];
    let output = home.command("python3").args(arguments).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let [direct, relay, kitbag]: [f64; 3] = serde_json::from_slice(&output.stdout)?;
    let [by_relay, by_kitbag] = [relay - direct, kitbag - direct];
    println!(
        "### From a Python client, over pipes\n\nA direct call takes {direct:.1} µs. The relay adds \
         {by_relay:.1} µs, and kitbag {by_kitbag:.1} µs, which is {:.2} times as much.\n",
        by_kitbag / by_relay
    );
    Ok(())
}

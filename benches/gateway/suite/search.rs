//! Search at 5,270 tools: by words, and by meaning once every vector is cached.

use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use serde_json::{Value, json};

use super::common::{Result, median};
use super::compare::figure;
use super::subject::{Bench, Link, Subject};
use super::usage;

const QUERIES: [&str; 4] = [
    "repeat a text",
    "who changed this line of the file",
    "count the open tickets for each owner, and post the totals to the team's channel",
    "I need to find a cheap flight from Paris to Tokyo next week, and would like to know what \
     the weather will be like when I get there. Can you give me a hand with that?",
];

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    let mut home = bench.home(17, 310)?;
    println!("\n### Search at {} tools\n", home.tools);
    println!("| by | sync, s | first search, ms | median, ms | slowest query, ms | resident, MB |");
    println!("|---|--:|--:|--:|--:|--:|");
    let file = home.folder.join("settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&file)?)?;
    // The client waits to see these two listed.
    settings["mcpServers"]["s0"]["pinTools"] = json!(["echo", "large"]);
    home.tools = 2;
    // The model is fetched once for all runs.
    let models = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-huggingface");
    fs::create_dir_all(&models)?;
    fs::create_dir_all(home.folder.join(".cache"))?;
    std::os::unix::fs::symlink(models, home.folder.join(".cache/huggingface"))?;

    for (by, model) in [("words", false), ("meaning", true)] {
        settings["kitbag"]["search"]["model"] = json!(model);
        fs::write(&file, settings.to_string())?;
        let began = Instant::now();
        let synced = home.kitbag("sync").envs(env::vars().filter(reaches_the_hub)).output()?;
        if !synced.status.success() {
            return Err(String::from_utf8_lossy(&synced.stderr).into());
        }
        let sync = began.elapsed().as_secs_f64();

        let mut host = bench.start(Subject::Kitbag(&["--mode", "search"]), Link::Pipes, &home)?;
        let mut search = |query: &str| -> Result<f64> {
            let began = Instant::now();
            let params = json!({"name": "kitbag__search", "arguments": {"query": query}});
            host.client.request("tools/call", &params)?;
            Ok(began.elapsed().as_secs_f64() * 1e3)
        };
        let first = search(QUERIES[0])?;
        let mut times = Vec::new();
        for query in QUERIES {
            let samples: Result<Vec<_>> = (0..rounds).map(|_| search(query)).collect();
            times.push(median(&mut samples?));
        }
        let status = host.client.request("tools/call", &json!({"name": "kitbag__status"}))?;
        if let Some(warnings) = status["structuredContent"].get("warnings") {
            return Err(warnings.to_string().into());
        }
        let slowest = times.iter().copied().fold(0.0, f64::max);
        let row = [sync, first, median(&mut times), slowest, usage::resident_megabytes(host.pid)];
        println!("| {by} | {} |", row.map(figure).join(" | "));
    }
    Ok(())
}

fn reaches_the_hub((name, _): &(String, String)) -> bool {
    let name = name.to_uppercase();
    name == "HF_ENDPOINT" || name.starts_with("SSL_CERT_") || name.ends_with("_PROXY")
}

//! The first call to an idle toolkit, beside a client that starts the server with `npx` or `uvx`.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::json;

use super::client::{Client, Wire};
use super::common::{Result, median};
use super::compare::figure;
use super::usage;

struct Server {
    runner: &'static str,
    args: &'static [&'static str],
    tool: &'static str,
}

const SERVERS: [Server; 4] = [
    Server {
        runner: "npx",
        args: &["-y", "@modelcontextprotocol/server-filesystem", "."],
        tool: "list_allowed_directories",
    },
    Server {
        runner: "npx",
        args: &["-y", "@modelcontextprotocol/server-memory"],
        tool: "read_graph",
    },
    Server { runner: "uvx", args: &["mcp-server-time"], tool: "get_current_time" },
    Server { runner: "uvx", args: &["mcp-server-git"], tool: "git_status" },
];
/// These rounds install, and fill the caches of bytecode.
const WARM_UP: usize = 2;

/// Needs `npx` and `uvx` on `PATH`, and their indexes.
pub fn run(rounds: usize) -> Result<()> {
    let home = tempfile::Builder::new().prefix("kb").tempdir_in("/tmp")?;
    let home = home.path();
    command(home, "git").args(["init", "--quiet"]).status()?;
    let node = command(home, "node").arg("--version").output()?.stdout;
    println!(
        "### The first call, in ms (CPU), on Node {}\n",
        String::from_utf8_lossy(&node).trim()
    );
    println!(
        "| server | its runner | its runner, offline | kitbag | against the runner | against it offline |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for server in SERVERS {
        let entry = json!({"command": server.runner, "args": server.args});
        fs::write(home.join("settings.json"), json!({"mcpServers": {"s": entry}}).to_string())?;
        let mut samples = <[[Vec<f64>; 2]; 3]>::default();
        for round in 0..WARM_UP + rounds {
            let taken = [
                direct(home, &server, &[])?,
                direct(home, &server, &["--offline"])?,
                idle(home, &server)?,
            ];
            for (samples, taken) in samples.iter_mut().zip(taken).filter(|_| round >= WARM_UP) {
                samples.iter_mut().zip(taken).for_each(|(all, one)| all.push(one));
            }
        }
        let [online, offline, kitbag] = samples.map(|pair| pair.map(|mut it| median(&mut it)));
        let times = [online, offline, kitbag]
            .map(|[all, cpu]| format!("{} ({})", figure(all), figure(cpu)));
        let ratios = [online, offline]
            .map(|[all, cpu]| format!("{:.2} ({:.2})", kitbag[0] / all, kitbag[1] / cpu));
        let name = server.args.iter().find(|arg| arg.contains("server")).unwrap_or(&"");
        println!("| {name} | {} | {} |", times.join(" | "), ratios.join(" | "));
    }
    Ok(())
}

/// From starting the runner to the answer: the time, and the CPU time, in milliseconds.
fn direct(home: &Path, server: &Server, options: &[&str]) -> Result<[f64; 2]> {
    let began = Instant::now();
    let (process, client) = start(command(home, server.runner).args(options).args(server.args))?;
    call(process, client, server.tool, (began, 0.0))
}

/// The same from sending the call to a host that has the toolkit's lists, and has not started it.
fn idle(home: &Path, server: &Server) -> Result<[f64; 2]> {
    let mut serve = command(home, &super::common::kitbag());
    let (process, mut client) = start(serve.args(["serve", "--config", "settings.json"]))?;
    let tool = format!("s__{}", server.tool);
    let began = Instant::now();
    while !client.list()?.contains(&tool) && began.elapsed() < Duration::from_secs(300) {
        std::thread::sleep(Duration::from_millis(100));
    }
    let before = (Instant::now(), usage::cpu_micros(process.id()));
    call(process, client, &tool, before)
}

fn call(
    mut process: Child,
    mut client: Client,
    tool: &str,
    (began, spent): (Instant, f64),
) -> Result<[f64; 2]> {
    let arguments = json!({"timezone": "UTC", "repo_path": "."});
    let result = client.request("tools/call", &json!({"name": tool, "arguments": arguments}));
    let taken =
        [began.elapsed().as_secs_f64() * 1e3, (usage::cpu_micros(process.id()) - spent) / 1e3];
    // They all end with their input.
    drop(client);
    process.wait()?;
    match result? {
        result if result["isError"] == true => Err(format!("{tool}: {result}").into()),
        _ => Ok(taken),
    }
}

fn start(command: &mut Command) -> Result<(Child, Client)> {
    let mut process =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (input, output) =
        process.stdout.take().zip(process.stdin.take()).ok_or("it has no pipes")?;
    let wire = Wire::lines(std::os::fd::OwnedFd::from(input), std::os::fd::OwnedFd::from(output));
    Ok((process, Client::initialize(wire)?))
}

/// Without the variables that would keep Python from caching its bytecode, or share a cache.
fn command(home: &Path, program: &str) -> Command {
    let is_kept = |name: &str| {
        !name.starts_with("PYTHON") && !name.starts_with("XDG_") && !name.contains("CACHE")
    };
    let mut command = Command::new(program);
    command.env_clear().envs(env::vars().filter(|(name, _)| is_kept(name)));
    command.env("HOME", home).env("XDG_RUNTIME_DIR", home).current_dir(home);
    command
}

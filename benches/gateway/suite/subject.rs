//! Starting the things that are measured.

use std::cell::Cell;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Map, json};
use tempfile::TempDir;

use super::client::{Client, Wire};
use super::common::{self, Result};
use super::{echo, relay, usage};

const FASTMCP: &str = "fastmcp==4.2.10";

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Pipes,
    /// What Node gives its children.
    Sockets,
    Http,
}

#[derive(Clone)]
pub struct Peer {
    pub name: String,
    command: String,
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (name, command) = text.split_once('=').ok_or("write NAME=COMMAND")?;
        Ok(Self { name: name.into(), command: command.into() })
    }
}

impl Peer {
    pub fn fastmcp() -> Result<Self> {
        let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-fastmcp");
        let python = environment.join("bin/python");
        let made = python.exists()
            || Command::new("python3").args(["-m", "venv"]).arg(&environment).status()?.success();
        if !(made
            && Command::new(&python)
                .args(["-m", "pip", "install", "-q", FASTMCP])
                .status()?
                .success())
        {
            return Err("FastMCP could not be installed; --no-fastmcp leaves it out".into());
        }
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gateway/suite/fastmcp_proxy.py");
        Ok(Self {
            name: "FastMCP".into(),
            command: shell_words::join(["exec", &python.to_string_lossy(), script]),
        })
    }
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Direct,
    Relay,
    Kitbag(&'a [&'a str]),
    Peer(&'a Peer),
}

pub struct Bench {
    scratch: TempDir,
    program: PathBuf,
    homes: Cell<usize>,
}

/// A home folder with a settings file, which keeps its caches from one start to the next.
pub struct Home {
    pub folder: PathBuf,
    pub tools: usize,
}

pub struct Running {
    pub client: Client,
    /// From starting the process to holding the whole list.
    pub start: Duration,
    pub pid: u32,
    /// Where it listens, if it serves HTTP.
    pub port: u16,
    _processes: Vec<Process>,
}

struct Process(Child);

impl Bench {
    pub fn new() -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("kb").tempdir_in("/tmp")?;
        Ok(Self { scratch, program: std::env::current_exe()?, homes: Cell::new(0) })
    }

    pub fn home(&self, servers: usize, tools_each: usize) -> Result<Home> {
        let folder = self.scratch.path().join(self.homes.replace(self.homes.get() + 1).to_string());
        let entry = json!({"command": self.program, "args": [echo::STDIO, tools_each.to_string()]});
        let servers: Map<_, _> =
            (0..servers).map(|index| (format!("s{index}"), entry.clone())).collect();
        fs::create_dir(&folder)?;
        fs::write(folder.join("settings.json"), json!({"mcpServers": servers}).to_string())?;
        Ok(Home { folder, tools: servers.len() * tools_each })
    }

    pub fn start(&self, subject: Subject<'_>, link: Link, home: &Home) -> Result<Running> {
        let port = free_port()?;
        let own = |args: &[&str]| {
            let mut command = Command::new(&self.program);
            command.args(args);
            command
        };
        let mut processes = Vec::new();
        let mut command = match (subject, link) {
            (Subject::Direct, Link::Http) => own(&[echo::HTTP, &port.to_string()]),
            (Subject::Direct, _) => own(&[echo::STDIO, &home.tools.to_string()]),
            (Subject::Relay, Link::Http) => {
                let behind = free_port()?;
                processes.push(Process(own(&[echo::HTTP, &behind.to_string()]).spawn()?));
                await_port(behind)?;
                own(&[relay::TCP, &port.to_string(), &behind.to_string()])
            }
            (Subject::Relay, _) => own(&[relay::STDIO]),
            (Subject::Kitbag(flags), _) => {
                let mut command = home.kitbag("serve");
                command.args(flags).args((link == Link::Http).then(|| format!("--http={port}")));
                command
            }
            (Subject::Peer(peer), _) => {
                let mut command = home.command("sh");
                command
                    .args(["-c", &peer.command])
                    .env("SETTINGS", home.folder.join("settings.json"));
                command.envs((link == Link::Http).then(|| ("PORT", port.to_string())));
                command
            }
        };
        let wire = connect(&mut command, link, port)?;
        let began = Instant::now();
        let process = Process(command.stderr(Stdio::null()).spawn()?);
        drop(command);
        let pid = process.0.id();
        processes.push(process);
        if link == Link::Http {
            await_port(port)?;
        }
        let client = Client::connect(wire, home.tools)?;
        Ok(Running { client, start: began.elapsed(), pid, port, _processes: processes })
    }
}

impl Home {
    pub fn kitbag(&self, subcommand: &str) -> Command {
        let mut command = self.command(&common::kitbag());
        command.arg(subcommand).arg("--config").arg(self.folder.join("settings.json"));
        command
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("HOME", &self.folder)
            .env("XDG_RUNTIME_DIR", &self.folder)
            .current_dir(&self.folder);
        command
    }
}

fn connect(command: &mut Command, link: Link, port: u16) -> Result<Wire> {
    let pair = || -> Result<(OwnedFd, OwnedFd)> {
        Ok(match link {
            Link::Sockets => UnixStream::pair().map(|(a, b)| (a.into(), b.into()))?,
            _ => std::io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        })
    };
    if link == Link::Http {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        return Ok(Wire::http(port));
    }
    let ((its_input, our_output), (our_input, its_output)) = (pair()?, pair()?);
    command.stdin(its_input).stdout(its_output);
    Ok(Wire::lines(our_input, our_output))
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn await_port(port: u16) -> Result<()> {
    let began = Instant::now();
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        if began.elapsed() > Duration::from_secs(60) {
            return Err(format!("nothing listens on port {port}").into());
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    Ok(())
}

impl Drop for Process {
    fn drop(&mut self) {
        // A peer's shell may have children. Echo servers end with their input.
        for pid in
            usage::gateway_processes(self.0.id()).into_iter().filter(|pid| *pid != self.0.id())
        {
            if !usage::command_line(pid).contains("kitbag") {
                let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
            }
        }
        let _ = (self.0.kill(), self.0.wait());
    }
}

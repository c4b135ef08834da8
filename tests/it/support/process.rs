//! Processes that a test starts, and a look at their trees.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{PATIENCE, Run};

/// A running child. Dropping it ends it, and a failing test shows what it printed.
pub struct Process {
    child: Mutex<Child>,
    printed: Arc<Mutex<String>>,
}

impl Process {
    /// Collects both of its output streams.
    pub fn spawn(command: &mut Command) -> Self {
        let (process, stdin, stdout) = Self::spawn_piped(command);
        drop(stdin);
        process.collect(stdout);
        process
    }

    /// Collects its stderr, and hands over the other two pipes.
    pub fn spawn_piped(command: &mut Command) -> (Self, ChildStdin, ChildStdout) {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Self::spawn_as_is(command);
        let child = process.child.get_mut().unwrap();
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        process.collect(stderr.unwrap());
        (process, stdin.unwrap(), stdout.unwrap())
    }

    pub fn spawn_as_is(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {}: {error}", command.get_program().display())
        });
        Self { child: Mutex::new(child), printed: Arc::default() }
    }

    fn collect(&self, stream: impl Read + Send + 'static) {
        let printed = self.printed.clone();
        thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                *printed.lock().unwrap() += &(String::from_utf8_lossy(&line) + "\n");
            }
        });
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn printed(&self) -> String {
        self.printed.lock().unwrap().clone()
    }

    /// Does nothing once it has been reaped, when its id may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(child.id().try_into().unwrap()), signal).unwrap();
        }
    }

    pub fn exited(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        self.wait_at_most(PATIENCE * 3).expect("the process should have exited")
    }

    fn wait_at_most(&self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while self.exited().is_none() && start.elapsed() < limit {
            thread::sleep(Duration::from_millis(5));
        }
        self.exited()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
        if self.wait_at_most(Duration::from_secs(2)).is_none() {
            self.signal(Signal::SIGKILL);
            self.wait_at_most(PATIENCE);
        }
        if thread::panicking() && !self.printed().is_empty() {
            eprintln!("--- process {} printed:\n{:.8000}", self.pid(), self.printed());
        }
    }
}

/// Every process that is not a zombie, as (id, parent, resident KiB).
fn table() -> Vec<(u32, u32, u64)> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,rss=,stat="]).run().ok().stdout;
    let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [pid, parent, rss, state] if !state.starts_with('Z') => {
            Some((pid.parse().ok()?, parent.parse().ok()?, rss.parse().ok()?))
        }
        _ => None,
    };
    listing.lines().filter_map(row).collect()
}

pub fn is_alive(pid: u32) -> bool {
    table().iter().any(|row| row.0 == pid)
}

#[track_caller]
pub fn wait_for_end(pid: u32) {
    super::wait_until(&format!("process {pid} to end"), || !is_alive(pid));
}

pub fn descendants(pid: u32) -> Vec<u32> {
    let table = table();
    let mut tree = vec![pid];
    let mut next = 0;
    while let Some(&parent) = tree.get(next) {
        tree.extend(table.iter().filter(|row| row.1 == parent).map(|row| row.0));
        next += 1;
    }
    tree.split_off(1)
}

pub fn resident_kib(pid: u32) -> u64 {
    table().iter().find(|row| row.0 == pid).expect("the process should be alive").2
}

pub fn open_descriptors(pid: u32) -> usize {
    if cfg!(target_os = "linux") {
        std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
    } else {
        Command::new("lsof").args(["-p", &pid.to_string()]).run().stdout.lines().count()
    }
}

//! A small shell script that outlives the host just long enough to end the host's process groups.
//!
//! It learns of the host's death, even by SIGKILL, when its pipe from the host closes. It knows
//! only groups, so a process that has moved to a group or session of its own is out of its reach.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use super::{open_files, toolkit_mark};

const SHELL: &str = "/bin/sh";

/// Spawns a process that has work to do after the host's death. It gets a session of its own, so
/// that no signal to the host's group reaches it, and no watchdog ends it. It has a toolkit's mark.
pub fn spawn_unwatched(command: &mut Command, is_isolated: bool) -> io::Result<Child> {
    toolkit_mark::apply(command, is_isolated);
    let leave = || -> io::Result<()> { Ok(nix::unistd::setsid().map(drop)?) };
    // SAFETY: between fork and exec it makes one system call.
    unsafe { command.pre_exec(leave) };
    command.spawn()
}

#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    shell: Option<Shell>,
    /// The groups that are alive, by their numbers. If someone kills the shell, its successor is
    /// told of these.
    groups: BTreeMap<u64, u32>,
    last_number: u64,
}

struct Shell {
    process: Child,
    pipe: Arc<PipeWriter>,
}

impl Watchdog {
    /// Raises the host's limit on open files. The shell starts with the first process.
    pub fn new() -> Self {
        open_files::raise_limit();
        Self::default()
    }

    /// Spawns `command` with a toolkit's mark, and returns the child and the number under which its
    /// group is watched.
    ///
    /// The child gets a session of its own, so that it leads a group and cannot stop for a prompt
    /// on the user's terminal. Whatever `confine` adds to the command runs after that, since a
    /// sandbox may forbid a new session.
    pub fn spawn(
        &self,
        command: &mut Command,
        is_isolated: bool,
        confine: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> io::Result<(Child, u64)> {
        toolkit_mark::apply(command, is_isolated);
        let mut state = self.0.lock();
        let pipe = state.pipe()?;
        state.last_number += 1;
        let number = state.last_number;
        // The child reports its own group before exec. If the host did that, it could die between
        // the spawn and the report.
        let report = move || {
            let group = nix::unistd::setsid()?;
            let mut line = io::Cursor::new([0; 48]);
            writeln!(line, "+ {number} {group}")?;
            (&*pipe).write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(report) };
        confine(command)?;
        open_files::restore_limit_in(command);
        let child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                state.forget(number);
                return Err(error);
            }
        };
        if let Some(group) = child.id() {
            state.groups.insert(number, group);
        }
        Ok((child, number))
    }

    /// Stops watching a group. Call this once the group is gone, since its id can then be given to
    /// an unrelated one.
    pub fn forget(&self, number: u64) {
        self.0.lock().forget(number);
    }
}

impl State {
    /// The pipe to the shell, which is started if there is none or it has died.
    fn pipe(&mut self) -> io::Result<Arc<PipeWriter>> {
        if let Some(shell) = self.live_shell() {
            return Ok(shell.pipe.clone());
        }
        let shell = Shell::start().map_err(|error| {
            io::Error::other(format!("/bin/sh, which cleans up after kitbag, failed: {error}"))
        })?;
        for (number, group) in &self.groups {
            shell.send(&format!("+ {number} {group}\n"));
        }
        Ok(self.shell.insert(shell).pipe.clone())
    }

    fn live_shell(&mut self) -> Option<&Shell> {
        let shell = self.shell.as_mut()?;
        match shell.process.try_wait() {
            Ok(None) => Some(shell),
            Ok(Some(_)) | Err(_) => None,
        }
    }

    fn forget(&mut self, number: u64) {
        self.groups.remove(&number);
        if let Some(shell) = self.live_shell() {
            shell.send(&format!("- {number}\n"));
        }
    }
}

impl Shell {
    fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let path = format!("/usr/bin:/bin:{}", env::var("PATH").unwrap_or_default());
        let process = Command::new(SHELL)
            .args(["-c", "eval \"$SCRIPT\"", "kitbag-keeper"])
            .env_clear()
            .envs([("PATH", path.as_str()), ("SCRIPT", include_str!("watchdog.sh"))])
            .current_dir("/")
            .process_group(0)
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, pipe: Arc::new(writer) })
    }

    /// Sends one line to the shell. Errors are ignored, since a shell that has died is replaced at
    /// the next spawn.
    fn send(&self, line: &str) {
        let _ = (&*self.pipe).write_all(line.as_bytes());
    }
}

//! Starting the engines' processes.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::OnceLock;

use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Diagnostic;
use crate::platform::process::{set_listed_name, start_in_own_group};

/// Given as its only argument, this makes the `kitbag` command an engine.
pub const ENGINE_FLAG: &str = "--as-script-engine";
/// At most this many engines run at once, which bounds their total memory. Further scripts wait.
const MOST_ENGINES: usize = 32;

pub struct Engines {
    program: OnceLock<PathBuf>,
    room: Semaphore,
}

/// A running engine. Dropping this kills the process, and lets a waiting script start.
pub struct RunningEngine<'a> {
    pub process: Child,
    _turn: SemaphorePermit<'a>,
}

impl Default for Engines {
    fn default() -> Self {
        Self { program: OnceLock::new(), room: Semaphore::new(MOST_ENGINES) }
    }
}

impl Engines {
    /// Sets the path of the `kitbag` command. No script can run until this has been called.
    pub fn set_program(&self, program: PathBuf) {
        let _ = self.program.set(program);
    }

    pub async fn start(&self) -> Result<(RunningEngine<'_>, ChildStdin, ChildStdout), Diagnostic> {
        check_support()?;
        let failure = || Diagnostic::new("the script's engine could not start");
        let program = self.program.get().ok_or_else(failure)?;
        let turn = self.room.acquire().await.map_err(|_| failure())?;
        let mut command = Command::new(program);
        set_listed_name(command.as_std_mut(), "kitbag");
        command.arg(ENGINE_FLAG).current_dir("/").env_clear();
        if let Some(zone) = std::env::var_os("TZ") {
            command.env("TZ", zone);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // The engine gets its own process group, so that a signal to the host's group, which makes
        // the host drain, does not kill a running script.
        start_in_own_group(command.as_std_mut());
        let spawned = command.kill_on_drop(true).spawn();
        let mut process = spawned.map_err(|error| failure().cause(error))?;
        let input = process.stdin.take().ok_or_else(failure)?;
        let output = process.stdout.take().ok_or_else(failure)?;
        Ok((RunningEngine { process, _turn: turn }, input, output))
    }
}

/// Fails in a build that has no engine.
pub fn check_support() -> Result<(), Diagnostic> {
    if cfg!(feature = "scripts") {
        return Ok(());
    }
    Err(Diagnostic::new("this kitbag was built without the feature `scripts`")
        .hint("install it with its default features"))
}

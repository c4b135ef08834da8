//! A running process tree. A task of its own looks after it, and the [`Child`] handle only hears of
//! its end and asks it to stop.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::container::{ContainerKeeper, MarkedRun};
use super::isolation::{Member, Start};
use super::stderr::StderrTail;
use super::{Command, Exit, Log, Watchdog, sandbox};
use crate::Diagnostic;
use crate::platform::pipe;
use crate::platform::process::{pass_on_locks, unknown_status};
use crate::platform::process_group::ProcessGroup;
use crate::platform::{links, programs};

/// How long a toolkit may take to exit by itself once its stdin is closed.
const STDIN_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the end of stderr, which a grandchild may hold open.
const STDERR_GRACE: Duration = Duration::from_millis(200);

/// Dropping a `Child` ends its process tree in the background.
pub struct Child {
    /// Gets a value when the first process has exited. It closes when the task ends, which is once
    /// the whole tree is gone.
    exit: watch::Receiver<Option<Exit>>,
    tail: StderrTail,
    /// Cancelling or dropping this asks the task to end the tree.
    stop: DropGuard,
    group: ProcessGroup,
}

/// Starts a toolkit, with its stderr going to `log`.
pub fn spawn(
    command: &Command,
    watchdog: &Watchdog,
    log: &Log,
) -> Result<(Child, pipe::Writer, pipe::Reader), Diagnostic> {
    let connect = || {
        let (stdin, its_input) = pipe::to_child()?;
        let (stdout, its_output) = pipe::from_child()?;
        let run = MarkedRun::of(command)?;
        let keeper = run.as_ref().map(MarkedRun::start_keeper).transpose()?;
        let command = run.as_ref().map_or(command, |run| &run.command);
        Ok((start(command, watchdog, log, Some((its_input, its_output)), keeper)?, stdin, stdout))
    };
    connect().map_err(|error| command.explain(&error))
}

/// Runs an installer or a build to its end, with no input and all its output going to `log`.
pub async fn run(command: &Command, watchdog: &Watchdog, log: &Log) -> Result<Exit, Diagnostic> {
    let child =
        start(command, watchdog, log, None, None).map_err(|error| command.explain(&error))?;
    let mut killer = KillOnDrop(command.kill_on_drop.then_some(child.group));
    let exit = child.exited().await;
    killer.0 = None;
    // Anything that a confined installer has left running could still change the install, so this
    // waits until its whole tree is gone.
    if command.confinement.is_some() {
        child.stop().await;
    }
    Ok(exit)
}

/// Kills a process group when it is dropped. A cancelled future drops this before its callers'
/// folders, whereas a request to end would take effect only after those are gone.
struct KillOnDrop(Option<ProcessGroup>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            group.kill();
        }
    }
}

impl Child {
    /// Waits until the first process has exited. Any processes that it leaves behind in its group
    /// are then ended.
    pub fn exited(&self) -> impl Future<Output = Exit> + Send + use<> {
        let mut exit = self.exit.clone();
        let tail = self.tail.clone();
        async move {
            let known = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
            known.unwrap_or_else(|| Exit { status: unknown_status(), stderr: tail.text() })
        }
    }

    /// The last lines that the tree has written to stderr so far, with secrets masked.
    pub fn stderr(&self) -> String {
        self.tail.text()
    }

    /// Ends the tree, and waits until it is gone. The caller should have closed stdin. The process
    /// gets a moment to exit by itself, and is then terminated.
    pub fn stop(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stop.token().cancel();
        let mut exit = self.exit.clone();
        async move { while exit.changed().await.is_ok() {} }
    }
}

/// Spawns the process, and the task that looks after it. Without `stdio`, the process has no input,
/// and its stdout goes where its stderr does.
fn start(
    command: &Command,
    watchdog: &Watchdog,
    log: &Log,
    stdio: Option<(io::PipeReader, io::PipeWriter)>,
    keeper: Option<ContainerKeeper>,
) -> io::Result<Child> {
    let (diagnostics, writer) = pipe::from_child()?;
    let grace = if stdio.is_some() { STDIN_GRACE } else { Duration::ZERO };
    let tail = StderrTail::new(log);
    let confine = |process: &mut tokio::process::Command| {
        if let Some(confinement) = &command.confinement {
            sandbox::confine(process, confinement, &tail)?;
        }
        // This comes after the sandbox, which marks every descriptor to be closed at exec.
        pass_on_locks(process.as_std_mut(), command.locks.clone());
        Ok(())
    };
    let path = command.env.get("PATH").map(String::as_str);
    let (program, first_args) = programs::file_to_start(&command.program, path);
    let finish = |mut process: tokio::process::Command| {
        process.args(first_args);
        process.args(&command.args).current_dir(&command.cwd).env_clear().envs(&command.env);
        match stdio {
            Some((stdin, stdout)) => process.stdin(stdin).stdout(stdout),
            None => process.stdin(Stdio::null()).stdout(output_of(command, &writer)?),
        };
        process.stderr(writer);
        let is_isolated = command.isolation.is_some() || command.confinement.is_some();
        watchdog.spawn(&mut process, is_isolated, confine)
    };
    let start = Start {
        program: &program,
        working_dir: &command.cwd,
        grants: command.confinement.as_ref().map(|it| it.grants.as_slice()),
    };
    let ((mut leader, number), member) = match &command.isolation {
        Some(isolation) => {
            let (spawned, member) = isolation.spawn(&start, finish)?;
            (spawned, Some(member))
        }
        None => (finish(tokio::process::Command::new(&program))?, None),
    };
    let group = ProcessGroup::led_by(&leader).ok_or_else(|| io::Error::other("it has no group"))?;

    let stopping = CancellationToken::new();
    let stop = stopping.clone().drop_guard();
    let (exit_sender, exit) = watch::channel(None);
    let mut stderr_task = tokio::spawn(tail.clone().follow(diagnostics));
    let last_lines = tail.clone();
    let locks = command.locks.clone();
    let log = log.clone();
    let watchdog = watchdog.clone();
    tokio::spawn(async move {
        let grace_over = async {
            stopping.cancelled().await;
            sleep(grace).await;
        };
        let must_be_ended = tokio::select! {
            _ = leader.wait() => false,
            () = grace_over => true,
            why = broken_isolation(member.as_ref()) => {
                last_lines.note(&format!("kitbag: stopping it, since {why}"));
                true
            }
        };
        if must_be_ended {
            group.terminate(&mut leader).await;
        }
        let status = leader.try_wait().ok().flatten().unwrap_or_else(unknown_status);
        let _ = timeout(STDERR_GRACE, &mut stderr_task).await;
        let _ = timeout(STDERR_GRACE, log.flush()).await;
        exit_sender.send_replace(Some(Exit { status, stderr: last_lines.text() }));
        if !must_be_ended {
            group.terminate(&mut leader).await;
        }
        stderr_task.abort();
        watchdog.forget(number);
        if let Some(keeper) = keeper {
            keeper.stop_container().await;
        }
        // The locks are released first, so that whoever waits for the tree to be gone finds them
        // free.
        drop(locks);
        drop(exit_sender);
    });
    Ok(Child { exit, tail, stop, group })
}

/// Opens the place for the stdout of a command that is only run to its end.
fn output_of(command: &Command, stderr: &io::PipeWriter) -> io::Result<Stdio> {
    let Some(file) = &command.output_file else { return Ok(stderr.try_clone()?.into()) };
    Ok(links::no_follow_options().write(true).create(true).truncate(true).open(file)?.into())
}

async fn broken_isolation(member: Option<&Member>) -> &'static str {
    match member {
        Some(member) => member.broken().await,
        None => std::future::pending().await,
    }
}

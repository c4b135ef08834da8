//! Starting the guard, and the guard's main loop.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, thread};

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::sync::CancellationToken;

use super::judge::Judge;
use crate::process::kernel::descriptors;
use crate::process::kernel::notify::{Answer, Listener};

/// Given as its only argument, this makes the `kitbag` command a guard.
const FLAG: &str = "--as-isolation-guard";
/// By default, a socket accepts no message that is longer than this.
const LONGEST_MESSAGE: usize = 256 << 10;

/// Whether this program acts as a guard when it is given [`FLAG`]. A program that embeds the
/// library does not, so its guard is a thread.
static PROGRAM_CAN_GUARD: AtomicBool = AtomicBool::new(false);

pub struct Guard {
    /// Each new process sends its seccomp listener to the guard through this socket.
    pub socket: OwnedFd,
    pub ended: CancellationToken,
}

impl Guard {
    /// Returns this host's guard. It starts one if there is none, or if the last has been killed.
    pub fn running() -> io::Result<Arc<Self>> {
        static GUARD: Mutex<Option<Arc<Guard>>> = Mutex::new(None);
        let mut guard = GUARD.lock();
        match &*guard {
            Some(running) if !running.ended.is_cancelled() => Ok(running.clone()),
            _ => Ok(guard.insert(Arc::new(Self::start()?)).clone()),
        }
    }

    fn start() -> io::Result<Self> {
        let (socket, its_socket) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        let ended = CancellationToken::new();
        let end_notice = ended.clone().drop_guard();
        let thread = thread::Builder::new().name("guard".into());
        if PROGRAM_CAN_GUARD.load(Ordering::Relaxed) {
            let mut process = command(its_socket).spawn()?;
            thread.spawn(move || {
                let _cancels_when_done = end_notice;
                process.wait()
            })?;
        } else {
            thread.spawn(move || {
                let _cancels_when_done = end_notice;
                serve(its_socket)
            })?;
        }
        Ok(Self { socket, ended })
    }
}

fn command(socket: OwnedFd) -> Command {
    // This path leads to the running program even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("kitbag").arg(FLAG).env_clear().current_dir("/");
    command.stdin(socket).stdout(Stdio::null()).stderr(Stdio::null());
    // The guard ignores the signals that end a host. They are often sent to all its processes at
    // once, and the toolkits still need the guard in order to save their files.
    let outlast_the_host = || {
        nix::unistd::setsid()?;
        for ending in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM] {
            // SAFETY: no handler is installed.
            unsafe { signal(ending, SigHandler::SigIgn) }?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec it only makes system calls.
    unsafe { command.pre_exec(outlast_the_host) };
    command
}

/// The `kitbag` command calls this first. If it was started as a guard, this does the guard's work
/// and returns the exit code.
pub fn run_guard_if_asked() -> Option<ExitCode> {
    PROGRAM_CAN_GUARD.store(true, Ordering::Relaxed);
    if env::args_os().nth(1)? != FLAG {
        return None;
    }
    let served = nix::unistd::dup(io::stdin()).map_err(io::Error::from).and_then(serve);
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Does the guard's work. It returns once the host has closed the socket and every guarded process
/// is gone.
fn serve(socket: OwnedFd) -> io::Result<()> {
    SockRef::from(&socket).set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let tasks = LocalSet::new();
    let admitted = tasks.block_on(&runtime, admit_all(socket));
    runtime.block_on(tasks);
    admitted
}

async fn admit_all(socket: OwnedFd) -> io::Result<()> {
    // SAFETY: an `OwnedFd` is the same open descriptor until it is dropped.
    let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
    let mut message = vec![0; LONGEST_MESSAGE];
    loop {
        let receiving =
            socket.async_io(Interest::READABLE, |it| descriptors::receive(it, &mut message));
        let (received, length) = receiving.await?;
        if length == 0 {
            return Ok(());
        }
        if let Ok([listener, reports]) = <[OwnedFd; 2]>::try_from(received) {
            spawn_local(answer_all(listener, Judge::decode(&message[..length]), reports.into()));
        }
    }
}

/// Answers the stopped calls of one process tree, until its last process is gone.
async fn answer_all(listener: OwnedFd, judge: Judge, reports: UnixDatagram) -> io::Result<()> {
    let listener = Listener::new(listener)?;
    while let Some(call) = listener.next().await? {
        match judge.refusal(&call) {
            None => call.answer(Ok(Answer::Continue)),
            Some(refusal) => {
                let _ = reports.send(
                    &[&[refusal.is_git.into()], refusal.path.as_os_str().as_bytes()].concat(),
                );
                call.answer(Err(Errno::EROFS.into()));
            }
        }
        // One busy process must not keep the others waiting.
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

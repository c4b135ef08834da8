//! Starting a single process, asking about one, and reading how it ended.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};

use crate::platform::LockedFile;

/// A lock that a child can inherit, together with whatever owns it.
pub type InheritedLock = Arc<dyn AsRef<LockedFile> + Send + Sync>;

/// Runs a program's `main` with a stack of the size that the main thread has on Linux.
pub fn run_with_full_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    main()
}

/// Keeps the system from opening a window for the child, as Windows would. The two functions below
/// include this, and a command takes only one of the three.
pub fn start_without_window(_command: &mut Command) {}

/// Keeps the signals that are sent to this process's group, such as Ctrl-C, from the child.
pub fn start_in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// Detaches the child from this process's terminal and group, so that it can outlive both.
pub fn start_detached(command: &mut Command) {
    let detach = || {
        setsid()?;
        Ok(())
    };
    // SAFETY: between fork and exec it makes one system call, which is async-signal-safe.
    unsafe { command.pre_exec(detach) };
}

/// Has lists of processes show the child as `name`, and not by the path of its program.
pub fn set_listed_name(command: &mut Command, name: &str) {
    command.arg0(name);
}

/// Has the child inherit the locks, so that they last as long as it does even if this process is
/// killed.
pub fn pass_on_locks(command: &mut Command, locks: Vec<InheritedLock>) {
    let keep_open = move || {
        for lock in &locks {
            let lock: &LockedFile = (**lock).as_ref();
            fcntl(lock.file(), FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec it only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(keep_open) };
}

/// Remembers the process that started this one, in order to notice its end.
#[cfg(feature = "scripts")]
pub struct Parent(u32);

#[cfg(feature = "scripts")]
impl Parent {
    pub fn of_this_process() -> Self {
        Self(std::os::unix::process::parent_id())
    }

    pub fn is_alive(&self) -> bool {
        // The system gives an orphan a new parent.
        std::os::unix::process::parent_id() == self.0
    }
}

/// Whether it is certain that no process has this id.
pub fn has_ended(id: u32) -> bool {
    match i32::try_from(id) {
        // No signal is sent. The id 0 would ask about this process's group, and 1 never ends.
        Ok(id) if id > 1 => kill(Pid::from_raw(id), None) == Err(Errno::ESRCH),
        _ => false,
    }
}

/// Whether the process has been stopped, as by Ctrl-Z or a debugger.
pub async fn is_suspended(id: u32) -> bool {
    state_of(id).await.is_some_and(|state| state.trim().starts_with(['T', 't']))
}

/// Returns text that begins with the letter that `ps` shows as the process's state.
async fn state_of(id: u32) -> Option<String> {
    if cfg!(target_os = "linux") {
        // The state follows the program's name, which is in parentheses and may contain some.
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        return Some(stat.rsplit_once(')')?.1.to_owned());
    }
    let mut ps = tokio::process::Command::new("/bin/ps");
    let listing = ps.args(["-o", "stat=", "-p", &id.to_string()]).output().await.ok()?;
    String::from_utf8(listing.stdout).ok()
}

/// What a user types to end a process.
pub fn command_to_end(id: u32) -> String {
    format!("kill {id}")
}

/// A status of failure that stands in for one that was lost. That happens when a program that
/// embeds kitbag ignores SIGCHLD.
pub fn unknown_status() -> ExitStatus {
    ExitStatus::from_raw(255 << 8)
}

/// The name of the signal that ended a process, if one did.
pub fn fatal_signal(status: ExitStatus) -> Option<&'static str> {
    Some(Signal::try_from(status.signal()?).ok()?.as_str())
}

/// Whether a process was ended with no chance to react, as the system does when memory runs out.
pub fn was_killed_outright(status: ExitStatus) -> bool {
    status.signal() == Some(Signal::SIGKILL as i32)
}

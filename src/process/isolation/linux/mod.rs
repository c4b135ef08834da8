//! Isolation on Linux.
//!
//! A process gets a mount namespace of its own (`namespace.rs`), in which the protected paths are
//! covered or read-only (`mounts.rs`). Everything else is the real file system, so the process
//! never sees a stale copy. Only an existing file can be mounted on, so a guard refuses to create
//! the protected files that do not exist yet (`guard/`).

mod guard;
mod mounts;
mod namespace;
mod proof;
mod watch;

use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;

pub use guard::{Reports, run_guard_if_asked};
use parking_lot::Mutex;
pub use proof::{prove, remedy, support};
use tokio::process::Child;
use tokio_util::sync::CancellationToken;
pub use watch::{Events, Watch};

use self::mounts::{FixedFolders, Mounts};
use self::namespace::{IsolationSetup, Namespaces, in_child};
use super::Start;
use super::rules::Rules;
use crate::process::kernel::descriptors;

/// A running process's isolation.
pub struct Isolated {
    /// A descriptor of the first process, through which its namespaces are joined for repairs. It
    /// is `None` if this system gives no namespaces.
    process: Option<(OwnedFd, Namespaces)>,
    fixed: Mutex<FixedFolders>,
    /// This is cancelled when the guard that answers the process's system calls has ended.
    guard_ended: Option<CancellationToken>,
}

/// Starts a process with as much of isolation as this machine has been seen to give.
pub fn spawn<T>(
    start: &Start,
    rules: &Rules,
    reports: &Reports,
    finish: impl FnOnce(tokio::process::Command) -> io::Result<(Child, T)>,
) -> io::Result<(Child, T, Isolated)> {
    let mechanisms = prove()?.mechanisms;
    // A sandboxed process gets no guard. Its sandbox already refuses new files in a harness, and
    // may need the only seccomp listener that a process can have.
    let needs_guard = mechanisms.has_guard && start.grants.is_none() && guard::is_needed(rules);
    let guarded = if needs_guard { Some(guard::GuardSetup::new(rules, reports)?) } else { None };
    let guard_ended = guarded.as_ref().map(guard::GuardSetup::guard_ended);
    // This is noted before the mounts are planned. A folder that appears in between is then fixed
    // twice, which is harmless, and not missed.
    let fixed = Mutex::new(FixedFolders::of(rules));
    let setup = IsolationSetup::new(mechanisms, rules, start.working_dir, guarded)?;

    let mut process = tokio::process::Command::new(start.program);
    // SAFETY: everything is built beforehand; `enter` only makes system calls.
    unsafe { process.pre_exec(move || setup.enter().map_err(mark_failure)) };
    let (child, more) = finish(process).map_err(explain)?;

    let mut isolated = Isolated { process: None, fixed, guard_ended };
    if let Some(namespaces) = mechanisms.namespaces
        && let Some(id) = child.id()
    {
        isolated.process = Some((descriptors::open_process(id as i32)?, namespaces));
    }
    Ok((child, more, isolated))
}

impl Isolated {
    /// Restores each mount that was lost when its file was replaced, and adds mounts for new files.
    pub fn apply_again(&self, rules: &Rules) -> io::Result<()> {
        let Some((process, namespaces)) = &self.process else { return Ok(()) };
        let namespaces = *namespaces;
        let now_fixed = FixedFolders::of(rules);
        let mounts = Mounts::for_repair(rules, &self.fixed.lock())?;
        let process = process.try_clone()?;
        let repaired = in_child(move || {
            namespaces.join(&process)?;
            mounts.apply()
        });
        match repaired {
            // The process has ended, so there is nothing to repair.
            Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => Ok(()),
            Err(error) => Err(error),
            Ok(()) => {
                *self.fixed.lock() = now_fixed;
                Ok(())
            }
        }
    }

    /// Waits until the process's guard has ended, after which the process can create no file.
    pub async fn broken(&self) -> &'static str {
        match &self.guard_ended {
            Some(ended) => ended.cancelled().await,
            None => pending().await,
        }
        "the process that guards its isolation has been killed"
    }
}

/// A child that fails before its exec can report only an error number. This offset is added to the
/// number if isolation failed, so that the failure is not blamed on the program.
const ISOLATION_FAILED: i32 = 1 << 16;

fn mark_failure(error: io::Error) -> io::Error {
    io::Error::from_raw_os_error(ISOLATION_FAILED + error.raw_os_error().unwrap_or(nix::libc::EIO))
}

fn explain(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(number) if number > ISOLATION_FAILED => {
            let cause = io::Error::from_raw_os_error(number - ISOLATION_FAILED);
            io::Error::other(format!(
                "it could not be isolated: {cause}. To run it without, set `\"isolate\": false`"
            ))
        }
        _ => error,
    }
}

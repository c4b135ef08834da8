//! Refuses to create a protected file that does not exist yet, such as `settings.local.json` in a
//! folder where the toolkit may create files of its own.
//!
//! seccomp stops each system call that adds or removes a name (`calls.rs`), and the guard lets it
//! go on or fails it (`judge.rs`). A process whose guard is gone can create no file at all. So the
//! guard is a process of its own (`service.rs`), which outlives its host for as long as any process
//! that it guards does.

mod calls;
mod judge;
mod service;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use nix::libc;
use seccompiler::BpfProgram;
pub use service::run_guard_if_asked;
use tokio_util::sync::CancellationToken;

use self::judge::Judge;
use self::service::Guard;
use crate::process::isolation::refusal::Refusal;
use crate::process::isolation::rules::{Access, Rules};
use crate::process::kernel::descriptors;
use crate::process::kernel::notify::{self, Interruption};

/// Whether the mounts leave any place where a protected file could be created.
pub fn is_needed(rules: &Rules) -> bool {
    let is_read_only_file =
        |(path, rule): (&PathBuf, &Access)| *rule == Access::ReadOnly && !path.is_dir();
    !rules.open_harnesses.is_empty() || rules.paths.iter().any(is_read_only_file)
}

/// What a new process needs to put itself under the guard.
pub struct GuardSetup {
    guard: Arc<Guard>,
    without_io_uring: BpfProgram,
    filter: BpfProgram,
    /// The rules, as the guard reads them.
    message: Vec<u8>,
    reports: OwnedFd,
}

impl GuardSetup {
    pub fn new(rules: &Rules, reports: &Reports) -> io::Result<Self> {
        Ok(Self {
            guard: Guard::running()?,
            without_io_uring: calls::without_io_uring().map_err(io::Error::other)?,
            filter: calls::filter().map_err(io::Error::other)?,
            message: Judge::encode(rules),
            reports: reports.sender()?,
        })
    }

    pub fn guard_ended(&self) -> CancellationToken {
        self.guard.ended.clone()
    }

    /// Puts the calling process under the guard. It only makes system calls, so it can run between
    /// fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.without_io_uring)
            .map_err(|_| io::Error::last_os_error())?;
        let listener = notify::install(&self.filter, Interruption::Deferred)
            .or_else(|_| notify::install(&self.filter, Interruption::Allowed))?;
        let handed_over = [listener.as_fd(), self.reports.as_fd()];
        descriptors::send(&handed_over, &self.message, &self.guard.socket)
    }
}

/// The socket pair over which the guard reports what it has refused. A report is one byte that says
/// whether the caller was git, and then the path. It is sent before the system call is answered, so
/// it has arrived by the time that the toolkit replies.
#[derive(Default)]
pub struct Reports(OnceLock<(UnixDatagram, UnixDatagram)>);

impl Reports {
    pub fn take(&self) -> Vec<Refusal> {
        let Some((receiver, _)) = self.0.get() else { return Vec::new() };
        let mut refusals = BTreeSet::new();
        while descriptors::waiting_bytes(receiver).is_ok_and(|waiting| waiting > 0) {
            let mut report = [0; 1 + libc::PATH_MAX as usize];
            let Ok(length @ 1..) = receiver.recv(&mut report) else { break };
            let path = OsStr::from_bytes(&report[1..length]).into();
            refusals.insert(Refusal { path, is_git: report[0] == 1 });
        }
        refusals.into_iter().collect()
    }

    fn sender(&self) -> io::Result<OwnedFd> {
        let (_, sender) = match self.0.get() {
            Some(pair) => pair,
            None => {
                let (receiver, sender) = UnixDatagram::pair()?;
                receiver.set_nonblocking(true)?;
                sender.set_nonblocking(true)?;
                self.0.get_or_init(|| (receiver, sender))
            }
        };
        Ok(sender.try_clone()?.into())
    }
}

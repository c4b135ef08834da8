//! How a process ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;

#[derive(Clone, Debug)]
pub struct Exit {
    pub status: ExitStatus,
    /// Its last lines, masked.
    pub stderr: String,
}

impl Exit {
    /// Stands in when the status is lost, as it is when an embedding program ignores SIGCHLD.
    pub(super) fn unknown_status() -> ExitStatus {
        ExitStatus::from_raw(255 << 8)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status.code(), self.status.signal().map(Signal::try_from)) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (None, Some(Ok(signal))) => write!(f, "was killed by {signal}"),
            (None, _) => write!(f, "ended with {}", self.status),
        }
    }
}

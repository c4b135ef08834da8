//! How a process ended.

use std::fmt;
use std::process::ExitStatus;

use crate::platform::process::fatal_signal;

#[derive(Clone, Debug)]
pub struct Exit {
    pub status: ExitStatus,
    /// The last lines of the process's stderr, with secrets masked.
    pub stderr: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status.code(), fatal_signal(self.status)) {
            (_, Some(signal)) => write!(f, "was killed by {signal}"),
            (Some(code), None) => write!(f, "exited with status {code}"),
            (None, None) => write!(f, "ended with {}", self.status),
        }
    }
}

//! Requests from outside that would end this process.

use std::io;

use futures_util::future::select_all;
use nix::sys::signal::{SigSet, Signal::SIGXFSZ};
use tokio::signal::unix::{self, SignalKind};

pub use crate::platform::types::Signal;

/// Creating this installs handlers, so its signals no longer end the process, even after it is
/// dropped.
pub struct SignalListener(Vec<unix::Signal>);

impl SignalListener {
    /// `signals` must not be empty.
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let listen = |signal: &Signal| {
            unix::signal(match signal {
                Signal::Interrupt => SignalKind::interrupt(),
                Signal::Terminate => SignalKind::terminate(),
                Signal::Hangup => SignalKind::hangup(),
            })
        };
        Ok(Self(signals.iter().map(listen).collect::<io::Result<_>>()?))
    }

    /// Waits for any of the signals. It returns at once if one has come since the last call.
    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Makes this thread's writes fail when they pass the limit on a file's size (`ulimit -f`). By
/// default, such a write ends the whole process.
pub fn survive_file_size_limit() {
    let _ = SigSet::from(SIGXFSZ).thread_block();
}

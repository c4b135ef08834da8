//! Turning Ctrl-C into an error, so that a command can undo what it has half done.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Diagnostic;

/// From its making, these signals no longer end the process.
pub struct Interrupts([Signal; 3]);

impl Interrupts {
    pub fn listen() -> Result<Self, Diagnostic> {
        let to =
            |kind| signal(kind).map_err(|e| Diagnostic::new("signals cannot be caught").cause(e));
        Ok(Self([
            to(SignalKind::interrupt())?,
            to(SignalKind::terminate())?,
            to(SignalKind::hangup())?,
        ]))
    }

    /// Drops `work` at a signal, even one that came before the call.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Diagnostic> {
        let signals =
            futures_util::future::select_all(self.0.iter_mut().map(|it| Box::pin(it.recv())));
        tokio::select! {
            biased;
            _ = signals => Err(Diagnostic::new("interrupted, so nothing was changed")),
            done = work => Ok(done),
        }
    }
}

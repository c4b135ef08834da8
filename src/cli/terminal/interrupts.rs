//! Catching the signals that would end the process, so that a command can end in its own way.

use crate::Diagnostic;
use crate::platform::signals::{Signal, SignalListener};

/// From its making, its signals no longer end the process.
pub struct Interrupts {
    signals: SignalListener,
    has_come: bool,
}

impl Interrupts {
    /// Ctrl-C, and a request to end.
    pub fn stops() -> Result<Self, Diagnostic> {
        Self::of(&[Signal::Interrupt, Signal::Terminate])
    }

    pub fn hangups() -> Result<Self, Diagnostic> {
        Self::of(&[Signal::Hangup])
    }

    pub fn all() -> Result<Self, Diagnostic> {
        Self::of(&[Signal::Interrupt, Signal::Terminate, Signal::Hangup])
    }

    fn of(signals: &[Signal]) -> Result<Self, Diagnostic> {
        SignalListener::new(signals)
            .map(|signals| Self { signals, has_come: false })
            .map_err(|error| Diagnostic::new("signals cannot be caught").cause(error))
    }

    /// Waits for a signal, unless one came before the call.
    pub async fn next(&mut self) {
        self.signals.next().await;
        self.has_come = true;
    }

    /// Whether any wait has ended in a signal.
    pub fn has_come(&self) -> bool {
        self.has_come
    }

    /// Drops `work` at a signal, so that the command can undo what it has half done.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Diagnostic> {
        tokio::select! {
            biased;
            () = self.next() => Err(Diagnostic::new("interrupted, so nothing was changed")),
            done = work => Ok(done),
        }
    }
}

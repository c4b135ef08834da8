//! Catching the signals that would end the process, so that a command can end in its own way.

use crate::Diagnostic;
use crate::platform::signals::{Signal, SignalListener};

/// Creating this installs handlers, so its signals no longer end the process.
pub struct Interrupts {
    signals: SignalListener,
    has_come: bool,
}

impl Interrupts {
    /// Catches Ctrl-C and the system's request to end.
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

    /// Waits for a signal. It returns at once if one has come since the last wait.
    pub async fn next(&mut self) {
        self.signals.next().await;
        self.has_come = true;
    }

    /// Says whether any wait has ended in a signal.
    pub fn has_come(&self) -> bool {
        self.has_come
    }

    /// Runs `work`, unless a signal comes first. The work is then dropped, so that the command can
    /// undo what it has half done.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Diagnostic> {
        tokio::select! {
            biased;
            () = self.next() => Err(Diagnostic::new("interrupted, so nothing was changed")),
            done = work => Ok(done),
        }
    }
}

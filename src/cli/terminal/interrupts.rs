//! Catching the signals that would end the process, so that a command can end in its own way.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Diagnostic;

/// From its making, its signals no longer end the process.
pub struct Interrupts {
    signals: Vec<Signal>,
    has_come: bool,
}

impl Interrupts {
    /// Ctrl-C, and a request to end.
    pub fn stops() -> Result<Self, Diagnostic> {
        Self::of(&[SignalKind::interrupt(), SignalKind::terminate()])
    }

    pub fn hangups() -> Result<Self, Diagnostic> {
        Self::of(&[SignalKind::hangup()])
    }

    pub fn all() -> Result<Self, Diagnostic> {
        Self::of(&[SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])
    }

    fn of(kinds: &[SignalKind]) -> Result<Self, Diagnostic> {
        let signals: Result<_, _> = kinds.iter().copied().map(signal).collect();
        signals
            .map(|signals| Self { signals, has_come: false })
            .map_err(|error| Diagnostic::new("signals cannot be caught").cause(error))
    }

    /// Waits for a signal, unless one came before the call.
    pub async fn next(&mut self) {
        futures_util::future::select_all(self.signals.iter_mut().map(|it| Box::pin(it.recv())))
            .await;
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

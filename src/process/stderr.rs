//! Carries a process's diagnostics to its log, and keeps the last of them for errors.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Log;
use super::log::LONGEST_INPUT;
use crate::util::text::cut;

/// How many of the last lines are kept.
const LINES: usize = 40;
/// An error shows at most this much of each line, since a line may be a whole minified program.
const SHOWN_BYTES: usize = 600;

#[derive(Clone)]
pub(super) struct StderrTail {
    lines: Arc<Mutex<Lines>>,
    log: Log,
}

#[derive(Default)]
struct Lines {
    finished: VecDeque<Vec<u8>>,
    /// The line that has begun and has no line break yet.
    open: Vec<u8>,
}

impl StderrTail {
    pub(super) fn new(log: &Log) -> Self {
        Self { lines: Arc::default(), log: log.clone() }
    }

    /// Logs what `stream` delivers, until it ends.
    pub(super) async fn follow(self, mut stream: impl AsyncRead + Unpin) {
        let mut chunk = Vec::with_capacity(4096);
        while let Ok(1..) = stream.read_buf(&mut chunk).await {
            self.push(&chunk);
            chunk.clear();
            // A flood of output must not keep the runtime's one thread from serving calls.
            tokio::task::yield_now().await;
        }
        self.push(b"\n");
    }

    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    /// Adds a line of kitbag's own about the process.
    pub(super) fn note(&self, line: &str) {
        self.log.line(line.as_bytes());
        let finished = &mut self.lines.lock().finished;
        if finished.len() == LINES {
            finished.pop_front();
        }
        finished.push_back(line.into());
    }

    pub(super) fn text(&self) -> String {
        let lines = self.lines.lock();
        let all = lines.finished.iter().chain([&lines.open]).filter(|line| !line.is_empty());
        let shown = all.map(|line| cut(&self.log.clean(line), SHOWN_BYTES));
        shown.collect::<Vec<_>>().join("\n")
    }

    fn push(&self, chunk: &[u8]) {
        let Lines { finished, open } = &mut *self.lines.lock();
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_INPUT - open.len();
            open.extend_from_slice(&piece[..piece.len().min(room)]);
            if !piece.ends_with(b"\n") {
                continue;
            }
            if !open.trim_ascii().is_empty() {
                self.log.line(open);
                let spare = if finished.len() == LINES { finished.pop_front() } else { None };
                finished.push_back(std::mem::replace(open, spare.unwrap_or_default()));
            }
            open.clear();
        }
    }
}

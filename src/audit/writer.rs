//! Turns ended calls into lines, away from the thread that serves calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::ended_call::EndedCall;
use super::history::HistoryWriter;
use super::line::BEGUN;
use super::mask::Mask;
use super::output::AuditOutput;
use super::queue::BatchQueue;
use super::recent::RecentCalls;
use crate::supervisor::Supervisor;

/// A line waits this long, so that others can be written with it. SIGKILL loses those that are
/// waiting.
const BATCH_DELAY: Duration = Duration::from_millis(25);
/// Lines are written once they come to this many bytes.
const CHUNK_BYTES: usize = 64 << 10;

pub enum CallEvent {
    /// A slow call is still running. Only the history records this.
    Begun { number: u64, call: EndedCall },
    /// A call has ended. If it had been recorded as begun, `begun` is the number that it had.
    Ended { call: EndedCall, begun: Option<u64> },
}

/// Queues calls for two threads. One makes the lines and writes the history, and the other writes
/// the audit file or stderr. Each starts when it is first needed.
pub struct LineWriter {
    calls: OnceLock<BatchQueue<CallEvent>>,
    outputs: Arc<Outputs>,
}

struct Outputs {
    supervisor: Supervisor,
    /// The audit output has a thread of its own, so that a pipe that nobody reads does not stall
    /// the history.
    audit: OnceLock<BatchQueue<Vec<u8>>>,
    /// The recent calls, which only a host that serves HTTP keeps, for its dashboard.
    recent: OnceLock<Arc<Mutex<RecentCalls>>>,
    /// The number of lines that a full queue or a failing audit output has lost.
    lost: Arc<AtomicU64>,
}

impl LineWriter {
    pub fn new(supervisor: Supervisor) -> Self {
        let outputs = Arc::new(Outputs {
            supervisor,
            audit: OnceLock::new(),
            recent: OnceLock::new(),
            lost: Arc::default(),
        });
        Self { calls: OnceLock::new(), outputs }
    }

    /// Notes that the host serves HTTP. From now on, lines go to stderr unless they have a file,
    /// and the recent calls are kept in the value that this returns.
    pub fn serve_http(&self) -> Arc<Mutex<RecentCalls>> {
        let recent = self.outputs.recent.get_or_init(Arc::default).clone();
        // Writing nothing opens the file, so a fault is reported now and not at the first call.
        self.outputs.send_to_audit(&[]);
        recent
    }

    pub fn serves_http(&self) -> bool {
        self.outputs.recent.get().is_some()
    }

    pub fn push(&self, event: CallEvent) {
        let calls = self.calls.get_or_init(|| {
            let outputs = self.outputs.clone();
            let mut batches = Batches { outputs, history: Default::default(), reported_lost: 0 };
            BatchQueue::start("history", BATCH_DELAY, move |calls| batches.write(calls))
        });
        let (CallEvent::Begun { call, .. } | CallEvent::Ended { call, .. }) = &event;
        let size = call.size();
        if !calls.push(event, size) {
            self.outputs.lost.fetch_add(1, Relaxed);
        }
    }

    /// Blocks until the history has every line so far, or until `limit` has passed.
    pub fn flush_history(&self, limit: Duration) {
        if let Some(calls) = self.calls.get() {
            calls.flush(limit);
        }
    }

    /// Blocks until the audit file or stderr has every line, or until `limit` has passed. Flush the
    /// history first, since its thread makes the lines.
    pub fn flush_audit(&self, limit: Duration) {
        if let Some(audit) = self.outputs.audit.get() {
            audit.flush(limit);
        }
    }

    pub fn lost(&self) -> u64 {
        self.outputs.lost.load(Relaxed)
    }
}

impl Outputs {
    fn send_to_audit(&self, lines: &[u8]) {
        let audit = self.audit.get_or_init(|| {
            let supervisor = self.supervisor.clone();
            let lost = self.lost.clone();
            let mut output = AuditOutput::default();
            let serves_http = self.recent.get().is_some();
            BatchQueue::start("audit", Duration::ZERO, move |chunks: &[Vec<u8>]| {
                let options = supervisor.directory().options();
                for lines in chunks {
                    if !output.write(lines, options.audit.file.as_deref(), serves_http) {
                        lost.fetch_add(count_lines(lines), Relaxed);
                    }
                }
            })
        });
        if !audit.push(lines.to_vec(), lines.len()) {
            self.lost.fetch_add(count_lines(lines), Relaxed);
        }
    }
}

/// What the history's thread keeps from one batch to the next.
struct Batches {
    outputs: Arc<Outputs>,
    history: HistoryWriter,
    reported_lost: u64,
}

impl Batches {
    fn write(&mut self, events: &[CallEvent]) {
        let mask = Mask::new(self.outputs.supervisor.directory());
        let mut lines = Vec::new();
        for event in events {
            let call = match event {
                CallEvent::Begun { number, call } => {
                    self.write_begun(*number, call, &mask);
                    continue;
                }
                CallEvent::Ended { call, .. } => call,
            };
            let start = lines.len();
            call.write_line(call.outcome.name(), &mask, &mut lines);
            if let Some(recent) = self.outputs.recent.get() {
                recent.lock().add_ended(call, &lines[start..]);
            }
            if lines.len() >= CHUNK_BYTES {
                self.send(&lines);
                lines.clear();
            }
        }
        if !lines.is_empty() {
            self.send(&lines);
        }
        for event in events {
            if let CallEvent::Ended { begun: Some(number), .. } = event {
                self.history.remove_begun(*number);
            }
        }
        self.report_losses();
    }

    fn write_begun(&mut self, number: u64, call: &EndedCall, mask: &Mask) {
        let mut line = Vec::new();
        call.write_line(BEGUN, mask, &mut line);
        let supervisor = &self.outputs.supervisor;
        let roots = &supervisor.directory().plan().roots;
        self.history.add_begun(supervisor.dirs(), roots, number, &line);
    }

    fn send(&mut self, lines: &[u8]) {
        let Outputs { supervisor, recent, .. } = &*self.outputs;
        let active = supervisor.directory().plan();
        if active.plan.options.audit.file.is_some() || recent.get().is_some() {
            self.outputs.send_to_audit(lines);
        }
        if active.plan.options.history {
            self.history.append(supervisor.dirs(), &active.roots, lines);
        }
    }

    /// Warns of lost lines each time that their number has doubled, since an output may stay
    /// stalled for as long as the host runs.
    fn report_losses(&mut self) {
        let lost = self.outputs.lost.load(Relaxed);
        if lost > 2 * self.reported_lost {
            tracing::warn!("{lost} audit lines have been lost so far: they could not be written");
            self.reported_lost = lost;
        }
    }
}

fn count_lines(lines: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', lines).count() as u64
}

//! The pipeline's record stage: counts and an audit line for each call.
//!
//! A call only updates the counts and joins a queue. The lines are made and written on another
//! thread, by [`crate::audit`].

mod counts;
mod running;
mod subjects;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use counts::{BOUNDS, CallCounts, CountsByToolkit, NO_TOOLKIT};

use super::authorize::approval_wait::ApprovalWait;
pub use super::builtin::definitions::BUILT_IN;
use super::call::{Call, CallFailure, CallResult, Method};
use super::tasks::Tasks;
use crate::audit::{
    CallDetails, CallEvent, CallOutcome, CallSubject, EndedCall, LineWriter, RecentCalls,
    milliseconds,
};
use crate::mcp::{RpcError, protocol};
use crate::supervisor::Supervisor;
use crate::util::blocking::unblock;
use crate::util::secrets::Secrets;
use counts::Row;
use running::{RunningCalls, SLOW};
use subjects::SubjectCache;

/// The last calls, or a pipe that nobody reads, may delay the host's exit by this long.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
/// This is enough time to mask and write a full backlog of lines with their arguments.
const BACKLOG_WAIT: Duration = Duration::from_secs(10);

pub struct CallRecorder {
    supervisor: Supervisor,
    started: Instant,
    state: Mutex<State>,
    call_ended: Notify,
    writer: LineWriter,
}

struct State {
    by_toolkit: CountsByToolkit,
    subjects: SubjectCache,
    running: RunningCalls,
    /// This is true while a task is looking for slow calls among those that are running.
    is_watched: bool,
    is_closing: bool,
}

impl CallRecorder {
    pub(super) fn new(supervisor: Supervisor) -> Arc<Self> {
        let started = Instant::now();
        let state = State {
            by_toolkit: CountsByToolkit::default(),
            subjects: SubjectCache::new(started),
            running: RunningCalls::default(),
            is_watched: false,
            is_closing: false,
        };
        Arc::new(Self {
            writer: LineWriter::new(supervisor.clone()),
            supervisor,
            started,
            state: Mutex::new(state),
            call_ended: Notify::new(),
        })
    }

    /// Notes that the host serves HTTP. From now on, audit lines go to stderr unless they have a
    /// file, and the recent calls are kept in the value that this returns.
    pub fn serve_http(&self) -> Arc<Mutex<RecentCalls>> {
        self.writer.serve_http()
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn read<T>(&self, read: impl FnOnce(&CountsByToolkit) -> T) -> T {
        read(&self.state.lock().by_toolkit)
    }

    pub fn lost_audit_lines(&self) -> u64 {
        self.writer.lost()
    }

    /// Waits briefly for the history to have every call that has ended.
    pub async fn flush_history(self: &Arc<Self>) {
        let recorder = self.clone();
        unblock(move || recorder.writer.flush_history(BRIEF_WAIT)).await;
    }

    /// Blocks until every output has every call that has ended, or is found stalled.
    pub fn flush(&self) {
        self.writer.flush_history(BACKLOG_WAIT);
        self.writer.flush_audit(BRIEF_WAIT);
    }

    /// Waits briefly for the calls in flight to end, and for their lines to be written.
    pub async fn close(self: &Arc<Self>) {
        self.state.lock().is_closing = true;
        let quiet = async {
            while self.read(|by_toolkit| by_toolkit.iter().any(|(_, counts)| counts.in_flight > 0))
            {
                self.call_ended.notified().await;
            }
        };
        let _ = tokio::time::timeout(BRIEF_WAIT, quiet).await;
        let recorder = self.clone();
        unblock(move || recorder.flush()).await;
    }

    /// Records slow calls as begun, until no unrecorded call is running. One task does this for all
    /// calls, since a timer for each would slow down the fast ones.
    async fn record_slow_calls(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SLOW).await;
            let mut state = self.state.lock();
            for (number, call) in state.running.take_slow() {
                self.writer.push(CallEvent::Begun { number, call });
            }
            if state.running.is_empty() {
                state.is_watched = false;
                return;
            }
        }
    }
}

/// One call's record, which is written when it is dropped, so that a cancelled call has one too.
/// It is empty for requests that are not counted as calls.
pub(super) struct CallRecord<'a>(Option<Recording<'a>>);

struct Recording<'a> {
    recorder: &'a CallRecorder,
    began: Instant,
    approval_wait: ApprovalWait,
    is_tool_call: bool,
    row: Row,
    /// The counts of the caller's principal with the call's row in them, if it has its own.
    own_row: Option<(&'a Mutex<CountsByToolkit>, Row)>,
    /// The call's number in [`RunningCalls`], or `None` if no history is kept.
    number: Option<u64>,
    outcome: CallOutcome,
    /// Who called what, or `None` if no audit line is written anywhere.
    subject: Option<Arc<CallSubject>>,
    details: Option<Box<CallDetails>>,
}

impl<'a> CallRecord<'a> {
    pub fn begin(
        recorder: &'a Arc<CallRecorder>,
        call: &Call,
        own_counts: Option<&'a Mutex<CountsByToolkit>>,
    ) -> Self {
        let method = match call.method {
            Method::CallTool => protocol::CALL_TOOL,
            Method::GetPrompt => protocol::GET_PROMPT,
            Method::ReadResource => protocol::READ_RESOURCE,
            _ => return Self(None),
        };
        let options = recorder.supervisor.directory().options();
        let began = Instant::now();
        let has_line =
            options.history || options.audit.file.is_some() || recorder.writer.serves_http();
        let details = if has_line {
            CallDetails::of(&call.request.params, options.audit.arguments)
        } else {
            None
        };
        let mut state = recorder.state.lock();
        let subject = if has_line { Some(state.subjects.get(method, call, began)) } else { None };
        let mut number = None;
        if options.history
            && let Some(subject) = &subject
        {
            number = Some(state.running.add(began, subject.clone(), details.clone()));
        }
        if number.is_some() && !state.is_watched {
            state.is_watched = true;
            tokio::spawn(recorder.clone().record_slow_calls());
        }
        Self(Some(Recording {
            recorder,
            began,
            approval_wait: call.approval_wait.clone(),
            is_tool_call: call.method == Method::CallTool,
            row: state.by_toolkit.begin(),
            own_row: own_counts.map(|counts| (counts, counts.lock().begin())),
            outcome: CallOutcome::Cancelled,
            number,
            subject,
            details,
        }))
    }

    /// Records the call under the name that it has now, in place of the one that it came with.
    pub fn rename(&mut self, call: &Call) {
        if let Some(Recording { recorder, subject: Some(subject), began, .. }) = &mut self.0 {
            *subject = recorder.state.lock().subjects.get(protocol::CALL_TOOL, call, *began);
        }
    }

    /// Counts the call under this toolkit from now on.
    pub fn set_toolkit_name(&mut self, toolkit: &str) {
        let Some(Recording { recorder, row, own_row, number, .. }) = &mut self.0 else { return };
        if let Some((counts, row)) = own_row {
            counts.lock().transfer(row, toolkit);
        }
        let mut state = recorder.state.lock();
        state.by_toolkit.transfer(row, toolkit);
        if let Some(number) = *number {
            state.running.set_toolkit(number, toolkit);
        }
    }

    /// Works like [`Self::set_toolkit_name`], but calls `find` only if the request is counted,
    /// since finding the toolkit takes work.
    pub fn set_toolkit(&mut self, find: impl FnOnce() -> Option<String>) {
        if self.0.is_some() {
            self.set_toolkit_name(find().as_deref().unwrap_or(NO_TOOLKIT));
        }
    }

    /// Notes the secrets of the version that has answered, which may be older than the settings,
    /// if the line is going to quote its message.
    pub fn note_secrets(&mut self, secrets: &Secrets, result: &CallResult) {
        if let Some(Recording { subject: Some(_), details, .. }) = &mut self.0
            && result.as_ref().map_or(true, |result| result.is_true("isError"))
        {
            details.get_or_insert_default().secrets = Some(secrets.clone());
        }
    }

    pub fn end(mut self, result: &CallResult) {
        let Some(Recording { outcome, details, is_tool_call, subject, .. }) = &mut self.0 else {
            return;
        };
        *outcome = outcome_of(result);
        if subject.is_some() && CallOutcome::FAILURES.contains(outcome) {
            details.get_or_insert_default().set_error(&error_message(result));
        }
        match result {
            Err(CallFailure::Rpc(error)) => {
                details.get_or_insert_default().code = Some(error.code());
            }
            Err(_) if !*is_tool_call => {
                details.get_or_insert_default().code = Some(RpcError::INTERNAL);
            }
            Err(CallFailure::Refused(_)) => details.get_or_insert_default().refused = true,
            _ => {}
        }
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.outcome = CallOutcome::Error;
        }
        let recorder = self.recorder;
        let outcome = self.outcome;
        let took = self.began.elapsed();
        let waited = self.approval_wait.total().min(took);
        if !waited.is_zero() {
            self.details.get_or_insert_default().approval_ms = Some(milliseconds(waited));
        }
        if let Some((counts, row)) = self.own_row {
            counts.lock().end(row, outcome, took - waited);
        }
        let mut state = recorder.state.lock();
        let was_begun = self.number.is_some_and(|number| state.running.end(number));
        let begun = if was_begun { self.number } else { None };
        let toolkit = state.by_toolkit.end(self.row, outcome, took - waited);
        if let Some(subject) = self.subject.take() {
            let call = EndedCall {
                time: SystemTime::now(),
                subject,
                toolkit: toolkit.cloned(),
                took,
                outcome,
                details: self.details.take(),
            };
            recorder.writer.push(CallEvent::Ended { call, begun });
        }
        if state.is_closing {
            recorder.call_ended.notify_one();
        }
    }
}

fn error_message(result: &CallResult) -> String {
    match result {
        Err(CallFailure::Toolkit(why)) => why.to_string(),
        Err(CallFailure::Rpc(error)) => error.message(),
        Err(CallFailure::Refused(why)) => why.clone(),
        Ok(result) => protocol::result_text(result),
    }
}

fn outcome_of(result: &CallResult) -> CallOutcome {
    match result {
        Err(CallFailure::Toolkit(_)) => CallOutcome::Failed,
        Err(CallFailure::Rpc(_)) => CallOutcome::Error,
        Err(CallFailure::Refused(_)) => CallOutcome::ToolError,
        Ok(result) if result.is_true("isError") => CallOutcome::ToolError,
        Ok(result) if protocol::needs_input(result) => CallOutcome::InputRequired,
        Ok(result) if Tasks::is_created_by(result) => CallOutcome::Task,
        Ok(_) => CallOutcome::Ok,
    }
}

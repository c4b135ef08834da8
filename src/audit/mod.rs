//! Audit lines: one line of JSON for each call, and the places that the lines go to.
//!
//! The gateway queues each call that has ended with the [`LineWriter`]. A thread masks the calls'
//! secrets and makes their lines in batches. The lines go to the history, to `kitbag.audit.file` or
//! an HTTP host's stderr, and to the dashboard's recent calls.

mod append;
mod ended_call;
mod history;
mod line;
mod mask;
mod outcome;
mod output;
mod queue;
mod recent;
mod subject;
mod writer;

pub use ended_call::{CallDetails, EndedCall, milliseconds};
pub use history::{HistoryFilter, HistoryReader, history_folder, history_folders};
pub use line::AuditLine;
pub use mask::Mask;
pub use outcome::CallOutcome;
pub use recent::{LATEST, Latencies, RECENT, RecentCalls, SLOT};
pub use subject::{CallSubject, caller_label};
pub use writer::{CallEvent, LineWriter};

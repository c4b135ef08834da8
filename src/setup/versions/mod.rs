//! The files that say which versions run: `kitbag.lock`, the pins in entries, and the record from
//! which an update is rolled back.

mod git_source;
mod lock;
mod new_toolkit;
mod pin;
mod rollback;

pub use git_source::{choose_commit, revision_edits};
pub use lock::{HarnessLock, SharedToolkit};
pub use new_toolkit::lock_new_toolkit;
pub use pin::pin_edits;
pub use rollback::RollbackRecord;

//! The files that say which versions run: `kitbag.lock`, the pins in entries, and the record from
//! which an update is rolled back.

mod lock;
mod pin;
mod rollback;

pub use lock::{HarnessLock, SharedToolkit};
pub use pin::pin_edits;
pub use rollback::RollbackRecord;

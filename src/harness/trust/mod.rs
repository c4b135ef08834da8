//! Decides whether a project may run code, and which of its changes wait for `kitbag trust`.
//!
//! A project's files are split into parts, such as one entry or one source file. A part that is as
//! it was last seen passes, and git is not run. For any other, `origin.rs` asks git how it came to
//! be so. Start at `review.rs`, which applies the answers to a plan.

mod difference;
mod judge;
mod named_files;
mod origin;
mod own_edit;
mod part;
pub mod preview;
mod record;
mod resemblance;
mod review;
mod runners;
mod seen;
mod stricter;
mod version;
mod waiting;

pub use named_files::named_code;
pub use own_edit::note_own_edit;
pub use record::{Standing, Trust, TrustGrant};
pub use review::{TrustReview, check_start};
pub use waiting::{Pending, Waiting, WaitingChange};

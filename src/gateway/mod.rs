//! Answers one request, whichever transport and era it came in. `pipeline.rs` is the place to start.

mod authorize;
mod builtin;
mod call;
mod listing;
mod paging;
mod pipeline;
mod questions;
pub mod record;
mod resources;
mod route;
pub mod script;
mod subscriptions;
mod tasks;
mod toolkits;

pub use authorize::{WaitingCall, is_approval_form};
pub use listing::meaning::VectorProgress;
pub use pipeline::Gateway;
pub use questions::rounds::{QUESTION_LIFE, QuestionSlot};
pub use subscriptions::ClientSubscriptions;

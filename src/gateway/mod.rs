//! Answers one request, whichever transport and era it came in. `pipeline.rs` is the place to start.

mod approval_wait;
mod asking;
mod authorize;
mod builtin;
mod call;
mod fixed_secrets;
mod handshake;
mod held;
mod instructions;
mod link_givers;
mod lists;
mod masking;
mod meaning;
mod paging;
mod pipeline;
pub mod record;
mod resources;
mod rounds;
mod route;
pub mod script;
mod skills;
mod spelling;
mod subscriptions;
mod tasks;
mod toolkits;

pub use authorize::{WaitingCall, is_approval_form};
pub use meaning::VectorProgress;
pub use pipeline::Gateway;
pub use rounds::{QUESTION_LIFE, QuestionSlot};
pub use subscriptions::ClientSubscriptions;

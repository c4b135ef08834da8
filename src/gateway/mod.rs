//! Answers one request, whichever transport and era it came in. `pipeline.rs` is the place to start.

mod apps;
mod authorize;
mod builtin;
mod call;
mod host_state;
mod list_notifiers;
mod listing;
mod paging;
mod pipeline;
mod principal_state;
mod questions;
mod quota;
pub mod record;
mod resources;
mod route;
pub mod script;
mod subscriptions;
mod tasks;
mod toolkits;

pub use authorize::{WaitingCall, arguments_under_rule, is_approval_form};
pub use host_state::Gateway;
pub use listing::meaning::VectorProgress;
pub use principal_state::{ClientState, PrincipalState};
pub use questions::rounds::{QUESTION_LIFE, admit_question};
pub use quota::Slot;
pub use subscriptions::ClientSubscriptions;

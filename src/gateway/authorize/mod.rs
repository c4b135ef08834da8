//! The pipeline's authorize stage: the policy of a tool, and the rules on its arguments.

pub mod approval_wait;
mod approvals;
mod arguments;
mod current;
pub mod fixed_secrets;
mod folders;
pub mod held;
pub mod masking;
pub mod spelling;
mod stage;

pub use approvals::{Approvals, WaitingCall, is_approval_form};
pub use current::CurrentSettings;
pub use fixed_secrets::arguments_under_rule;
pub use stage::Authorizer;

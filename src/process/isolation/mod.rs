//! Keeps a toolkit from what belongs to kitbag and to other toolkits, and leaves it all the rest.
//!
//! A host's [`Isolator`] keeps a survey of what needs protecting (`survey.rs`). From that, each process
//! gets its own rules (`rules.rs`), which the system enforces (`linux/`, `macos.rs`). No part of that is
//! relied on until it has been seen to work on this machine (`in_force.rs`).

mod handle;
mod hint;
mod in_force;
mod isolator;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod own;
mod refusal;
mod rules;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod support;
mod survey;

pub use handle::Isolation;
pub use hint::Refused;
pub use in_force::{InForce, remedy, support};
pub use isolator::Isolator;
pub(super) use isolator::Member;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub use own::Own;
pub(super) use own::Start;
pub use system::run_guard_if_asked;

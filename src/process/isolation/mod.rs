//! Keeps a toolkit away from what belongs to kitbag and to other toolkits, and leaves it everything
//! else.
//!
//! A host's [`Isolator`] keeps a survey of the paths that need protecting (`survey.rs`). Each
//! process gets its own rules from that survey (`rules.rs`), and the operating system enforces them
//! (`linux/`, `macos.rs`), except on Windows. No mechanism is relied on until a trial has shown that
//! it works on this machine (`in_force.rs`).

mod handle;
mod hint;
mod in_force;
mod isolator;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(unix, not(target_os = "linux")))]
mod macos;
mod own;
mod refusal;
mod rules;
#[cfg(all(unix, any(test, not(target_os = "linux"))))]
mod seatbelt;
mod support;
mod survey;
#[cfg(not(target_os = "linux"))]
mod unwatched;
#[cfg(windows)]
mod windows;

pub use handle::Isolation;
pub use hint::RefusedChanges;
pub use in_force::{InForce, remedy, support};
pub use isolator::Isolator;
pub(super) use isolator::Member;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(all(unix, not(target_os = "linux")))]
use macos as system;
pub use own::Own;
pub(super) use own::Start;
pub use system::run_guard_if_asked;
#[cfg(windows)]
use windows as system;

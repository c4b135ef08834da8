//! What the portable tests stand on. `tests/it` has far more, but relies on Unix.

mod client;
mod output;
mod servers;
#[path = "../../it/support/wait.rs"]
#[expect(dead_code, reason = "these tests need only some of the ways to wait")]
mod wait;
mod world;

pub use output::{Output, assert_contains};
pub use serde_json::{Value, json};
pub use servers::{AWKWARD, saying};
pub use wait::wait_until;
pub use world::World;

//! What the portable tests stand on. `tests/it` has far more, but relies on Unix.

mod client;
mod output;
#[path = "../../it/support/wait.rs"]
#[expect(dead_code, reason = "these tests need only some of the ways to wait")]
mod wait;
mod world;

pub use output::assert_contains;
pub use serde_json::json;
pub use wait::wait_until;
pub use world::World;

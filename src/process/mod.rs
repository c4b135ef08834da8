//! Spawns, confines, logs and ends process trees. Knows nothing of MCP.

mod child;
mod command;
mod exit;
mod group;
mod keeper;
mod log;
pub mod sandbox;
mod tail;

pub use child::{Child, run, spawn};
pub use command::Command;
pub use exit::Exit;
pub use keeper::Keeper;
pub use log::Log;
pub use sandbox::Confinement;

#[cfg(test)]
mod tests;

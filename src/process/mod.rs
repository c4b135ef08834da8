//! Spawns, confines, logs and ends process trees. Knows nothing of MCP.

mod child;
mod command;
mod container;
mod exit;
pub mod isolation;
mod kernel;
mod log;
pub mod sandbox;
mod stderr;

pub use crate::platform::open_files::is_out_of_files;
pub use crate::platform::watchdog::Watchdog;
pub use child::{Child, run, spawn};
pub use command::Command;
pub use exit::Exit;
pub use isolation::Isolation;
pub use log::Log;
pub use sandbox::Confinement;

#[cfg(test)]
mod tests;

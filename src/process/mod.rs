//! Spawns, confines, logs and ends process trees. Knows nothing of MCP.

mod child;
mod command;
mod exit;
mod group;
pub mod isolation;
#[cfg(target_os = "linux")]
mod kernel;
mod log;
mod open_files;
pub mod sandbox;
mod stderr;
pub mod toolkit_mark;
mod watchdog;

pub use child::{Child, run, spawn};
pub use command::Command;
pub use exit::Exit;
pub use isolation::Isolation;
pub use log::Log;
pub use open_files::is_out_of_files;
pub use sandbox::Confinement;
pub use watchdog::Watchdog;

#[cfg(test)]
mod tests;

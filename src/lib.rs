//! An MCP host and supervisor: finds, installs and reloads MCP servers, and serves them as one.

mod audit;
mod catalog;
mod check;
#[doc(hidden)]
pub mod cli;
mod endpoint;
mod engine;
#[cfg(fuzzing)]
pub mod fuzzing;
mod gateway;
mod harness;
mod host;
mod install;
mod mcp;
mod platform;
mod process;
mod setup;
mod supervisor;
mod upstream;
mod util;

pub use host::{Builder, Host};
pub use util::diagnostic::Diagnostic;

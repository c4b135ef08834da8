//! An MCP host and supervisor: finds, installs and reloads MCP servers, and serves them as one.

mod clients;
mod diagnostic;
mod edit;
mod files;
mod harness;
mod install;
mod net;
mod oauth;
mod places;
mod process;
mod scaffold;
mod secrets;

pub use diagnostic::Diagnostic;

/// The parsers, for the targets in `fuzz/` alone.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::harness::fuzzing::*;
}

//! An MCP host and supervisor: finds, installs and reloads MCP servers, and serves them as one.

mod caller;
mod catalog;
#[doc(hidden)]
pub mod cli;
mod clients;
mod control;
mod detect;
mod diagnostic;
mod doctor;
mod edit;
mod endpoint;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
mod gateway;
mod harness;
mod host;
mod install;
mod lines;
mod net;
mod oauth;
mod observe;
mod places;
mod process;
mod registry;
mod scaffold;
mod seal;
mod secrets;
mod setup;
mod shelf;
mod source;
mod supervisor;
mod upstream;
mod wire;

pub use diagnostic::Diagnostic;
pub use host::{Builder, Host};

//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.

mod client;
mod connect;
mod disconnect;
mod import;
pub mod interface;
mod limits;
mod record;
mod rules;
pub mod servers;
mod team;

pub use client::Client;
pub use connect::entry::ConnectRequest;
pub use connect::own_program::OwnProgram;
pub use connect::{Connection, Duplicate};
pub use disconnect::{Disconnection, disconnect, find_registration, stranded_servers};
pub use import::{Import, ImportOutcome, ImportRow};
pub use interface::section::Level;
pub use rules::{AgentFile, Tool, ToolLists};
pub use servers::config::ClientConfig;
pub use servers::translate::kitbag_command;

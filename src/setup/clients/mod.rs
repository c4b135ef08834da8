//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.

mod carry_back;
mod client;
mod config;
mod connect;
mod connected;
mod disconnect;
mod entry;
mod filter;
mod hiding;
mod import;
mod indirect;
mod limits;
mod own_program;
mod own_servers;
mod pairing;
mod record;
mod rules;
mod section;
mod servers;
mod team;
mod translate;
mod variables;

pub use client::Client;
pub use config::ClientConfig;
pub use connect::{Connection, Duplicate};
pub use disconnect::{Disconnection, disconnect, find_registration, stranded_servers};
pub use entry::ConnectRequest;
pub use import::{Import, ImportOutcome, ImportRow};
pub use own_program::OwnProgram;
pub use rules::{AgentFile, Tool, ToolLists};
pub use section::Level;
pub use translate::kitbag_command;

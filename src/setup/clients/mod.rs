//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.

mod connect;
mod disconnect;
mod import;
mod interface;
mod known;
mod limits;
mod record;
mod rules;
mod servers;
mod team;

pub use connect::entry::ConnectRequest;
pub use connect::own_program::OwnProgram;
pub use connect::{Connection, Duplicate};
pub use disconnect::{Disconnection, disconnect, find_registration, stranded_servers};
pub use import::{Import, ImportOutcome, ImportRow};
pub use interface::ClientApp;
pub use interface::section::Level;
pub use known::ALL_CLIENTS;
pub use rules::{AgentFile, Tool, ToolLists};
pub use servers::config::ClientConfig;
pub use servers::translate::kitbag_command;

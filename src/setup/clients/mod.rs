//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.
//!
//! `known` has one file for each client, which fills in the `ClientApp` that `interface` defines.
//! `servers` and `rules` read a client's settings through that description, and `import`, `connect`
//! and `disconnect` do the work of those commands.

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
pub use connect::{ConnectPlan, Duplicate};
pub use disconnect::{Disconnection, disconnect, find_registration, stranded_servers};
pub use import::{ImportOutcome, ImportPlan, ImportRow};
pub use interface::ClientApp;
pub use interface::section::SettingsLevel;
pub use known::ALL_CLIENTS;
pub use rules::{AgentFile, ListedTool, ToolLists, permission_files};
pub use servers::config::ClientConfig;
pub use servers::translate::kitbag_command;

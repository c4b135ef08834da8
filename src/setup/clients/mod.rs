//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.
//!
//! `known` has one file for each client, which fills in the `ClientApp` that `interface` defines.
//! `servers` and `rules` read a client's settings through that description, and `import`, `connect`
//! and `disconnect` do the work of those commands.

mod connect;
mod disconnect;
pub mod git_exclusion;
mod import;
mod interface;
mod known;
mod limits;
mod projects;
mod record;
mod rename;
mod rules;
mod servers;
mod team;
mod written_secrets;

pub use connect::entry::ConnectRequest;
pub use connect::own_program::OwnProgram;
pub use connect::{ConnectPlan, Duplicate};
pub use disconnect::everywhere::AllRegistrations;
pub use disconnect::{
    Disconnection, Registration, disconnect, find_registration, registration_in, stranded_servers,
};
pub use import::{ImportOutcome, ImportPlan, ImportRow};
pub use interface::ClientApp;
pub use interface::section::SettingsLevel;
pub use known::ALL_CLIENTS;
pub use record::ConnectRecord;
pub use rename::{ClientRenaming, RenameReport};
pub use rules::{ListedTool, ToolLists, permission_files};
pub use servers::config::ClientConfig;
pub use servers::policy::ServerIdentity;
pub use servers::translate::{is_kitbag_program, kitbag_command};
pub use team::{PORTABLE_COMMAND, has_portable_entry};

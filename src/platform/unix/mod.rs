//! The platform interface on Linux and macOS.

pub(super) mod file_lock;
pub mod file_status;
pub mod files;
pub mod links;
pub mod local_socket;
pub mod open_files;
pub mod owner;
pub mod paths;
pub mod permissions;
pub mod pipe;
pub mod process;
pub mod process_group;
pub mod proxy_settings;
pub mod rename;
pub mod signals;
pub mod stdio;
pub mod tcp;
pub mod tcp_owner;
pub mod terminal;
#[cfg(test)]
pub(super) mod testing;
pub mod toolkit_mark;
pub mod watchdog;

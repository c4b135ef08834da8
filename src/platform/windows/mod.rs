//! The platform interface on Windows.
//!
//! Each public module has a namesake in `unix/`, where what its items promise is written down. The
//! comments here say how Windows keeps those promises, or where it cannot.

pub(super) mod file_lock;
pub mod file_status;
pub mod files;
mod job;
pub mod links;
pub mod local_socket;
pub mod open_files;
pub mod owner;
pub mod paths;
pub mod permissions;
pub mod pipe;
pub mod process;
pub mod process_group;
mod process_table;
pub mod proxy_settings;
pub mod rename;
mod security;
pub mod signals;
pub mod stdio;
pub mod tcp;
pub mod tcp_owner;
pub mod terminal;
#[cfg(test)]
pub(super) mod testing;
pub mod toolkit_mark;
pub mod watchdog;
mod win32;

//! Everything that differs between operating systems, behind one small interface.
//!
//! Each function says what is wanted, such as a file that only its owner can read, and takes and
//! returns types that any system can provide. The modules that are re-exported below are that
//! interface. `unix/` implements it for Linux and macOS, and `windows/` has the same modules. Apart
//! from the sandboxes, no other code names a system, which `scripts/system_names.py` checks.
//!
//! The public modules that are declared below have one file for all systems.

pub mod container_keeper;
pub mod files_in_use;
pub mod folder_link;
pub mod local_paths;
mod lock;
pub mod path_syntax;
pub mod programs;
mod system;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod types;
#[cfg(unix)]
mod unix;
pub mod variables;
#[cfg(windows)]
mod windows;

pub use current::{
    file_status, files, links, local_socket, open_files, owner, paths, permissions, pipe, process,
    process_group, proxy_settings, rename, signals, stdio, tcp, tcp_owner, terminal, toolkit_mark,
    watchdog,
};
pub use lock::{LockedFile, mark_in_use};
pub use system::System;
#[cfg(unix)]
use unix as current;
#[cfg(windows)]
use windows as current;

//! Knows where a harness keeps its secrets, and which of its values are secrets.
//!
//! A secret comes from a `.env` file (`dotenv/`) or from a command under `kitbag.secrets`
//! (`declared.rs` and `commands.rs`). Start at `sensitive.rs`, which decides what is masked.
//! `files.rs` tells which files must be hidden from isolated toolkits.

pub mod commands;
pub mod declared;
pub mod dotenv;
pub mod files;
pub mod given;
pub mod placeholder;
pub mod sensitive;
pub mod variable_use;
pub mod variables;

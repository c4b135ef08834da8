//! Reads settings files, and turns what stands under `kitbag` in them into options.
//!
//! Start at `file.rs`, which splits a file into entries and options. `json.rs` parses the text into
//! nodes that know their file and line, and `values.rs` reads a node as a time, a path and so on.
//! `keys.rs` and `limits.rs` declare the options, `configure.rs` reads them, and `schema.rs`
//! derives the JSON Schema from the same declarations. The entries are read in `../entry/`.

pub mod configure;
mod file;
pub mod globs;
pub mod json;
pub mod keys;
pub mod limits;
pub mod local;
pub mod options;
pub mod profile;
pub mod schema;
pub mod search_model;
pub mod shapes;
pub mod values;

pub use file::{SECTIONS, SettingsFile};

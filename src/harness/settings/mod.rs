//! Reads settings files, and turns what stands under `kitbag` in them into options.
//!
//! Start at `file.rs`, which splits a file into entries and options. `json.rs` parses the text into
//! nodes that know their file and line, and `values.rs` reads a node as a time, a path and so on.
//! `configure.rs` reads the options. The entries are read in `../entry/`.

pub mod configure;
mod file;
pub mod globs;
pub mod json;
pub mod local;
pub mod options;
pub mod search_model;
pub mod values;

pub use file::{SECTIONS, Settings};

//! The commands that print something for another program to use.

pub mod completions;
pub mod schema;

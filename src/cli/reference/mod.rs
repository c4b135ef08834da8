//! The commands that print something for another program to use.

mod candidates;
pub mod completions;
pub mod help;
pub mod schema;

//! The commands that list and call tools, and that get prompts and resources.

mod arguments;
pub mod attend;
pub mod call;
mod content;
pub mod filtered;
pub mod prompts;
mod questions;
pub mod resources;
pub mod run;
pub mod search_model;
pub mod tools;

//! The commands that list and call tools.

pub mod call;
pub mod run;
pub mod search_model;
pub mod tools;

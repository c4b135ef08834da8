//! TODO

pub mod rule;
pub mod section;
pub mod variables;

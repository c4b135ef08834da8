//! The commands that add, remove and switch toolkits.

pub mod add;
pub mod detect;
pub mod find;
pub mod new;
pub mod remove;
pub mod rename;
pub mod switch;
pub mod target;
pub mod trial;

//! The commands that decide what may run, and what agents may do.

pub mod approve;
pub mod argument_paths;
pub mod login;
pub mod policy;
pub mod review;
pub mod sandbox;
mod team_rules;
pub mod trust;

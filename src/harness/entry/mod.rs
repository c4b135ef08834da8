//! Turns one toolkit's entry into its spec. `resolve.rs` is the place to start.

pub mod candidate;
pub mod containers;
pub mod context;
pub mod expand;
pub mod fields;
pub mod guards;
pub mod guards_in_force;
pub mod keys;
pub mod launch;
pub mod network;
pub mod project_limits;
pub mod remote;
pub mod resolve;
pub mod rules;

//! Turns one toolkit's entry, from the settings or from its `toolkit.json`, into its spec.
//!
//! Start at `resolve.rs`. `keys.rs` declares the keys that an entry may have, `fields.rs` merges
//! them from the files, and `guards.rs` checks the keys that limit what a toolkit may do.

pub mod candidate;
pub mod context;
pub mod examples;
pub mod expand;
pub mod expander;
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
pub mod source;

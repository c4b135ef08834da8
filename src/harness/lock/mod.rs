//! The lock file, which records the exact packages of each toolkit.

pub mod lockfile;
pub mod tree;

//! Reads and writes `kitbag.lock`, which records the exact packages of each toolkit.
//!
//! Start at `lockfile.rs`. The packages themselves are chosen in `install`.

pub mod lockfile;
pub mod tree;

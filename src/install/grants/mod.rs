//! Works out which files a sandboxed or an isolated toolkit needs in order to run.
//!
//! Start at `confine.rs` for a sandbox, and at `isolate.rs` for isolation. The `process` folder
//! enforces both.

pub mod confine;
pub mod isolate;
pub mod runtime;
pub mod shim;

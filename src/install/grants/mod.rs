//! Works out which files a sandboxed or an isolated toolkit needs in order to run.

pub mod confine;
pub mod isolate;
pub mod runtime;
pub mod shim;

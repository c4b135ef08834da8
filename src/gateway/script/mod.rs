//! The host's side of a script that chains tools. The script itself runs in an
//! [engine](crate::engine), and each call that it makes comes back to the pipeline from here.

mod inner_calls;
mod report;
mod run;

pub use inner_calls::ScriptHost;
pub use run::run;

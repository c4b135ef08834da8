//! Reads folders, settings and `.env` files into a [`Plan`]. Knows nothing of processes.

mod globs;
mod options;
mod plan;
mod spec;

pub use globs::Globs;
pub use options::{Audit, Http, Limits, Options, Token};
pub use plan::{Entry, Plan, Scope, Verdict};
pub use spec::{
    Era, Exposure, Launch, Lifecycle, Network, OAuth, Prefix, Program, PythonEntry, Remote,
    Sandbox, Spec, Transport,
};

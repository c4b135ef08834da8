//! Reads folders, settings and `.env` files into a [`Plan`]. Knows nothing of processes.

mod choice;
mod globs;
mod options;
mod plan;
mod source;
mod spec;
mod text;

pub use choice::choose_entry;
pub use globs::Globs;
pub use options::{Audit, Http, Limits, Options, Token};
pub use plan::{Entry, Plan, Scope, Verdict};
pub use source::{source_digest, source_inputs};
pub use spec::{
    Era, Exposure, Launch, Lifecycle, Network, OAuth, Prefix, Program, PythonEntry, Remote,
    Sandbox, Spec, Transport,
};
pub use text::read_text;

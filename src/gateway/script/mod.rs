//! Scripts that chain tools. Each runs in an engine that is a process of its own, so that whatever
//! it does to the engine, the host can end it and goes on. Its calls come back to the pipeline.
//!
//! The two exchange one JSON object a line, over the engine's stdin and stdout:
//!
//! | from | line |
//! |---|---|
//! | host, first | `script`, with its limits `seconds` and `bytes` |
//! | engine | `id`, `line`, and `call` with `arguments` or `search` with `limit` |
//! | host | that `id`, and `value` or `error` |
//! | engine | `log` |
//! | engine, last | `returned`; or `failed` or `exceeded`, with any `line` |

#[cfg(feature = "scripts")]
mod allocator;
#[cfg(feature = "scripts")]
pub mod engine;
mod inner_calls;
mod process;
mod report;
mod run;

pub use inner_calls::ScriptHost;
#[cfg(feature = "scripts")]
pub use process::ENGINE_FLAG;
pub use process::{Engines, check_support};
pub use run::run;

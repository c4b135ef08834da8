//! The engine that runs scripts. Each script gets a QuickJS process of its own, so that the host
//! can end it and go on, whatever the script does. `process.rs` starts that process from the host,
//! and `quickjs.rs` is what runs in it.
//!
//! The host and the engine exchange one JSON object on each line, over the engine's stdin and stdout:
//!
//! | from | members of the line |
//! |---|---|
//! | host, first | `script` and its `args`, with its limits `seconds` and `bytes` |
//! | engine | `id`, `line`, and `call` with `arguments` or `search` with `limit` |
//! | host | that `id`, and `value` or `error` |
//! | engine | `log` |
//! | engine, last | `returned`; or `failed` or `exceeded`, with `line` if it is known |

#[cfg(feature = "scripts")]
mod allocator;
mod process;
#[cfg(feature = "scripts")]
mod quickjs;

pub use process::{Engines, check_support};
#[cfg(feature = "scripts")]
pub use {process::ENGINE_FLAG, quickjs::main};

//! The MCP Registry: searching it, and turning one of its records into a toolkit.

mod api;
mod bundle;
mod inputs;
mod launch;
mod record;

pub use api::Registry;
pub use inputs::Inputs;
pub use launch::RegistryLaunch;

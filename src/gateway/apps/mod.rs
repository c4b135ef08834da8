//! MCP Apps: the requests that an app's page makes through its client, and the tools that are kept
//! for pages or from them.

pub mod audience;
pub mod listing;
mod opened;
pub mod own_names;
pub mod rivals;

pub use opened::OpenedApps;

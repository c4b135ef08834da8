//! General utilities that know nothing of MCP or toolkits.

pub mod blocking;
pub mod credential;
pub mod diagnostic;
pub mod dirs;
pub mod files;
pub mod json;
pub mod large;
pub mod latest;
pub mod nearest;
pub mod net;
pub mod secrets;
pub mod signer;
pub mod temporary;
pub mod text;
pub mod timeout;
pub mod ttl_map;

//! JSON-RPC messages as validated bytes. Pure: no I/O and no toolkits.
//!
//! Only the members that routing needs are ever decoded. Everything else stays the bytes that
//! the sender wrote, so numbers, escapes, order and unknown members all survive a relay.

mod error;
pub mod headers;
mod json;
mod message;
mod object;
pub mod protocol;
mod salvage;
mod scan;
#[cfg(test)]
mod tests;
pub mod trace;

pub use error::{Malformed, RpcError};
pub use json::Json;
pub use message::{Message, Notification, Reply, Request};
pub use object::Object;
pub use salvage::{Kind, Salvage};

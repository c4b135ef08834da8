//! The protocol's types and framing: JSON-RPC messages as validated bytes, one on each line.
//!
//! Only the members that routing needs are ever decoded. Everything else stays the bytes that the
//! sender wrote, so numbers, escapes, order and unknown members all survive a relay.

pub mod apps;
pub mod caller;
pub mod capabilities;
mod era;
mod error;
pub mod headers;
mod json;
mod line_reader;
pub mod listing;
mod malformed;
mod mend;
mod message;
mod number;
mod object;
mod outbox;
pub mod parts;
pub mod protocol;
mod salvage;
mod scan;
mod schema_keywords;
mod small_bytes;
#[cfg(test)]
mod tests;
pub mod trace;

pub use era::Era;
pub use error::RpcError;
pub use json::Json;
pub use line_reader::{Line, LineReader};
pub use malformed::Malformed;
pub use mend::ArgumentNames;
pub use message::{Message, Notification, Reply, Request};
pub use number::Decimal;
pub use object::Object;
pub use outbox::{Framing, Outbox, Refused};
pub use salvage::{MessageKind, Salvage};
pub use schema_keywords::KeywordValue;

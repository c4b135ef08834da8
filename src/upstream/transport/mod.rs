//! The three ways in which messages reach a toolkit.

mod events;
mod http;
mod remote;
mod sse;
pub mod stdio;

pub use http::HttpTransport;
pub use remote::{RemoteServer, SecretRenewal};
pub use sse::SseTransport;

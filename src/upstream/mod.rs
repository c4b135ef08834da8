//! One connection to one toolkit, over any transport and in either era.
//!
//! A [`Link`] matches responses to requests over a transport. A [`Connection`] is a link after its
//! handshake, with the dialect that writes requests as that toolkit's era wants them.

mod connection;
mod dialect;
mod exchange;
mod failure;
mod handshake;
mod identity;
mod inbound;
mod link;
mod listing;
mod masking;
pub mod oauth;
mod quirks;
mod server_requests;
mod tap;
mod tapping;
pub mod transport;

pub use connection::Connection;
pub use failure::RequestFailure;
pub use handshake::{EraChoice, HandshakeFailure};
pub use identity::ClientIdentity;
pub use link::{Link, LinkListener, Transport};
pub use tap::{Direction, Passage, Stray, Tap, TapWatcher};

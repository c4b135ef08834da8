//! The servers in a client's settings: reading them, translating them, and finding their toolkits.

pub mod config;
pub mod own_servers;
pub mod pairing;
pub mod policy;
pub mod server;
pub mod translate;

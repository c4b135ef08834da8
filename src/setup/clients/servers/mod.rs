//! TODO

pub mod config;
pub mod own_servers;
pub mod pairing;
pub mod server;
pub mod translate;

//! How a command finds a host and talks to it.

pub mod access;
pub mod control_client;
pub mod hosts;

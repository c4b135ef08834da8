//! The commands that run and stop a host.

pub mod dashboard;
pub mod relay;
pub mod serve;
pub mod shared;
pub mod stop;

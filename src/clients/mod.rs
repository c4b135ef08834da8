//! The agents and editors that keep MCP settings of their own: moving servers out, and kitbag in.

mod client;
mod registration;
mod section;

pub use client::Client;
pub use registration::{Registration, registrations};
pub use section::{Level, Section};

//! What the tests stand on: a scratch world, clients, and ways to wait.

mod browser;
mod canned;
mod client;
mod http;
mod inbox;
#[cfg(target_os = "linux")]
pub mod open_files;
mod output;
mod postgres;
pub mod process;
mod scripted;
mod sdk;
mod stdio;
mod terminal;
pub mod tools;
#[cfg(target_os = "linux")]
pub mod tracer;
mod wait;
mod world;

pub use browser::Browser;
pub use canned::CannedServer;
pub use client::{Client, Era, Hello, Link, TOOLS_CHANGED, answer, names, text};
pub use http::{Posts, Server, free_port, http};
pub use output::{Output, Run, assert_contains, assert_lacks};
pub use postgres::Postgres;
pub use process::Process;
pub use scripted::scripted_source;
pub use sdk::{Sdk, SdkClient};
pub use serde_json::{Value, json};
pub use terminal::Terminal;
pub use wait::{PATIENCE, holds_for, wait_for, wait_until, wait_within};
pub use world::{World, files_under, fixture, repository, shared};

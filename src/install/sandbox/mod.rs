//! Enforces `sandbox.install`, which confines installers, install scripts and builds to their own
//! install.
//!
//! A script runs with all that its installer has. So the installer itself gets no secret: it works
//! in a screened copy of the folder, and reaches a private index through a relay.
//!
//! Start at `commands.rs`. `screen.rs` and `mirror.rs` make the copy, and `indexes.rs` and
//! `relay.rs` keep the logins.

mod commands;
mod indexes;
mod links;
mod local;
mod mirror;
mod relay;
mod screen;
mod settings;
mod toolchains;
mod urls;

pub(super) use commands::{CACHES, InstallSandbox};
pub(super) use mirror::Mirror;

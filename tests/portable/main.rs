//! The tests that hold on Linux, macOS and Windows alike. They drive the real `kitbag` from outside,
//! and need Node, npm, Python and uv. `scripts/test-windows` runs them under Wine.

mod clients;
mod commands;
mod folders;
mod hosts;
mod packages;
mod paths;
mod support;
#[cfg(windows)]
mod windows_programs;

//! The tests that hold on Linux, macOS and Windows alike. They drive the real `kitbag` from outside,
//! and need Node, npm, Python and uv. `scripts/test-windows` runs them under Wine.

mod clients;
mod commands;
mod hosts;
mod paths;
mod support;

//! Writing a toolkit: seeing what it does, and checking it.

mod checking;
mod debugging;
mod newer_source;
mod prompts_and_resources;
mod questions;
mod tracing;

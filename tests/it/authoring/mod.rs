//! Writing a toolkit: seeing what it does, and checking it.

mod checking;
mod debugging;
mod tracing;

//! The parts of Linux that both the sandbox and isolation are built from.

pub mod capabilities;
pub mod descriptors;
pub mod landlock;
pub mod notify;
pub mod seccomp;

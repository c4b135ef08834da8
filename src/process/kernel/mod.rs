//! The parts of Linux that both the sandbox and isolation are built from.

#![cfg(target_os = "linux")]

pub mod capabilities;
pub mod descriptors;
pub mod landlock;
pub mod notify;
pub mod seccomp;

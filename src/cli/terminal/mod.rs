//! Reading from the terminal and printing to it.

pub mod input;
pub mod interrupts;
pub mod local_time;
pub mod output;
pub mod prompt;
pub mod stderr;
pub mod tool_difference;

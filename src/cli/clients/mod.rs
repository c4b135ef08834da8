//! The commands that move a client's servers into kitbag, and back.

pub mod connect;
pub mod disconnect;
pub mod import;
mod kept_files;
pub mod tool_lists;

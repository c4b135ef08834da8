//! The commands that tell how the toolkits are doing.

pub mod check;
pub mod doctor;
pub mod history;
pub mod logs;
pub mod status;
pub mod sync;
pub mod trace;

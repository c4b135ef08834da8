//! Where a harness keeps its secrets, and which of its values are secrets.

pub mod dotenv;
pub mod given;
pub mod placeholder;
pub mod secret_bearing;
pub mod secret_commands;
pub mod secret_settings;
pub mod sensitive;

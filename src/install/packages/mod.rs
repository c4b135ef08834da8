//! Toolkits that are published packages: resolving them, and the installs that they run from.

pub mod addresses;
pub mod current_version;
pub mod environment;
pub mod known_releases;
pub mod lockable;
pub mod npx;
pub mod refresh;
pub mod uvx;

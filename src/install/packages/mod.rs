//! Toolkits that are published packages, and the installs in a store that servers run from.
//!
//! Start at `npx.rs` or `uvx.rs`. Each gets its install from `environment.rs`, as a Python folder
//! does too. `lockable.rs` has what npm and Python share in resolving exact versions.

pub mod addresses;
pub mod current_version;
pub mod environment;
pub mod known_releases;
pub mod lockable;
pub mod npx;
pub mod refresh;
pub mod uvx;
pub mod yanked;

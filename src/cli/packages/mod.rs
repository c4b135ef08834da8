//! The commands that choose the versions of packages, and delete unused installs.

pub mod lock;
pub mod outdated;
pub mod prune;
pub mod rollback;
mod sources;
pub mod update;
pub mod version_change;
pub mod versions;

//! Asks git about a project, without running any of the project's code or writing to it.
//!
//! Start at `repository.rs`, which runs git safely. Every function here blocks, and none starts a
//! process for a path that is in no repository.

mod exclude;
mod files;
mod history;
mod moves;
mod reflog;
mod repository;
mod staged;
#[cfg(test)]
mod tests;

pub use exclude::exclude_file;
pub use files::{is_ignored, is_in_repository, is_tracked, tracked_files};
pub(super) use history::{CommitHistory, FileVersions, INDEX};
pub use moves::{IgnoreMatch, exposed_by_rename};
pub(super) use repository::Repository;
pub use staged::staged_text;

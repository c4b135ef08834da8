//! Looks into a toolkit's folder, to find out how its server is run and which files are its source.
//!
//! Start at `infer.rs`, which chooses a runtime from the names that `listing.rs` finds. `manifest/`
//! reads the manifests of other tools, and `source.rs` tells whether the source has changed.

mod archives;
pub mod entry_point;
mod go;
pub mod infer;
mod listing;
pub mod manifest;
pub mod python;
pub mod source;

pub use listing::{ToolkitFolder, visible_names};

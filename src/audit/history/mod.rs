//! The history: every host's audit lines, in the state folder.
//!
//! The hosts that run the same harnesses share a folder, `history/v1/TAGS`, whose name has a short
//! digest of each harness's path. They all append to its newest segment, `DATE-NUMBER.jsonl`.
//! Segments are small, so a query about the last hour reads little, and the oldest can be deleted
//! whole.

mod begun;
mod read;
mod segment;
mod write;

pub use read::{HistoryFilter, HistoryReader};
pub use segment::{folder as history_folder, folders as history_folders};
pub use write::HistoryWriter;

//! Changing files that people also edit. Only the change itself shows in the file, and either all
//! of a command's changes are made or none.
//!
//! Every command edits through a [`Transaction`]. kitbag deletes only three kinds of thing: its own
//! [`ScratchFolder`] folders, what a transaction made and is now undoing, and a toolkit's folder that the
//! user has agreed to lose.

mod backup;
mod change;
mod document;
pub mod dotenv;
mod file;
mod fold;
mod journal;
mod json;
mod json_spelling;
mod layout;
mod lock;
mod private;
mod scratch;
mod toml;
mod transaction;

pub use change::{SettingsChange, SettingsEdit, apply, undo};
pub use document::{at, parse, read, read_parts, rename_member};
pub use file::{place_new, text_of};
pub use private::{check_untracked, has_other_names};
pub use scratch::ScratchFolder;
pub use transaction::{Transaction, recover};

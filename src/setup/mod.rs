//! Changing what a harness holds: its settings entries, its secrets and its folders.

mod draft;
mod editor;
mod fingerprint;
mod secrets;
pub mod template;

pub use draft::{Draft, Folder};
pub use editor::Editor;
pub use fingerprint::Fingerprint;
pub use secrets::{holds_secret, variable_name};

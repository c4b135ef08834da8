//! Changing what a harness holds: its settings entries, its secrets and its folders.

pub mod addition;
pub mod clients;
pub mod detect;
pub mod doctor;
mod draft;
pub mod edit;
mod editor;
mod fingerprint;
mod folder_names;
pub mod hub;
mod needed_values;
mod policy;
mod present_clients;
pub mod registry;
pub mod rename;
pub mod sandbox;
pub mod scaffold;
mod secret_files;
mod secrets;
pub mod source;
mod stored_values;
mod team_files;
pub mod template;
pub mod versions;
mod yaml;

pub use draft::{Draft, DraftFolder};
pub use editor::Editor;
pub use fingerprint::{Fingerprint, FingerprintMap};
pub use folder_names::check_folder_name;
pub use needed_values::{NeededValue, toolkits_of};
pub use present_clients::PresentClient;
pub use secret_files::SecretFiles;
pub use secrets::{contains_secret, variable_name};
pub use stored_values::{MOST_VALUE_BYTES, check_value};

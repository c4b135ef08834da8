//! Reads folders, settings and `.env` files into a [`Plan`]. Knows nothing of processes.

mod belongings;
mod candidate;
mod configure;
mod containers;
mod contents;
mod context;
mod discovery;
mod dotenv;
mod entry_point;
mod environment;
mod expand;
mod fields;
mod folder;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod git;
mod given;
mod globs;
mod guards;
mod guards_in_force;
mod harnesses;
mod infer;
mod json;
mod keys;
mod known;
mod launch;
mod local;
mod location;
mod lockfile;
mod manifest;
mod network;
mod options;
mod placeholder;
mod plan;
mod preview;
mod project_limits;
mod python;
mod remote;
mod resolve;
mod rules;
mod search_model;
mod secret_bearing;
mod secret_commands;
mod secret_settings;
mod sensitive;
mod settings;
mod source;
mod spec;
mod surroundings;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod trust;
mod values;

pub use belongings::{Belongings, Observer};
pub use candidate::DEFAULT_VERSION;
pub use discovery::check_name;
pub use dotenv::Dotenv;
pub use entry_point::choose_entry;
pub use environment::installers::{DOWNLOAD_MARK, variables_for_lookup};
pub use environment::{is_passed_on, own_environment};
pub use expand::{closing_brace, variable_of};
pub use given::GivenValue;
pub use globs::Globs;
pub use harnesses::{Harnesses, Selection};
pub use json::parse as parse_json;
pub use known::{KnownToolkits, remember};
pub use location::{Location, Scope, real_path, toolkit_key};
pub use lockfile::Lockfile;
pub use network::{Destination, Network};
#[cfg(target_os = "linux")]
pub use network::{HostPattern, is_host_name};
pub use options::{Http, Limits, Options, Token};
pub use placeholder::has_placeholder;
pub use plan::{Entry, Plan, Verdict};
pub use preview::{Preview, preview, preview_secrets};
pub use python::{console_scripts, script_metadata};
pub use rules::{ArgumentRule, Origin, Policy, Rule, Rules, Sourced, ToolRule};
pub use search_model::SearchModel;
pub use secret_bearing::TOOLKIT_FILE;
#[cfg(target_os = "linux")]
pub use secret_bearing::may_hold_secrets;
pub use secret_commands::SecretCommand;
pub use secret_settings::secret_placeholders;
pub use sensitive::{Sensitive, is_secret_name};
pub use settings::SECTIONS;
pub use source::{contains_word, file_digest, source_digest, source_files, source_inputs};
pub use spec::{
    Exposure, Launch, Lifecycle, OAuth, OnChange, Prefix, Program, PythonEntry, Remote, Sandbox,
    Spec, Transport,
};
pub use surroundings::Surroundings;
pub use text::{decode, read_json, read_text, read_text_lossy, unreadable};
pub use tree::{Ecosystem, Tree, Trees};
pub use trust::{Change, Grant, Pending, Trust, Waiting, check_start, named_code, note_own_edit};

/// A JSON Schema of the settings, for editors.
pub const SCHEMA: &str = include_str!("settings.schema.json");

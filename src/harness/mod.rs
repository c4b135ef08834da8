//! Reads folders, settings and `.env` files into a [`Plan`]. It starts no toolkit.
//!
//! Start at `Harnesses::read` in `harnesses.rs`. It reads each harness's files (`contents.rs`),
//! lists the toolkits in them (`discovery.rs`), turns each into a [`Spec`] (`entry/`), and holds
//! back the changes that wait for trust (`trust/`).

mod belongings;
mod client_permissions;
mod contents;
mod disabled_core;
mod discovery;
mod entry;
mod environment;
pub mod file_names;
mod folder;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod git;
mod git_source;
mod harnesses;
mod known;
mod location;
mod lock;
mod plan;
mod renames;
mod secrets;
mod settings;
mod spec;
mod surroundings;
#[cfg(test)]
mod tests;
mod text;
mod trust;

pub use belongings::{Belongings, Observer};
pub use client_permissions::ClientPermissions;
pub use discovery::check_name;
pub use entry::candidate::DEFAULT_VERSION;
pub use entry::expand::{closing_brace, expand_editor_variables, variable_of};
pub use entry::network::{Destination, Network};
#[allow(unused_imports, reason = "only the sandboxes on Linux use this")]
pub use entry::network::{HostPattern, is_host_name};
pub use entry::rules::{ArgumentRule, Origin, Policy, Rule, Rules, Sourced, ToolRule};
pub use environment::cmd_wrapper::{unwrap_cmd, unwrap_cmd_entry};
pub use environment::containers::is_container_client;
pub use environment::editor_variables::is_editor_variable;
pub use environment::installers::variables_for_lookup;
pub use environment::wrappers::{is_interpreter, is_wrapper};
pub use environment::{is_passed_on, own_environment};
pub use file_names::TOOLKIT_FILE;
pub use folder::entry_point::choose_entry;
pub use folder::python::{console_scripts, script_metadata};
pub use folder::source::{
    SourceSnapshot, archive_digests, file_digest, is_source_code, source_digest, source_files,
    source_inputs,
};
pub use git_source::{
    CHECKOUT_FOLDER, Checkouts, GitAddress, GitPin, GitSource, SOURCE_FOLDER, check_revision,
    is_commit, split_login,
};
pub use harnesses::{Harnesses, Selection};
pub use known::{KnownToolkits, remember};
pub use location::{Location, Scope, real_path, toolkit_key};
pub use lock::lockfile::Lockfile;
pub use lock::tree::{Ecosystem, Tree, Trees};
pub use plan::{Entry, Plan, Verdict};
pub use renames::RenameRecord;
pub use secrets::commands::SecretCommand;
pub use secrets::declared::secret_placeholders;
pub use secrets::dotenv::{Dotenv, ExampleVariable, Statement, StatementKind, statements};
#[allow(unused_imports, reason = "only the sandboxes on Linux use this")]
pub use secrets::files::may_hold_secrets;
pub use secrets::given::GivenValue;
pub use secrets::placeholder::has_placeholder;
pub use secrets::sensitive::{Sensitive, is_secret_name};
pub use secrets::variable_use::{Urgency, ValuePlace, VariableUse};
pub use settings::SECTIONS;
pub use settings::globs::Globs;
pub use settings::json::parse as parse_json;
pub use settings::keys::DISABLED_CORE;
pub use settings::limits::Limits;
pub use settings::options::{Http, Options, Token};
pub use settings::profile::Profile;
pub use settings::schema::settings_schema;
pub use settings::search_model::SearchModel;
pub use spec::{
    Example, Examples, Exposure, Launch, Lifecycle, OAuth, OnChange, Prefix, Program, PythonEntry,
    Remote, Sandbox, Spec, Transport,
};
pub use surroundings::Surroundings;
pub use text::{decode, read_json, read_text, read_text_lossy, unreadable};
pub use trust::preview::{Preview, preview, preview_secrets};
pub use trust::{
    Pending, Trust, TrustGrant, Waiting, WaitingChange, check_start, named_code, note_own_edit,
};

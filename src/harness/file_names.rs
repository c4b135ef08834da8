//! The names of the files and folders in a harness and in a toolkit's folder.

/// A project's harness, in the project's root.
pub const PROJECT_FOLDER: &str = ".ciri";
/// The folder in a harness that holds a folder for each toolkit.
pub const TOOLKITS_FOLDER: &str = "toolkits";
pub const SETTINGS_FILE: &str = "settings.json";
/// One person's changes to the settings.
pub const LOCAL_SETTINGS_FILE: &str = "settings.local.json";
pub const LOCK_FILE: &str = "kitbag.lock";
/// A toolkit's own entry, in its folder.
pub const TOOLKIT_FILE: &str = "toolkit.json";
pub const ENV_FILE: &str = ".env";
/// One person's values, which win over those of `.env`.
pub const LOCAL_ENV_FILE: &str = ".env.local";
/// The names and descriptions of the variables, with no values.
pub const EXAMPLE_ENV_FILE: &str = ".env.example";

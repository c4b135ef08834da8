//! `kitbag schema`

use crate::cli::context::{CommandResult, Exit};
use crate::cli::terminal::output;
use crate::harness::settings_schema;

/// Print the JSON Schema of the settings, for editors
#[derive(clap::Args)]
#[command(after_help = "\
For completion in an editor, save the schema and add `\"$schema\": \"./settings.schema.json\"` to \
settings.json.

Example:
  kitbag schema > .ciri/settings.schema.json")]
pub struct Schema;

impl Schema {
    pub fn run(self) -> CommandResult {
        // The schema is saved as a file that people may read, so it is always indented.
        output::verbatim(&format!("{:#}", settings_schema()));
        Ok(Exit::Success)
    }
}

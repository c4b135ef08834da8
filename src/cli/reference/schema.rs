//! `kitbag schema`

use crate::cli::context::{Exit, Outcome};
use crate::cli::terminal::output;
use crate::harness::SCHEMA;

/// Print the JSON Schema of the settings, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:
  kitbag schema > .ciri/settings.schema.json
  and in settings.json: \"$schema\": \"./settings.schema.json\"")]
pub struct Schema;

impl Schema {
    pub fn run(self) -> Outcome {
        output::verbatim(SCHEMA);
        Ok(Exit::Success)
    }
}

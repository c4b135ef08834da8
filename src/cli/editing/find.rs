//! `kitbag find`

use serde_json::json;

use super::add::registry_of;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::terminal::output::{self, DIM, PLAIN};

/// Search the MCP Registry for servers to add
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag find postgres\n  kitbag find jira cloud --limit 5")]
pub struct Find {
    /// The words to search for; one must be in a server's name, and the others may be in its title
    /// or description
    #[arg(required = true)]
    words: Vec<String>,
    /// Show at most this many servers
    #[arg(long, default_value_t = 30, value_name = "COUNT")]
    limit: usize,
}

impl Find {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.words.concat().trim().is_empty() {
            let why = Diagnostic::new("there is nothing to look for");
            return Err(CommandFailure::usage(
                why.hint("give a word, as in `kitbag find postgres`"),
            ));
        }
        let mut found = registry_of(&context.harnesses()?.read())?.search(&self.words).await?;
        let more = !found.complete || found.records.len() > self.limit;
        found.records.truncate(self.limit);
        if context.json {
            let servers = found.records.iter().map(|record| {
                json!({
                    "name": record.name,
                    "version": record.version,
                    "description": record.description,
                    "status": record.status,
                    "via": record.distributions(),
                })
            });
            output::json(&json!({"servers": servers.collect::<Vec<_>>(), "more": more}));
        } else if found.records.is_empty() {
            output::note("No server matches. The registry searches names, so try a shorter word.");
        } else {
            let rows = found.records.iter().map(|record| {
                let mark = if record.status == "deprecated" { "(deprecated) " } else { "" };
                [
                    (PLAIN, record.name.clone()),
                    (PLAIN, record.version.clone()),
                    (DIM, record.distributions().join(",")),
                    (PLAIN, format!("{mark}{}", record.description)),
                ]
            });
            output::table(["NAME", "VERSION", "VIA", "DESCRIPTION"], rows);
            output::note("Add one with `kitbag add NAME`.");
        }
        if more && !context.json {
            output::note("There may be more: add a word, or raise --limit.");
        }
        Ok(Exit::Success)
    }
}

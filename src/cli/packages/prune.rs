//! `kitbag prune`

use indicatif::HumanBytes;
use serde_json::json;

use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::path_text;
use crate::cli::terminal::output::{self, PLAIN};
use crate::harness::KnownToolkits;
use crate::install::prune;

/// Delete the installs and caches that no known harness uses
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag prune --dry-run\n  kitbag prune")]
pub struct Prune {
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub fn run(self, context: &CommandContext) -> CommandResult {
        let known = KnownToolkits::gather(context.harnesses()?.locations(), &context.dirs);
        let known =
            known.map_err(|why| CommandFailure::usage(why.within("nothing was deleted")))?;
        let pruned = prune(&context.dirs, |key| known.may_have(key), self.dry_run);
        let freed: u64 = pruned.iter().map(|it| it.bytes).sum();
        if context.json {
            let deleted =
                pruned.iter().map(|it| json!({"path": path_text(&it.path), "bytes": it.bytes}));
            let deleted: Vec<_> = deleted.collect();
            output::json(&json!({"deleted": deleted, "bytes": freed, "dryRun": self.dry_run}));
        } else if pruned.is_empty() {
            output::line("Nothing to delete.");
        } else {
            let rows = pruned.iter().map(|item| {
                [(PLAIN, HumanBytes(item.bytes).to_string()), (PLAIN, path_text(&item.path))]
            });
            output::table(["SIZE", "PATH"], rows);
            let free = if self.dry_run { "Would free" } else { "Freed" };
            output::line(&format!("{free} {}.", HumanBytes(freed)));
        }
        Ok(Exit::Success)
    }
}

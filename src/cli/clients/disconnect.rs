//! `kitbag disconnect`

use std::path::PathBuf;

use serde_json::json;

use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::output;
use crate::install::data_of_harness;
use crate::setup::clients::{self, ClientApp, ClientConfig, Disconnection};

/// Take kitbag out of an agent or editor, and put back what `connect` replaced
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag disconnect cursor\n  kitbag disconnect codex --global")]
pub struct Disconnect {
    client: &'static ClientApp,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out the entry for every project, even in one that has its own
    #[arg(long)]
    global: bool,
}

impl Disconnect {
    pub fn run(self, context: &CommandContext) -> CommandResult {
        // The settings are not checked, since disconnecting must work even when they are broken or
        // the project is gone.
        let mut target = TargetHarness::locate(context, self.global)?;
        let command = format!("disconnect {}", self.client.id);
        let title = self.client.title;
        let mut transaction = if self.dry_run { None } else { Some(target.begin(&command)?) };
        let root = target.here();
        let project = if self.global { None } else { Some(&*root) };
        let config = ClientConfig::read(self.client, &context.dirs, project);
        let found = clients::find_registration(&config).map_err(CommandFailure::usage)?;
        let done = found.as_ref().map(|it| clients::disconnect(&config, it, transaction.as_mut()));
        let Disconnection { files, restored, mut warnings } =
            done.transpose().map_err(CommandFailure::usage)?.unwrap_or_default();
        let mut backups = Vec::new();
        if let Some(transaction) = transaction {
            for file in &files {
                backups.extend(transaction.back_up(file)?.as_deref().map(path_text));
            }
            transaction.commit()?;
        }

        // The client's files are read again, so that the servers which have just been put back do
        // not count as missing.
        let now = ClientConfig::read(self.client, &context.dirs, config.project.as_deref());
        warnings.extend(clients::stranded_servers(&now, found.as_ref().map(|it| &it.record)));

        // The user is told where the servers' data is. A server that the client starts runs from an
        // install of its own, and does not see it.
        let mut data = Vec::new();
        if found.is_some() {
            for harness in target.harnesses.locations() {
                data.extend(data_of_harness(&context.dirs, harness));
            }
        }
        let file = found.map(|it| path_text(&it.section.file));
        if context.json {
            let describe =
                |(name, folder): &(_, PathBuf)| json!({"name": name, "path": path_text(folder)});
            let data: Vec<_> = data.iter().map(describe).collect();
            output::json(&json!({
                "client": self.client, "file": file, "changed": file.is_some(),
                "restored": restored, "backups": backups, "dryRun": self.dry_run,
                "data": data, "warnings": warnings,
            }));
        } else if let Some(file) = file {
            let remove = if self.dry_run { "Would remove" } else { "Removed" };
            let restore = if self.dry_run { "Would put" } else { "Put" };
            output::line(&format!("{remove} kitbag from {title} in {file}."));
            for name in &restored {
                output::line(&format!("{restore} back `{name}`."));
            }
            for (name, folder) in &data {
                output::line(&format!(
                    "What `{name}` has saved under kitbag stays in {}; a server that {title} starts \
                     does not see it until you copy it to that server.",
                    path_text(folder)
                ));
            }
            output::backups(&backups);
        } else {
            output::line(&format!("kitbag is not registered with {title}."));
        }
        warnings.iter().for_each(output::warning);
        Ok(Exit::Success)
    }
}

//! `kitbag disconnect`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::kept_files::KeptFiles;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::output;
use crate::install::data_of_harness;
use crate::setup::clients::{
    self, ALL_CLIENTS, AllRegistrations, ClientApp, ClientConfig, Disconnection, Registration,
};
use crate::setup::edit::Transaction;

/// Take kitbag out of an agent or editor, and put back what `connect` replaced
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag disconnect cursor\n  kitbag disconnect codex --global\n  \
    kitbag disconnect --all --dry-run"
)]
pub struct Disconnect {
    /// The client to take kitbag out of
    #[arg(required_unless_present = "all")]
    client: Option<&'static ClientApp>,
    /// Disconnect every client in every project or, if a client is named, that client in every
    /// project
    #[arg(long, conflicts_with = "global")]
    all: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out the entry that serves every project, even in a project that has its own
    #[arg(long)]
    global: bool,
}

/// What became of one registration.
#[derive(Default)]
struct Removal {
    /// The file that had kitbag's entry, or `None` if there was no registration.
    file: Option<String>,
    done: Disconnection,
    backups: Vec<String>,
}

impl Disconnect {
    pub fn run(self, context: &CommandContext) -> CommandResult {
        // The settings are not checked, since disconnecting must work even when they are broken or
        // the project is gone.
        let target = TargetHarness::locate(context, self.global)?;
        match self.client {
            Some(client) if !self.all => self.disconnect_one(client, &target),
            Some(client) => Ok(self.disconnect_all(&[client], &target)),
            None => Ok(self.disconnect_all(ALL_CLIENTS, &target)),
        }
    }

    fn disconnect_one(&self, client: &'static ClientApp, target: &TargetHarness) -> CommandResult {
        let context = target.context;
        let root = target.here();
        let project = if self.global { None } else { Some(&*root) };
        let removal = self.remove(client, project, target, &clients::find_registration);
        let mut removal = removal.map_err(CommandFailure::usage)?;

        // The client's files are read again, so that the servers which have just been put back do
        // not count as missing.
        let now = ClientConfig::read(client, &context.dirs, project);
        let in_use = clients::find_registration(&now).ok().flatten();
        let in_use = in_use.as_ref().map(|it| &it.record);
        removal.done.warnings.extend(clients::stranded_servers(&now, in_use));

        // The user is told where the servers' data is. A server that the client starts runs from an
        // install of its own, and does not see it.
        let mut data = Vec::new();
        if removal.file.is_some() {
            for harness in target.harnesses.locations() {
                data.extend(data_of_harness(&context.dirs, harness));
            }
        }
        if context.json {
            let describe =
                |(name, folder): &(_, PathBuf)| json!({"name": name, "path": path_text(folder)});
            let mut report = self.report(client, &removal);
            report["data"] = data.iter().map(describe).collect();
            output::json(&report);
        } else {
            self.print(client, &removal);
            for (name, folder) in &data {
                output::line(&format!(
                    "What `{name}` has saved under kitbag stays in {}; a server that {} starts does \
                     not see it until you copy it to that server.",
                    path_text(folder),
                    client.title
                ));
            }
        }
        removal.done.warnings.iter().for_each(output::warning);
        Ok(Exit::Success)
    }

    /// Goes on past a file that cannot be read or changed, and reports it at the end.
    fn disconnect_all(&self, clients: &[&'static ClientApp], target: &TargetHarness) -> Exit {
        let context = target.context;
        let mut reports = Vec::new();
        let mut warnings = Vec::new();
        let mut faults = Vec::new();
        for &client in clients {
            let found = AllRegistrations::find(client, &context.dirs, &target.here());
            faults.extend(found.faults);
            warnings.extend(found.warnings);
            for place in &found.places {
                let find = |config: &ClientConfig| clients::registration_in(config, &place.section);
                match self.remove(client, place.project.as_deref(), target, &find) {
                    Ok(Removal { file: None, .. }) => {}
                    Ok(removal) => {
                        if !context.json {
                            self.print(client, &removal);
                        }
                        removal.done.warnings.iter().for_each(output::warning);
                        reports.push(self.report(client, &removal));
                    }
                    Err(fault) => faults.push(fault),
                }
            }
        }
        let kept = KeptFiles::find(&context.dirs, &target.harnesses);
        if context.json {
            let errors: Vec<_> = faults.iter().map(ToString::to_string).collect();
            output::json(&json!({
                "connections": reports, "data": kept.data, "secrets": kept.secrets,
                "folders": kept.folders, "warnings": warnings, "errors": errors,
                "dryRun": self.dry_run,
            }));
        } else {
            if reports.is_empty() && faults.is_empty() {
                output::line("There is no connection to take out.");
            }
            kept.print();
            if !reports.is_empty() && !self.dry_run {
                output::note(
                    "Restart those clients, which still run the kitbag that they have started.",
                );
            }
        }
        warnings.iter().for_each(output::warning);
        faults.iter().for_each(output::error);
        if faults.is_empty() { Exit::Success } else { Exit::Usage }
    }

    /// Undoes the registration that `find` picks in the client's files, in one transaction.
    fn remove(
        &self,
        client: &'static ClientApp,
        project: Option<&Path>,
        target: &TargetHarness,
        find: &dyn Fn(&ClientConfig) -> Result<Option<Registration>, Diagnostic>,
    ) -> Result<Removal, Diagnostic> {
        let dirs = &target.context.dirs;
        let mut transaction = None;
        if !self.dry_run {
            let command = format!("disconnect {}", client.id);
            transaction = Some(Transaction::begin(dirs, &target.editor.location, &command)?);
        }
        let config = ClientConfig::read(client, dirs, project);
        let mut removal = Removal::default();
        if let Some(registration) = find(&config)? {
            removal.done = clients::disconnect(&config, &registration, transaction.as_mut())?;
            removal.file = Some(path_text(&registration.section.file));
        }
        if let Some(transaction) = transaction {
            for file in &removal.done.files {
                removal.backups.extend(transaction.back_up(file)?.as_deref().map(path_text));
            }
            transaction.commit()?;
        }
        Ok(removal)
    }

    fn report(&self, client: &ClientApp, Removal { file, done, backups }: &Removal) -> Value {
        json!({
            "client": client, "file": file, "changed": file.is_some(), "restored": done.restored,
            "lost": done.lost, "backups": backups, "dryRun": self.dry_run,
            "warnings": done.warnings,
        })
    }

    fn print(&self, client: &ClientApp, Removal { file, done, backups }: &Removal) {
        let title = client.title;
        let Some(file) = file else {
            return output::line(&format!("kitbag is not registered with {title}."));
        };
        let remove = if self.dry_run { "Would remove" } else { "Removed" };
        let restore = if self.dry_run { "Would put" } else { "Put" };
        let lose = if self.dry_run { "would lose" } else { "loses" };
        output::line(&format!("{remove} kitbag from {title} in {file}."));
        for name in &done.restored {
            output::line(&format!("{restore} back `{name}`."));
        }
        if !done.lost.is_empty() {
            let lost = done.lost.join("`, `");
            output::line(&format!("{title} {lose} `{lost}`, which it had only through kitbag."));
        }
        output::backups(backups);
    }
}

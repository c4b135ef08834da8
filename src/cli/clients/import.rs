//! `kitbag import`

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::output::{self, DIM, GOOD, PLAIN, WARY};
use crate::harness::Trust;
use crate::install::import_data;
use crate::setup::clients::{ALL_CLIENTS, ClientApp, ImportOutcome};
use crate::setup::{Editor, clients};

/// Copy the MCP servers of your agents and editors into kitbag
#[derive(clap::Args, Default)]
#[command(after_help = "\
The clients' own files stay as they are, and no server is started.

Examples:
  kitbag import --dry-run
  kitbag import
  kitbag import cursor codex --global
  kitbag import --project .")]
pub struct Import {
    /// Read only these clients' settings [default: all]
    #[arg(value_name = "CLIENT")]
    pub clients: Vec<&'static ClientApp>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Import into the core harness, even in a project
    #[arg(long)]
    pub global: bool,
    /// Put every server in settings.local.json, for yourself alone, even those that the team has
    /// committed
    #[arg(long)]
    pub local: bool,
}

impl Import {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut target = TargetHarness::open_at(context, self.global, self.local)?;
        let transaction = if self.dry_run { None } else { Some(target.begin("import")?) };
        let TargetHarness { harnesses, plan, editor, .. } = &target;
        let mut clients = ALL_CLIENTS.to_vec();
        clients.retain(|client| self.clients.is_empty() || self.clients.contains(client));
        let here = target.here();
        let import =
            clients::ImportPlan::new(&clients, editor, harnesses, plan, (&context.dirs, &here));
        let clients::ImportPlan { drafts, mut rows, faults, empty_files, from_project } =
            import.map_err(CommandFailure::usage)?;

        let count = drafts.len();
        let personal = drafts.iter().filter(|draft| draft.entry.is_empty()).count();
        let has_own_rules =
            drafts.iter().any(|it| !it.entry.is_empty() && !it.local_entry.is_empty());
        let local_file = editor.location.local_settings();
        let secrets_file = editor.location.folder.as_ref().map(|_| editor.secrets_file(""));
        let mut backups = Vec::new();
        let secrets = if let Some(mut transaction) = transaction {
            // A project's own files may be a stranger's, so copying servers from them does not make
            // the project trusted.
            if count > 0 && !from_project {
                target.trust_if_new(&mut transaction)?;
            }
            let secrets = editor.add(drafts, &mut transaction).map_err(CommandFailure::usage)?;
            let mut files = vec![&editor.location.settings];
            if !editor.location.is_local() {
                files.extend(&local_file);
            }
            files.extend(&secrets_file);
            for file in files {
                backups.extend(transaction.back_up(file)?.as_deref().map(path_text));
            }
            transaction.commit()?;
            bring_data(context, editor, &mut rows)?;
            secrets
        } else {
            editor.prepare(drafts).map_err(CommandFailure::usage)?.variables
        };

        let local = local_file.as_deref().map(path_text).unwrap_or_default();
        let is_all_personal = count > 0 && personal == count;
        let settings =
            if is_all_personal { local.clone() } else { path_text(&editor.location.settings) };
        if context.json {
            output::json(&json!({
                "settings": settings, "servers": rows, "secrets": secrets, "backups": backups,
                "errors": faults.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "emptyFiles": empty_files.iter().map(|it| path_text(it)).collect::<Vec<_>>(),
                "dryRun": self.dry_run,
            }));
        } else {
            print(&rows);
            let import = if self.dry_run { "Would import" } else { "Imported" };
            let keep = if self.dry_run { "Would keep" } else { "Kept" };
            let total = rows.len();
            if personal == 0 || is_all_personal {
                output::note(&format!("{import} {count} of {total} servers into {settings}."));
            } else {
                output::note(&format!(
                    "{import} {count} of {total} servers: the team's into {settings}, and your own \
                     {personal} into {local}."
                ));
            }
            if has_own_rules {
                output::note(&format!("{keep} your own rules for the team's servers in {local}."));
            }
            if !secrets.is_empty() {
                let file = secrets_file.map_or("files beside it".into(), |file| path_text(&file));
                output::note(&format!("{keep} {} in {file}.", secrets.join(", ")));
            }
            output::backups(&backups);
        }
        for file in &empty_files {
            output::note(&format!("Found no servers in {}.", path_text(file)));
        }
        faults.iter().for_each(output::error);
        let is_trusted = || Trust::new(&context.dirs).covers(&editor.location.base);
        if count > 0 && !self.dry_run && target.is_project() && !is_trusted() {
            output::warning("this project is not trusted, so none of it runs; see `kitbag trust`");
        } else if count > 0 && !self.dry_run && !context.json {
            // The lock covers nothing of the local settings.
            let has_shared = !is_all_personal && !editor.location.is_local();
            let lock = if has_shared { " `kitbag lock` fixes their packages," } else { "" };
            output::note(&format!(
                "Next: `kitbag sync` starts each once,{lock} and `kitbag connect CLIENT` moves in."
            ));
        }
        Ok(if faults.is_empty() { Exit::Success } else { Exit::Usage })
    }
}

/// Hands each imported toolkit what its server has written inside npx's or uv's own install.
fn bring_data(
    context: &CommandContext,
    editor: &Editor,
    rows: &mut [clients::ImportRow],
) -> Result<(), Diagnostic> {
    let entries = HashMap::<_, _>::from_iter(editor.all_entries()?);
    for row in rows.iter_mut().filter(|row| matches!(row.outcome, ImportOutcome::Imported)) {
        let Some((name, entry)) = row.toolkit.as_ref().and_then(|it| entries.get_key_value(it))
        else {
            continue;
        };
        let program = Path::new(entry["command"].as_str().unwrap_or_default());
        let args: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap_or_default();
        row.notes.extend(import_data(&context.dirs, &editor.location, name, (program, &args)));
    }
    Ok(())
}

fn print(rows: &[clients::ImportRow]) {
    let cells = |row: &clients::ImportRow| {
        let outcome = match row.outcome {
            ImportOutcome::Imported => (GOOD, "imported"),
            ImportOutcome::Merged => (PLAIN, "merged"),
            ImportOutcome::Present => (DIM, "present"),
            ImportOutcome::Skipped => (WARY, "skipped"),
        };
        let toolkit = row.toolkit.as_deref().unwrap_or("-");
        [(PLAIN, row.client.title), (PLAIN, &row.name), outcome, (PLAIN, toolkit)]
            .map(|(style, text)| (style, text.to_owned()))
    };
    if !rows.is_empty() {
        output::table(["CLIENT", "SERVER", "OUTCOME", "TOOLKIT"], rows.iter().map(cells));
    }
    for row in rows {
        for note in &row.notes {
            output::warning(&format!("`{}` of {}: {note}", row.name, row.client.title));
        }
    }
}

//! `kitbag remove`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::rename::until_stopped;
use super::target::{TargetHarness, path_text};
use crate::Diagnostic;
use crate::catalog::Accepted;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::packages::versions;
use crate::cli::terminal::output;
use crate::harness::{RenameRecord, has_placeholder, real_path, toolkit_key};
use crate::install::ToolkitData;
use crate::platform::files_in_use::PINS_FOLDERS;
use crate::platform::folder_link;
use crate::setup::edit::Transaction;
use crate::setup::{Editor, SecretFiles, template};
use crate::util::blocking::unblock;

/// Remove a toolkit, and ask before deleting its folder
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag remove slack\n  kitbag remove weather --global --yes\n  \
    kitbag remove memory --data"
)]
pub struct Remove {
    /// The toolkit's name
    name: String,
    /// Remove the toolkit from the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Remove only the toolkit's entry in settings.local.json
    #[arg(long)]
    local: bool,
    /// Also delete the data that the toolkit has saved, after asking
    #[arg(long)]
    data: bool,
}

impl Remove {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let name = &self.name;
        let mut target = TargetHarness::open_at(context, self.global, self.local)?;
        let data = ToolkitData::find(&context.dirs, &target.plan, &target.editor.location, name);
        // The user is asked before the lock is taken, since an unanswered question would hold it
        // for ever.
        let data_to_delete = match &data {
            Ok(data) if self.data => self.ask_about_data(context, data)?,
            Err(why) if self.data => return Err(why.clone().into()),
            _ => Vec::new(),
        };
        if let Ok(data) = &data
            && !data_to_delete.is_empty()
            && target.toolkit(name).is_err()
        {
            // The toolkit itself was removed earlier, and only its data is left.
            let deleted = delete_data(data, data_to_delete).await?;
            let text = format!("Deleted the data of `{name}`.");
            context.print(json!({"name": name, "deletedData": deleted}), &text);
            return Ok(Exit::Success);
        }
        let agreed = folder_of(&target, name).ok().flatten().filter(|it| !folder_link::is_link(it));
        if let Some(folder) = &agreed {
            self.ask(context, folder)?;
        }

        let mut transaction = target.begin(&format!("remove {name}"))?;
        let folder = match folder_of(&target, name) {
            Err(_) if transaction.was_done_already() => None,
            folder => folder?,
        };
        let editor = &target.editor;
        let folder = folder.as_deref();
        let deleted = folder.filter(|folder| !folder_link::is_link(folder));
        if deleted.is_some() && agreed.is_none() {
            let why = Diagnostic::new(format!("`{name}` got a folder meanwhile, and stays"));
            return Err(CommandFailure::usage(why.hint("run the command again")));
        }
        let entries = if self.local { editor.entries() } else { editor.all_entries() };
        let mut own = entries.map_err(CommandFailure::usage)?;
        own.retain(|(other, _)| other == name);
        if self.local && own.is_empty() {
            let why = Diagnostic::new(format!("settings.local.json has no `{name}`"));
            let hint = format!("`kitbag disable {name} --local` turns it off for you alone");
            return Err(CommandFailure::usage(why.hint(hint)));
        }
        let must_stop = PINS_FOLDERS && deleted.is_some();
        if must_stop {
            hold_back(&target, name, &mut transaction).await?;
        }
        // The folder goes first, so that a running host never starts it without its entry.
        if let Some(folder) = folder {
            transaction.discard(folder).map_err(CommandFailure::usage)?;
        }
        let removal = Editor::removal_edits(name);
        transaction.edit(&editor.location.settings, &removal).map_err(CommandFailure::usage)?;
        let local = editor.location.local_settings().filter(|file| !self.local && file.exists());
        if let Some(local) = &local {
            transaction.edit(local, &removal).map_err(CommandFailure::usage)?;
        }
        if !self.local {
            versions::unlock_removed(&target, name, &mut transaction);
            // The accepted definitions go too, so that a later toolkit of this name is not compared
            // with them.
            let accepted =
                Accepted::file(&context.dirs, &toolkit_key(name, &editor.location.root()));
            if accepted.exists() {
                transaction.discard(&accepted)?;
            }
        }
        editor.remove_from_example(&own, &mut transaction);
        let unused = unused_variables(editor, name, &own);
        let secret_files = editor.secret_files(name);
        secret_files.remove_given_values(name, &unused, &mut transaction)?;
        // Each of these files may have held a secret that is written nowhere else, so it gets a
        // backup.
        let mut backups = Vec::new();
        let settings = [&editor.location.settings].into_iter().chain(&local);
        for file in settings.chain([&secret_files.local]) {
            backups.extend(transaction.back_up(file)?.as_deref().map(path_text));
        }
        if must_stop {
            edit_renames(&target, &mut transaction, RenameRecord::release)?;
        }
        transaction.commit()?;
        hosts::reread(&context.dirs, &target.harnesses).await;

        let mut deleted_data = Vec::new();
        let mut kept_data = None;
        if let Ok(data) = &data {
            data.mark_removed(&context.dirs)?;
            if self.data {
                deleted_data = delete_data(data, data_to_delete).await?;
            } else {
                kept_data = data.folder()?.as_deref().map(path_text);
            }
        }
        if context.json {
            output::json(&json!({
                "name": name, "harness": editor.location.scope, "deleted": deleted.map(path_text),
                "backup": backups.first(), "unusedVariables": unused,
                "data": kept_data, "deletedData": deleted_data,
            }));
            return Ok(Exit::Success);
        }
        let from = if self.local { " from settings.local.json" } else { "" };
        output::line(&format!("Removed `{name}`{from}."));
        if folder != deleted {
            output::note("Its folder was a link, and what that led to is untouched.");
        }
        for folder in &deleted_data {
            output::note(&format!("Deleted its data in {folder}."));
        }
        if let Some(kept) = kept_data {
            output::note(&format!(
                "Its data stays in {kept}; `kitbag remove {name} --data` deletes it."
            ));
        }
        note_unused(&secret_files, &unused);
        output::backups(&backups);
        Ok(Exit::Success)
    }

    /// Returns the folders that the user has agreed to delete.
    fn ask_about_data(
        &self,
        context: &CommandContext,
        data: &ToolkitData,
    ) -> Result<Vec<String>, CommandFailure> {
        let folders: Vec<_> = data.all_folders()?.iter().map(|it| path_text(it)).collect();
        let question = format!("Delete the data of `{}` in {}?", self.name, folders.join(" and "));
        if folders.is_empty() || context.confirm(&question) {
            return Ok(folders);
        }
        let hint = "add --yes to delete its data, or leave --data out to keep it";
        Err(CommandFailure::usage(Diagnostic::new("nothing was removed").hint(hint)))
    }

    fn ask(&self, context: &CommandContext, folder: &Path) -> Result<(), CommandFailure> {
        let real = path_text(&real_path(folder));
        let has_secrets = SecretFiles::in_folder(folder).both().iter().any(|it| it.is_file());
        let secrets = if has_secrets { ", its .env too" } else { "" };
        if context.confirm(&format!("Delete {real} and all that it holds{secrets}?")) {
            return Ok(());
        }
        let hint =
            format!("add --yes to delete it, or keep it with `kitbag disable {}`", self.name);
        Err(CommandFailure::usage(Diagnostic::new("nothing was removed").hint(hint)))
    }
}

/// Has every host stop the toolkit, as for a rename, since its processes keep its folder in place.
async fn hold_back(
    target: &TargetHarness<'_>,
    name: &str,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    let not_removed = |why: Diagnostic| why.within(format!("`{name}` was not removed"));
    let record = RenameRecord::read(&target.context.dirs, &target.editor.location);
    record.check_idle().map_err(not_removed)?;
    edit_renames(target, transaction, |record| record.begin(name, name))?;
    until_stopped(target, name).await.map_err(not_removed)
}

fn edit_renames(
    target: &TargetHarness<'_>,
    transaction: &mut Transaction,
    edit: impl FnOnce(&mut RenameRecord),
) -> Result<(), Diagnostic> {
    let mut record = RenameRecord::read(&target.context.dirs, &target.editor.location);
    edit(&mut record);
    let text = serde_json::to_string(&record).unwrap_or_default();
    transaction.rewrite(&record.file, &|_| Ok(text.clone()))
}

/// Deletes the toolkit's data, and returns `folders`, which the user has agreed to. If those are
/// none, nothing is deleted, since nobody was asked about any data that has appeared since.
async fn delete_data(data: &ToolkitData, folders: Vec<String>) -> Result<Vec<String>, Diagnostic> {
    if folders.is_empty() {
        return Ok(folders);
    }
    let store = data.store.clone();
    unblock(move || store.delete()).await.map(|()| folders).map_err(|error| {
        Diagnostic::new("the toolkit is removed, but its data was not deleted")
            .caused_by(&error)
            .hint("stop any host that still runs it, and run the command again")
    })
}

/// Returns the toolkit's folder, if it has one. `--local` never removes a folder.
fn folder_of(target: &TargetHarness, name: &str) -> Result<Option<PathBuf>, CommandFailure> {
    if target.editor.location.is_local() {
        return Ok(None);
    }
    let mut paths = target.toolkit(name)?.into_iter().map(|entry| entry.path.clone());
    Ok(paths.find(|path| *path != target.editor.location.settings))
}

/// Returns the variables in the `.env` files that the removed entries referred to, and that no
/// other entry does.
fn unused_variables(editor: &Editor, name: &str, removed: &[(String, Value)]) -> Vec<String> {
    let stored = editor.dotenv_values(name);
    let in_use = editor.referred_variables(&[]);
    let is_stored = |name: &String| stored.get(name).is_some_and(|it| !has_placeholder(it));
    let named = template::variables(&json!(removed)).into_iter().map(|(name, _)| name);
    named.filter(|name| is_stored(name) && !in_use.contains(name)).collect()
}

fn note_unused(files: &SecretFiles, unused: &[String]) {
    let held_by = |file: Option<&Path>| {
        let names = unused.iter().filter(|name| files.holding(name) == file);
        names.map(String::as_str).collect::<Vec<_>>().join(", ")
    };
    let removed = held_by(None);
    if !removed.is_empty() {
        output::note(&format!("Took {removed} out of {}.", path_text(&files.local)));
    }
    for file in files.both() {
        let kept = held_by(Some(file));
        if !kept.is_empty() {
            output::note(&format!("{} still holds {kept}.", path_text(file)));
        }
    }
}

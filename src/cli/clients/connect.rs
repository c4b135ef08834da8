//! `kitbag connect`

use std::collections::HashMap;
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;

use super::tool_lists;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::output;
use crate::harness::{Scope, SearchModel};
use crate::mcp::caller::Mode;
use crate::setup::Editor;
use crate::setup::clients::{
    AgentFile, ClientApp, ConnectPlan, ConnectRequest, Duplicate, OwnProgram, SettingsLevel,
    ToolLists,
};
use crate::setup::edit::{self, Transaction};

/// Register kitbag with an agent or editor
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag connect claude-code\n  \
    kitbag connect cursor --replace --dry-run\n  kitbag connect codex --global --mode search")]
pub struct Connect {
    client: &'static ClientApp,
    /// Remove from the client the servers that it now gets from kitbag
    #[arg(long)]
    replace: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Register it for every project, even in one
    #[arg(long)]
    global: bool,
    /// How kitbag is to offer tools to this client
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Offer this client only what this entry of `kitbag.profiles` lists
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Have this client share one host with the others
    #[arg(long)]
    shared: bool,
}

impl Connect {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut target = self.target(context)?;
        let program = OwnProgram::of(&context.program, &context.dirs);
        let request = ConnectRequest {
            client: self.client,
            program: program.path.clone(),
            target: target.editor.location.clone(),
            editors: Editor::all_for(&target.harnesses, &target.editor.location),
            flags: self.flags(&target)?,
            replace: self.replace,
            here: target.here(),
            dirs: context.dirs.clone(),
        };
        // Toolkits are tried before the lock is taken, since that may take minutes.
        let mut failures = HashMap::new();
        let mut transaction = None;
        if !self.dry_run {
            if tool_lists::has_unknown(&target) {
                let connection =
                    ConnectPlan::new(&request, &target.plan).map_err(CommandFailure::usage)?;
                failures = tool_lists::try_unknown(&target, connection.toolkits_to_list()).await?;
            }
            program.keep()?;
            transaction = Some(target.begin(&format!("connect {}", self.client.id))?);
        }
        let mut connection =
            ConnectPlan::new(&request, &target.plan).map_err(CommandFailure::usage)?;
        let lists = tool_lists::cached(&target, failures);
        let (changed, backups) =
            apply(&mut connection, &lists, transaction, context).map_err(CommandFailure::usage)?;

        let searches = self.mode.is_some_and(|mode| mode != Mode::Direct);
        if searches && target.plan.options.search_model.is_none() {
            output::note(&format!("Search goes by words; {}.", SearchModel::SUGGESTION));
        }
        if context.json {
            let duplicates = connection.duplicates.iter().map(|duplicate| {
                json!({
                    "name": duplicate.server.name,
                    "toolkit": duplicate.toolkit.name,
                    "file": path_text(&duplicate.server.section.file),
                    "removed": self.replace && duplicate.stays.is_none(),
                    "stays": duplicate.stays,
                })
            });
            output::json(&json!({
                "client": self.client, "file": path_text(&connection.section().file),
                "command": path_text(&request.program), "args": connection.entry.args,
                "changed": !changed.is_empty(), "duplicates": duplicates.collect::<Vec<_>>(),
                "gains": connection.gains, "hidden": connection.entry.hidden(),
                "backups": backups, "warnings": connection.warnings, "dryRun": self.dry_run,
            }));
        } else {
            self.print(&request, &connection, &changed);
            output::backups(&backups);
            if !changed.is_empty() && !self.dry_run {
                output::note(&format!("Restart {} to take it up.", self.client.title));
            }
        }
        if program.cached.is_some() {
            output::note(
                "This kitbag runs from a cache, so the entry names a copy of it. Connect again to upgrade that.",
            );
        }
        self.advise(&connection, &target);
        Ok(Exit::Success)
    }

    /// Opens the harness to register. A `--project` in the client's entry is trusted at every
    /// start, so the project needs a trust record; being named for this one run is not enough.
    fn target<'a>(&self, context: &'a CommandContext) -> Result<TargetHarness<'a>, CommandFailure> {
        let harnesses = context.harnesses()?;
        let trust = crate::harness::Trust::new(&context.dirs);
        let is_untrusted = harnesses.project().is_some_and(|project| !trust.covers(&project.base));
        if is_untrusted && !self.global {
            output::warning(
                "this project is not trusted, so kitbag is registered without it; \
                 run `kitbag trust`, then connect again",
            );
        }
        TargetHarness::open(context, self.global || is_untrusted)
    }

    fn flags(
        &self,
        target: &TargetHarness,
    ) -> Result<Vec<(&'static str, Option<String>)>, CommandFailure> {
        let profiles = &target.plan.options.profiles;
        if let Some(name) = self.profile.as_ref().filter(|name| !profiles.contains_key(*name)) {
            let why = Diagnostic::new(format!("there is no profile `{name}`"));
            let hint = "define it under `kitbag.profiles` in the settings";
            return Err(CommandFailure::usage(why.hint(hint)));
        }
        let mut flags = Vec::new();
        if let Some(mode) = self.mode.and_then(|mode| mode.to_possible_value()) {
            flags.push(("--mode", Some(mode.get_name().into())));
        }
        if let Some(name) = &self.profile {
            flags.push(("--profile", Some(name.clone())));
        }
        if self.shared {
            flags.push(("--shared", None));
        }
        Ok(flags)
    }

    fn print(&self, request: &ConnectRequest, connection: &ConnectPlan, changed: &[PathBuf]) {
        let own_file = &connection.section().file;
        let register = if self.dry_run { "Would register kitbag" } else { "Registered kitbag" };
        let remove = if self.dry_run { "Would remove" } else { "Removed" };
        let update = if self.dry_run { "Would update" } else { "Updated" };
        let register = if changed.contains(own_file) { register } else { "kitbag is registered" };
        let title = self.client.title;
        let file = path_text(own_file);
        let command =
            shell_words::join([path_text(&request.program)].iter().chain(&connection.entry.args));
        output::line(&format!("{register} with {title} in {file}:\n  {command}"));
        for Duplicate { server, toolkit, stays, .. } in &connection.duplicates {
            let name = &server.name;
            let file = path_text(&server.section.file);
            output::line(&if self.replace && stays.is_none() {
                format!("{remove} `{name}` from {file}.")
            } else if connection.entry.hides(&toolkit.name) {
                format!("`{name}` stays in {file}.")
            } else {
                format!("`{name}` in {file} appears twice: kitbag has it as `{}`.", toolkit.name)
            });
        }
        let has_servers =
            |file: &PathBuf| connection.duplicates.iter().any(|it| it.server.section.file == *file);
        for file in changed.iter().filter(|file| *file != own_file && !has_servers(file)) {
            output::line(&format!("{update} the rules for tools in {}.", path_text(file)));
        }
        if !connection.gains.is_empty() {
            let gains = connection.gains.join("`, `");
            output::line(&format!("{title} gains `{gains}`, beyond its own servers."));
        }
    }

    fn advise(&self, connection: &ConnectPlan, target: &TargetHarness) {
        let title = self.client.title;
        let id = self.client.id;
        for Duplicate { server, toolkit, stays, .. } in &connection.duplicates {
            let is_hidden = connection.entry.hides(&toolkit.name);
            if (self.replace || is_hidden)
                && let Some(why) = stays
            {
                output::warning(&format!("`{}` stays: {why}", server.name));
            }
        }
        connection.warnings.iter().for_each(output::warning);
        if !self.replace && !connection.duplicates.is_empty() {
            output::note("Add --replace to remove those from the client's settings.");
        }
        // A server that served every project may now be served by kitbag in this project alone.
        let narrows = |level: SettingsLevel, scope: Scope| {
            level == SettingsLevel::User
                && (connection.section().level != SettingsLevel::User || scope == Scope::Project)
        };
        if target.is_project()
            && connection.duplicates.iter().any(|it| narrows(it.server.section.level, it.scope))
        {
            output::warning(&format!(
                "some of these served every project, and kitbag serves them in this one; for the \
                 others, use `kitbag import --global` and `kitbag connect {id} --global`"
            ));
        }
        if connection.section().level == SettingsLevel::Project {
            output::note("That entry names paths on this machine, so it is best not committed.");
        }
        let has_mode = connection.entry.flag("--mode").is_some();
        if !self.client.abilities.follows_list_changes && !has_mode {
            output::note(&format!(
                "{title} may see new tools only after a restart. In search mode it needs none: \
                 connect with `--mode search`.\nBut then one approval of kitbag__call covers every tool."
            ));
        }
    }
}

/// Makes the edits, and returns the changed files and their backups. With no transaction, as in a
/// dry run, it only finds out which files would change.
fn apply(
    connection: &mut ConnectPlan,
    lists: &ToolLists,
    mut transaction: Option<Transaction>,
    context: &CommandContext,
) -> Result<(Vec<PathBuf>, Vec<String>), Diagnostic> {
    let edits = connection.edits(lists)?;
    let mut record = connection.record()?;
    let mut changed = Vec::new();
    let mut backups = Vec::new();
    // The agents' files are written before kitbag's entry, so that no subagent is ever served a
    // tool that it denies.
    for AgentFile { path, original, text, inserted, .. } in edits.agent_files {
        if let Some(transaction) = &mut transaction {
            transaction.rewrite(&path, &|current| {
                if current == original {
                    return Ok(text.clone());
                }
                let why = Diagnostic::new(format!("{} was edited meanwhile", path.display()));
                Err(why.hint("run the command again"))
            })?;
            backups.extend(transaction.back_up(&path)?.as_deref().map(path_text));
        }
        record.push_agent_file(&path, inserted);
        changed.push(path);
    }
    record.replacements.extend(edits.replacements);
    record.hidden_from_indirect_calls = edits.hidden_from_indirect_calls;
    for (file, file_edits) in
        edits.harness.iter().chain(&edits.client).filter(|it| !it.1.is_empty())
    {
        if edits.private_files.contains(file)
            && let Some(transaction) = &mut transaction
        {
            transaction.keep_private(file)?;
        }
        let (changes, backup) = match &mut transaction {
            Some(transaction) => (transaction.edit(file, file_edits)?, transaction.back_up(file)?),
            None => (edit::apply(file, &edit::text_of(file)?, file_edits)?.1, None),
        };
        if !changes.is_empty() {
            backups.extend(backup.as_deref().map(path_text));
            changed.push(file.clone());
            // Only the client's files are recorded for `disconnect` to undo. Other clients may come
            // to rely on a toolkit's filters, so those stay.
            if edits.client.contains_key(file) {
                record.push(file, backup, changes);
            }
        }
    }
    if let Some(mut transaction) = transaction
        && !changed.is_empty()
    {
        record.save(&context.dirs, &mut transaction)?;
        transaction.commit()?;
    }
    Ok((changed, backups))
}

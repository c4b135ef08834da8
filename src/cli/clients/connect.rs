//! `kitbag connect`

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::tool_lists;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::output;
use crate::harness::{Scope, SearchModel};
use crate::mcp::caller::Mode;
use crate::setup::Editor;
use crate::setup::clients::{
    ClientApp, ConnectPlan, ConnectRequest, Duplicate, OwnProgram, PORTABLE_COMMAND, SettingsLevel,
    ToolLists, git_exclusion, has_portable_entry,
};
use crate::setup::edit::{self, Transaction};

/// Register kitbag with agents or editors
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  kitbag connect claude-code cursor\n  \
    kitbag connect cursor --replace --dry-run\n  kitbag connect codex --global --mode search\n  \
    kitbag connect claude-code --portable")]
pub struct Connect {
    /// The clients to register kitbag with
    #[arg(value_name = "CLIENT", required = true)]
    pub clients: Vec<&'static ClientApp>,
    /// Remove the client's own entries for the servers that kitbag now serves to it
    #[arg(long)]
    pub replace: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Register kitbag for every project, even when run in a project
    #[arg(long)]
    pub global: bool,
    /// Write an entry that names no path of this machine, so that it can be committed
    #[arg(long)]
    pub portable: bool,
    /// Choose how kitbag offers tools to this client
    #[arg(long, value_enum)]
    pub mode: Option<Mode>,
    /// Offer this client only what this entry of `kitbag.profiles` lists
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Have this client share one host with the other clients
    #[arg(long)]
    pub shared: bool,
    /// Let the agent scaffold toolkits, and add those that you approve
    #[arg(long)]
    pub builder: bool,
    /// Reload a toolkit whenever its source is edited
    #[arg(long)]
    pub watch: bool,
    /// Let the agent chain tools in JavaScript
    #[arg(long)]
    pub scripts: bool,
}

impl Connect {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut target = self.target(context)?;
        let flags = self.flags(&target)?;
        let mut clients = self.clients.clone();
        let mut seen = HashSet::new();
        clients.retain(|client| seen.insert(client.id));
        // Each client has a transaction of its own, so one whose files cannot be read stops no
        // other.
        let mut reports = Vec::new();
        let mut exit = Exit::Success;
        for client in clients {
            match self.connect(client, &mut target, flags.clone()).await {
                Ok(report) => reports.push(report),
                Err(CommandFailure(Exit::Usage, why)) if self.clients.len() > 1 => {
                    reports.push(json!({"client": client, "error": why.to_string()}));
                    output::error(&why.within(format!("{} was not connected", client.title)));
                    exit = Exit::Usage;
                }
                Err(failure) => return Err(failure),
            }
        }
        let searches = self.mode.is_some_and(|mode| mode != Mode::Direct);
        if searches && target.plan.options.search_model.is_none() {
            output::note(&format!("Search goes by words; {}.", SearchModel::SUGGESTION));
        }
        match &reports[..] {
            _ if !context.json => {}
            [report] if self.clients.len() == 1 => output::json(report),
            _ => output::json(&json!({"clients": reports})),
        }
        Ok(exit)
    }

    /// Tells whether the user has rules in the client that hold for kitbag's tools only after a plain
    /// `connect`. In doubt it says yes, and that command then names the obstacle.
    pub fn is_needed_for_rules(client: &'static ClientApp, target: &TargetHarness) -> bool {
        let plain = Self::default();
        let Ok(is_portable) = plain.is_portable(client, target) else { return true };
        let (request, _) = plain.request(client, target, Vec::new(), is_portable);
        let lists = tool_lists::cached(target, HashMap::new());
        let connection = ConnectPlan::new(&request, &target.plan);
        connection.and_then(|it| it.has_rules_to_carry(&lists)).unwrap_or(true)
    }

    /// Connects one client, and returns what `--json` says of it.
    async fn connect(
        &self,
        client: &'static ClientApp,
        target: &mut TargetHarness<'_>,
        flags: Vec<(&'static str, Option<String>)>,
    ) -> Result<Value, CommandFailure> {
        let is_portable = self.is_portable(client, target)?;
        let (request, program) = self.request(client, target, flags.clone(), is_portable);
        // Toolkits are tried before the lock is taken, since that may take minutes.
        let mut failures = HashMap::new();
        if !self.dry_run && tool_lists::has_unknown(target) {
            let connection =
                ConnectPlan::new(&request, &target.plan).map_err(CommandFailure::usage)?;
            failures = tool_lists::try_unknown(target, connection.toolkits_to_list()).await?;
        }
        let mut private_entry = None;
        if is_portable && needs_private_entry(&request, target).map_err(CommandFailure::usage)? {
            // This one is written first, so that the team's entry never serves the user.
            let (mut private, program) = self.request(client, target, flags, false);
            private.replace = false;
            private_entry = Some(self.register(&private, &program, target, failures.clone())?);
        }
        let mut report = self.register(&request, &program, target, failures)?;
        if let Some(private_entry) = private_entry {
            report["privateEntry"] = private_entry;
        }
        Ok(report)
    }

    fn request(
        &self,
        client: &'static ClientApp,
        target: &TargetHarness,
        flags: Vec<(&'static str, Option<String>)>,
        is_portable: bool,
    ) -> (ConnectRequest, OwnProgram) {
        let context = target.context;
        let program = if is_portable {
            OwnProgram { path: PORTABLE_COMMAND.into(), cached: None }
        } else {
            OwnProgram::of(&context.program, &context.dirs)
        };
        let request = ConnectRequest {
            client,
            program: program.path.clone(),
            target: target.editor.location.clone(),
            editors: Editor::all_for(&target.harnesses, &target.editor.location),
            flags,
            replace: self.replace,
            is_portable,
            here: target.here(),
            dirs: context.dirs.clone(),
        };
        (request, program)
    }

    /// Writes one entry. `failures` has the toolkits that did not start, each with the cause.
    fn register(
        &self,
        request: &ConnectRequest,
        program: &OwnProgram,
        target: &mut TargetHarness<'_>,
        failures: HashMap<String, String>,
    ) -> Result<Value, CommandFailure> {
        let context = target.context;
        let ConnectRequest { client, is_portable, .. } = *request;
        let mut transaction = None;
        if !self.dry_run {
            context.dirs.make_for_packaged_clients().map_err(|error| {
                Diagnostic::new("kitbag's own folders cannot be made").caused_by(&error)
            })?;
            program.keep()?;
            transaction = Some(target.begin(&format!("connect {}", client.id))?);
        }
        let mut connection =
            ConnectPlan::new(request, &target.plan).map_err(CommandFailure::usage)?;
        let lists = tool_lists::cached(target, failures);
        let (changed, backups) =
            apply(&mut connection, &lists, transaction, context).map_err(CommandFailure::usage)?;

        if is_portable && which::which(PORTABLE_COMMAND).is_err() {
            connection.warnings.push(format!(
                "the entry finds kitbag on the PATH, and it is not on this one: install it there, or \
                 {} cannot start it",
                client.title
            ));
        }
        if !context.json {
            self.print(request, &connection, &changed);
            output::backups(&backups);
            if !changed.is_empty() && !self.dry_run {
                output::note(&format!("Restart {} to take it up.", client.title));
            }
        }
        if program.cached.is_some() {
            output::note(
                "This kitbag runs from a cache, so the entry names a copy of it. Connect again to upgrade that.",
            );
        }
        self.advise(client, &connection, target);
        let duplicates = connection.duplicates.iter().map(|duplicate| {
            json!({
                "name": duplicate.server.name,
                "toolkit": duplicate.toolkit.name,
                "file": path_text(&duplicate.server.section.file),
                "removed": request.replace && duplicate.stays.is_none(),
                "stays": duplicate.stays,
            })
        });
        Ok(json!({
            "client": client, "file": path_text(&connection.section().file),
            "command": path_text(&request.program), "args": connection.entry.args,
            "changed": !changed.is_empty(), "duplicates": duplicates.collect::<Vec<_>>(),
            "gains": connection.gains, "hidden": connection.entry.hidden(),
            "backups": backups, "warnings": connection.warnings, "dryRun": self.dry_run,
        }))
    }

    /// Tells whether the client's entry is to be portable. One that the team has committed stays so.
    fn is_portable(
        &self,
        client: &ClientApp,
        target: &TargetHarness,
    ) -> Result<bool, CommandFailure> {
        let context = target.context;
        let root = &target.editor.location.base;
        let project = if target.is_project() { Some(&**root) } else { None };
        let sections = client.sections(&context.dirs, project);
        if !self.portable {
            return Ok(context.selection.core.is_none()
                && project.is_some_and(|root| has_portable_entry(&sections[0], root)));
        }
        if project.is_some() && sections.iter().all(|it| it.level != SettingsLevel::Project) {
            let why = Diagnostic::new(format!("{} reads no file of a project's", client.title));
            return Err(CommandFailure::usage(why.hint("connect it without --portable")));
        }
        Ok(true)
    }

    /// Opens the harness to register. A `--project` in the client's entry is trusted at every
    /// start, so the project needs a trust record; being named for this one run is not enough.
    fn target<'a>(&self, context: &'a CommandContext) -> Result<TargetHarness<'a>, CommandFailure> {
        let harnesses = context.harnesses()?;
        let trust = crate::harness::Trust::new(&context.dirs);
        let is_untrusted = harnesses.project().is_some_and(|project| !trust.covers(&project.base));
        if self.portable {
            if context.selection.core.is_some() || context.selection.config.is_some() {
                let why = Diagnostic::new("a portable entry cannot name --core or --config");
                return Err(CommandFailure::usage(why.hint("leave that flag, or --portable, out")));
            }
            // The client's rules and servers are matched with the toolkits that the entry serves.
            if is_untrusted && !self.global {
                let why =
                    Diagnostic::new("this project is not trusted, so its entry would not serve it");
                return Err(CommandFailure::usage(
                    why.hint("run `kitbag trust`, then connect again"),
                ));
            }
        }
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
        if let Some(name) = &self.profile {
            target.plan.options.check_profile(name).map_err(CommandFailure::usage)?;
        }
        let mut flags = Vec::new();
        if let Some(mode) = self.mode.and_then(|mode| mode.to_possible_value()) {
            flags.push(("--mode", Some(mode.get_name().into())));
        }
        if let Some(name) = &self.profile {
            flags.push(("--profile", Some(name.clone())));
        }
        let switches = [
            ("--shared", self.shared),
            ("--builder", self.builder),
            ("--watch", self.watch),
            ("--scripts", self.scripts),
        ];
        flags
            .extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| (flag, None)));
        Ok(flags)
    }

    fn print(&self, request: &ConnectRequest, connection: &ConnectPlan, changed: &[PathBuf]) {
        let own_file = &connection.section().file;
        let register = if self.dry_run { "Would register kitbag" } else { "Registered kitbag" };
        let remove = if self.dry_run { "Would remove" } else { "Removed" };
        let update = if self.dry_run { "Would update" } else { "Updated" };
        let register = if changed.contains(own_file) { register } else { "kitbag is registered" };
        let title = request.client.title;
        let file = path_text(own_file);
        let command =
            shell_words::join([path_text(&request.program)].iter().chain(&connection.entry.args));
        output::line(&format!("{register} with {title} in {file}:\n  {command}"));
        for Duplicate { server, toolkit, stays, .. } in &connection.duplicates {
            let name = &server.name;
            let file = path_text(&server.section.file);
            output::line(&if request.replace && stays.is_none() {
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

    fn advise(&self, client: &ClientApp, connection: &ConnectPlan, target: &TargetHarness) {
        let title = client.title;
        let id = client.id;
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
        let has_mode = connection.entry.flag("--mode").is_some();
        if !client.abilities.follows_list_changes && !has_mode {
            output::note(&format!(
                "{title} may see new tools only after a restart. In search mode it needs none: \
                 connect with `--mode search`.\nBut then one approval of kitbag__call covers every tool."
            ));
        }
    }
}

/// Tells whether the user needs a private entry, to keep limits that a portable one cannot have.
/// Fails if the client has no place for an entry that overrides the project's.
fn needs_private_entry(
    request: &ConnectRequest,
    target: &TargetHarness,
) -> Result<bool, Diagnostic> {
    let lists = tool_lists::cached(target, HashMap::new());
    let connection = ConnectPlan::new(request, &target.plan)?;
    let file = path_text(&connection.section().file);
    let limits = connection.limits_beyond_the_team_s(&lists)?;
    if limits.is_empty() {
        return Ok(false);
    }
    let sections = request.client.sections(&request.dirs, Some(&request.target.base));
    if sections[0].level == SettingsLevel::Private {
        return Ok(true);
    }
    Err(Diagnostic::new(format!(
        "your own rules keep `{}` from {}, and the portable entry in {file} is the same for everybody",
        limits.join("`, `"),
        request.client.title
    ))
    .hint(
        "keep that from all your clients with `kitbag disable --local TOOLKIT` or `kitbag deny \
         --local TOOL`, and connect again",
    ))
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
    for file in edits.agent_files {
        if let Some(transaction) = &mut transaction {
            transaction.rewrite(&file.path, &|current| file.text_over(current))?;
            backups.extend(transaction.back_up(&file.path)?.as_deref().map(path_text));
        }
        record.push_agent_file(&file.path, file.inserted);
        changed.push(file.path);
    }
    for file in &edits.machine_files {
        connection.warnings.extend(git_exclusion::exclude(file, transaction.as_mut())?);
    }
    let own_file = &connection.section().file;
    if !edits.machine_files.contains(own_file) {
        let included = git_exclusion::include(own_file, transaction.as_mut())?;
        connection.warnings.extend(included);
    }
    if let Some(transaction) = &mut transaction {
        for file in &edits.personal_files {
            git_exclusion::exclude_personal(file, transaction)?;
        }
    }
    record.hidden_as_blocked = edits.hidden_as_blocked;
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
    if let Some(mut transaction) = transaction {
        if !changed.is_empty() {
            record.save(&context.dirs, &mut transaction)?;
        }
        transaction.commit()?;
    }
    Ok((changed, backups))
}

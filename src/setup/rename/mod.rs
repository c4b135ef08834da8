//! Giving a toolkit another name, with all that goes by its name.
//!
//! Start at [`ToolkitRename::apply`]. `names.rs` says what becomes of a pattern, and
//! `clients/rename.rs` carries over the rules of the connected clients.

pub mod names;
mod obstacles;
mod prefixes;
mod project_limits;
mod settings;
mod stored;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Editor;
use super::clients::{ClientRenaming, RenameReport};
use super::edit::{self, Transaction};
use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::catalog::{Accepted, ListedToolkit, rule_for};
use crate::harness::{
    Entry, Harnesses, Location, Plan, Prefix, RenameRecord, Scope, Spec, TOOLKIT_FILE, Verdict, git,
};
use crate::install::{ToolkitData, harness_id};
use crate::setup::folder_names::check_folder_name;
use crate::upstream::oauth::migrate_login;
use crate::util::dirs::Dirs;
use names::NameChange;

pub struct ToolkitRename<'a> {
    dirs: &'a Dirs,
    harnesses: &'a Harnesses,
    /// The plan from before the rename.
    plan: &'a Plan,
    editor: &'a Editor,
    entry: &'a Entry,
    /// The toolkit with its tools, if it has ever listed them.
    listed: Option<ListedToolkit>,
    change: NameChange,
}

impl<'a> ToolkitRename<'a> {
    /// Finds out whether `entry` can be renamed, and changes nothing.
    pub fn new(
        dirs: &'a Dirs,
        (harnesses, plan): (&'a Harnesses, &'a Plan),
        editor: &'a Editor,
        entry: &'a Entry,
        new: &str,
    ) -> Result<Self, Diagnostic> {
        let old = &entry.name;
        // A pulled change would count as the user's own edit once it stood under another name.
        if entry.scope == Scope::Project && !plan.pending.changes.is_empty() {
            let why =
                Diagnostic::new("git has brought changes to this project that wait for trust");
            return Err(why.hint("look at them with `kitbag trust`, and try again"));
        }
        if plan.limits_from(entry).is_some_and(|limits| !limits.has_own_server) {
            let why =
                Diagnostic::new(format!("the project's `{old}` only limits the core toolkit"));
            return Err(why.hint("add --global to rename that one"));
        }
        let written = editor.all_entries()?;
        let local = editor.local().map(|local| local.entries()).transpose()?.unwrap_or_default();
        let reads_alike = |name: &String| name != old && prefixes::read_alike(name, new);
        let declared = written.iter().chain(&local).map(|(name, _)| name);
        if let Some(name) =
            declared.chain(plan.entries.iter().map(|it| &it.name)).find(|it| reads_alike(it))
        {
            let why = Diagnostic::new(format!("there is a `{name}` already"));
            return Err(why.hint("choose another name, or remove that one first"));
        }

        // A toolkit that does not run here still has a spec as the team has it.
        let spec = spec_of(plan, old, entry.scope)
            .or_else(|| spec_of(&harnesses.read_shared(), old, entry.scope));
        let own_entry = written.iter().find(|(name, _)| name == old);
        let prefix = match (&spec, own_entry.map(|(_, entry)| &entry["prefix"])) {
            (Some(spec), _) => spec.exposure.prefix.clone(),
            (None, Some(serde_json::Value::String(prefix))) => Prefix::Custom(prefix.clone()),
            (None, _) => Prefix::Name,
        };
        let listed = spec.and_then(|spec| {
            let listing = Cached::as_stored(dirs, &spec).best("")?.listing.clone();
            Some(ListedToolkit { spec, listing })
        });
        let name_is_prefix = prefix == Prefix::Name;
        let mut change = NameChange::new(old, new, prefix, listed.as_ref());
        change.is_old_name_in_use = entry.verdict == Verdict::Shadowed;
        let rename = Self { dirs, harnesses, plan, editor, entry, listed, change };
        if rename.folder().is_some() && new.contains('/') {
            let why = Diagnostic::new(format!("`{old}` is a folder, whose name can have no `/`"));
            return Err(why.hint("choose another name"));
        }
        if name_is_prefix {
            prefixes::check_plain(new)?;
        }
        prefixes::check_unused((harnesses, plan), old, new)?;
        obstacles::check_no_data_left(dirs, (harnesses, plan), &editor.location, new)?;
        if let Some(toolkits) = rename.folder().as_deref().and_then(|folder| folder.parent()) {
            check_folder_name(toolkits, new, Some(old))?;
            obstacles::check_stays_ignored(toolkits, old, new)?;
        }
        rename.clients().run(None)?;
        Ok(rename)
    }

    /// Has every host keep both names from running until [`Self::apply`] is done. The caller must
    /// then wait for the toolkit's processes to end.
    pub fn announce(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        let record = RenameRecord::read(self.dirs, &self.editor.location);
        transaction.undo_wholly(&record.fault_file());
        self.edit_record(RenameRecord::begin, transaction)
    }

    pub fn apply(&self, transaction: &mut Transaction) -> Result<RenameReport, Diagnostic> {
        let Self { dirs, editor, change, .. } = self;
        let mut renamed = self.clients().run(Some(transaction))?;
        self.move_data(transaction)?;
        stored::move_keyed_files(dirs, editor, change, transaction)?;
        stored::move_lock(dirs, editor, change, transaction)?;
        self.rename_declaration(transaction, &mut renamed.warnings)?;
        stored::move_secrets(editor, change, transaction)?;
        editor.rename_in_example(&change.old, &change.new, transaction);
        self.follow_in_harnesses(transaction, &mut renamed.warnings)?;
        self.verify()?;
        self.edit_record(RenameRecord::finish, transaction)?;
        Ok(renamed)
    }

    fn clients(&self) -> ClientRenaming<'_> {
        let here = self.harnesses.project().map(|project| &*project.base);
        ClientRenaming {
            dirs: self.dirs,
            harness: &self.editor.location,
            here,
            change: &self.change,
        }
    }

    /// Gives the toolkit's folder in the harness, if it has one.
    fn folder(&self) -> Option<PathBuf> {
        let folder = self.editor.location.toolkits()?.join(&self.change.old);
        (self.entry.path == folder).then_some(folder)
    }

    fn edit_record(
        &self,
        edit: fn(&mut RenameRecord, &str, &str),
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        let mut record = RenameRecord::read(self.dirs, &self.editor.location);
        edit(&mut record, &self.change.old, &self.change.new);
        let text = serde_json::to_string(&record).unwrap_or_default();
        transaction.rewrite(&record.file, &|_| Ok(text.clone()))
    }

    fn move_data(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        let Self { dirs, plan, editor, change, .. } = self;
        // What a start would first find under the old name, or in the project's old place, is taken
        // over now, since nothing looks there later.
        if let Verdict::Run(spec) = &self.entry.verdict {
            migrate_login(dirs, spec, &plan.specs().cloned().collect::<Vec<_>>())?;
            if let Some(id) = harness_id(dirs, &editor.location) {
                Accepted::follow_move(dirs, spec, &id).map_err(|error| {
                    Diagnostic::new("its accepted definitions cannot be moved").cause(error)
                })?;
            }
        }
        let data = ToolkitData::find(dirs, plan, &editor.location, &change.old)?;
        data.rename(dirs, plan, &change.new, &mut |file, text| {
            transaction.rewrite(file, &|_| Ok(text.to_owned()))
        })
    }

    /// Renames the toolkit's entries and its folder.
    fn rename_declaration(
        &self,
        transaction: &mut Transaction,
        warnings: &mut Vec<String>,
    ) -> Result<(), Diagnostic> {
        let NameChange { old, new, .. } = &self.change;
        let location = &self.editor.location;
        let mut is_committed = false;
        for file in settings_files(location) {
            let before = edit::text_of(&file)?;
            transaction
                .rewrite(&file, &|text| settings::with_entry_renamed(&file, text, &self.change))?;
            is_committed |= before != edit::text_of(&file)? && git::is_tracked(&file)?;
            if self.folder().is_some() && before.contains(&format!("toolkits/{old}")) {
                let file = file.display();
                warnings.push(format!(
                    "{file} names `toolkits/{old}`, and that folder is now `toolkits/{new}`"
                ));
            }
        }
        if let Some(folder) = self.folder() {
            is_committed |= !git::tracked_files(&folder)?.is_empty();
            let manifest = folder.join(TOOLKIT_FILE);
            // A manifest that cannot be read runs nothing, and is reported with its toolkit.
            if manifest.exists() && edit::read(&manifest).is_ok() {
                transaction.rewrite(&manifest, &|text| {
                    settings::with_patterns_renamed(&manifest, text, &[], &self.change)
                })?;
            }
            transaction.move_to(&folder, &folder.with_file_name(new))?;
        }
        if is_committed && location.is_project() {
            warnings.push(format!(
                "your teammates' own rules for `{old}`, in settings.local.json and in their clients, \
                 do not follow it to `{new}`: tell them when you commit this"
            ));
        }
        if self.plan.limits_from(self.entry).is_some_and(|limits| !limits.is_empty()) {
            warnings.push(format!(
                "its rules and filters also held for core's `{old}`, and now hold for `{new}` alone"
            ));
        }
        Ok(())
    }

    /// Follows the toolkit in the profiles and limits of each harness that is served with it.
    fn follow_in_harnesses(
        &self,
        transaction: &mut Transaction,
        warnings: &mut Vec<String>,
    ) -> Result<(), Diagnostic> {
        let own = &self.editor.location;
        let mut locations: Vec<_> = self.harnesses.locations().cloned().collect();
        if own.scope == Scope::Core {
            locations
                .extend(Location::ever_met(self.dirs).into_iter().filter(Location::is_project));
        }
        let mut seen = BTreeSet::new();
        locations.retain(|location| seen.insert(location.root()));
        for location in &locations {
            let is_other_project = location != own && location.is_project();
            let is_concerned =
                !is_other_project || project_limits::is_concerned(location, &self.change);
            if is_other_project && is_concerned {
                project_limits::carry(self.dirs, location, &self.change, transaction, warnings)?;
            }
            let keeps_old = location != own || self.change.is_old_name_in_use;
            for file in settings_files(location) {
                match edit::read(&file) {
                    Ok(written) => {
                        let mut edits =
                            settings::profile_edits(&written, &self.change, keeps_old, warnings)?;
                        if is_other_project && location.local_settings().as_ref() == Some(&file) {
                            edits.extend(settings::disabled_core_edit(&written, &self.change));
                        }
                        transaction.edit(&file, &edits)?;
                    }
                    Err(fault) if is_concerned => return Err(fault),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Reads the settings again, and fails unless the toolkit runs under the limits that it had.
    fn verify(&self) -> Result<(), Diagnostic> {
        let Verdict::Run(before) = &self.entry.verdict else { return Ok(()) };
        let NameChange { old, new, .. } = &self.change;
        let plan = self.harnesses.clone().read();
        let Some(after) = spec_of(&plan, new, self.entry.scope) else {
            let why = Diagnostic::new(format!("it would not run as `{new}`"));
            return Err(
                match plan.entries.iter().find(|it| it.name == *new).map(|it| &it.verdict) {
                    Some(Verdict::Broken(fault)) => why.cause(fault),
                    _ => why,
                },
            );
        };
        let Some(ListedToolkit { listing, .. }) = &self.listed else { return Ok(()) };
        let limits = |spec: &Arc<Spec>, tool: &str| {
            let rule = rule_for(spec, tool).unwrap_or_default();
            let source = ListedToolkit { spec: spec.clone(), listing: listing.clone() };
            (source.exposes(tool), rule.policy(), rule.arguments.len())
        };
        match listing
            .tools
            .iter()
            .find(|tool| limits(before, &tool.key) != limits(&after, &tool.key))
        {
            Some(tool) => {
                Err(Diagnostic::new(format!("the rules for its tool `{}` would change", tool.key))
                    .hint(format!("write them with the tool's own name, and without `{old}`")))
            }
            None => Ok(()),
        }
    }
}

fn spec_of(plan: &Plan, name: &str, scope: Scope) -> Option<Arc<Spec>> {
    let mut served = plan.served(scope);
    served.find(|(spec, its_scope)| spec.name == name && *its_scope == scope).map(|it| it.0.clone())
}

/// Gives those of the harness's two settings files that exist.
fn settings_files(location: &Location) -> Vec<PathBuf> {
    let files = [Some(location.settings.clone()), location.local_settings()];
    files.into_iter().flatten().filter(|file| file.exists()).collect()
}

//! `kitbag rollback`

use std::path::Path;

use super::version_change::VersionChange;
use super::versions::{Versions, same_packages};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::GitSource;
use crate::install::{Purpose, ToolkitData, Update};
use crate::setup::versions;

/// Take a toolkit back to the packages that it had before its last update
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag rollback time\n  kitbag rollback time --global\n  \
    kitbag rollback memory --data")]
pub struct Rollback {
    /// The toolkit's name
    name: String,
    /// Also restore the toolkit's data as it was before the update; the later data is set aside
    #[arg(long)]
    data: bool,
    /// Change the core harness, even in a project
    #[arg(long)]
    global: bool,
}

impl Rollback {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let name = &self.name;
        let target = TargetHarness::open(context, self.global)?;
        let versions = &Versions::open(&target)?;
        target.toolkit(name)?;
        let dirs = &context.dirs;
        let location = &target.editor.location;
        let refused = |why: &str| {
            Diagnostic::new(format!("`{name}` cannot be rolled back")).cause(why).hint(format!(
                "restore kitbag.lock and its entry from git, or run `kitbag update {name}@VERSION`"
            ))
        };
        // The record is looked for under each key that the toolkit has had, since the update may
        // have been made before the project was moved.
        let data = ToolkitData::find(dirs, &target.plan, location, name)?;
        let mut keys = data.store.keys.iter().rev();
        let last = keys.find_map(|key| Some((key, versions::RollbackRecord::read(dirs, key)?)));
        let (key, last) =
            last.ok_or_else(|| refused("no update of it on this machine is left to undo"))?;
        let toolkit = &versions.toolkit(name, last.local)?;
        let pin = toolkit.spec.source.as_ref().and_then(GitSource::pin);
        let has_same_source = pin.as_ref() == last.update.source.as_ref().map(|it| &it.to);
        if !has_same_source || !same_packages(&toolkit.spec.trees(), &last.update.after) {
            return Err(refused("its lock has changed since its last update").into());
        }

        let purpose = self.purpose(&data, &last.update)?;
        let is_restore = purpose == Purpose::Restore;
        let local = last.local;
        let update = &last.update.reversed();
        let change = VersionChange { versions, toolkit, update, local, dry_run: false, purpose };
        let mut interrupts = Interrupts::all()?;
        let forget = |transaction: &mut _| versions::RollbackRecord::delete(dirs, key, transaction);
        let applied = change.apply("rollback", &mut interrupts, &forget);
        let mut applied = applied.await.map_err(|CommandFailure(exit, why)| {
            CommandFailure(exit, why.within(format!("`{name}` was not rolled back")))
        })?;

        let later_copy = if is_restore { data.store.last_set_aside() } else { None };
        let later_copy = later_copy.as_deref().map(path_text);
        if context.json {
            applied["laterData"] = later_copy.into();
            output::json(&applied);
        } else if let Some(later_copy) = later_copy {
            output::line(&format!(
                "Rolled back, with its data. The later data is in {later_copy}."
            ));
        } else {
            output::note("Rolled back.");
            if let Some(folder) = data.store.last_set_aside().as_deref().and_then(Path::parent) {
                let folder = path_text(folder);
                output::note(&format!("Files that had to make way earlier are kept in {folder}."));
            }
        }
        if self.data && toolkit.spec.folder.is_some() && toolkit.spec.source.is_none() {
            output::warning(
                "the files in the toolkit's own folder are yours, and stay as they are",
            );
        }
        Ok(Exit::Success)
    }

    /// Decides whether the present data follows the toolkit back, or the copy from before the
    /// update is restored.
    fn purpose(&self, data: &ToolkitData, update: &Update) -> Result<Purpose, Diagnostic> {
        let label = update.label();
        if !self.data {
            return Ok(Purpose::Follow);
        }
        // If the data has not yet moved to the new version, it is still as it was, and needs no
        // restoring.
        let is_untouched =
            matches!(data.store.open_request(), Ok(Some(Purpose::Update(open))) if open == label);
        if !is_untouched && data.store.can_restore(&label) {
            return Ok(Purpose::Restore);
        }
        if is_untouched || data.folder()?.is_none() {
            return Ok(Purpose::Follow);
        }
        Err(Diagnostic::new(format!("`{}` cannot be rolled back with its data", self.name))
            .cause("kitbag has no copy of its data from before its last update")
            .hint("leave --data out, to take the present data back to the old version"))
    }
}

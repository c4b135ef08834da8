//! `kitbag rollback`

use super::context::{Context, Exit, Failure, Outcome};
use super::interrupts::Interrupts;
use super::output;
use super::target::Target;
use super::version_change::VersionChange;
use super::versions::{Versions, same_packages};
use crate::Diagnostic;
use crate::harness::toolkit_key;
use crate::setup::versions;

/// Take a toolkit back to the packages that it had before its last update
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag rollback time\n  kitbag rollback time --global")]
pub struct Rollback {
    name: String,
    /// Change the core harness, even in a project
    #[arg(long)]
    global: bool,
}

impl Rollback {
    pub async fn run(self, context: &Context) -> Outcome {
        let (name, target) = (&self.name, Target::open(context, self.global)?);
        let versions = &Versions::open(&target)?;
        target.toolkit(name)?;
        let (dirs, key) = (&context.dirs, &toolkit_key(name, &target.editor.location.root()));
        let refused = |why: &str| {
            Diagnostic::new(format!("`{name}` cannot be rolled back")).cause(why).hint(format!(
                "restore kitbag.lock and its entry from git, or run `kitbag update {name}@VERSION`"
            ))
        };
        let last = versions::Rollback::read(dirs, key);
        let last =
            last.ok_or_else(|| refused("no update of it on this machine is left to undo"))?;
        let toolkit = &versions.toolkit(name, last.local)?;
        if !same_packages(&toolkit.spec.trees(), &last.update.after) {
            return Err(refused("its lock has changed since its last update").into());
        }

        let (local, update) = (last.local, &last.update.reversed());
        let change = VersionChange { versions, toolkit, update, local, dry_run: false };
        let mut interrupts = Interrupts::all()?;
        let forget = |it: &mut _| versions::Rollback::delete(dirs, key, it);
        let applied = change.apply("rollback", &mut interrupts, &forget);
        let applied = applied.await.map_err(|Failure(exit, why)| {
            Failure(exit, why.within(format!("`{name}` was not rolled back")))
        })?;
        if context.json {
            output::json(&applied);
        } else {
            output::note("Rolled back.");
        }
        Ok(Exit::Success)
    }
}

//! What the commands that choose versions share, and how `add`, `new` and `remove` keep the lock.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure};
use crate::cli::editing::target::{TargetHarness, require_readable};
use crate::cli::editing::trial;
use crate::cli::host_access::hosts;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::{Lockfile, Plan, Spec, Tree, Trees, Verdict};
use crate::install::{Healer, Installer, LockState, lock_state};
use crate::process::Watchdog;
use crate::setup::edit::Transaction;
use crate::setup::versions::{HarnessLock, SharedToolkit};
use crate::supervisor::Trial;

pub fn installer(context: &CommandContext, plan: &Plan) -> Installer {
    Installer::new(&context.dirs, &Watchdog::new())
        .with_minimum_age(plan.options.minimum_release_age)
}

/// One harness's lock, open for a command that may install and start its toolkits.
pub struct Versions<'a> {
    pub target: &'a TargetHarness<'a>,
    pub lock: HarnessLock,
    pub installer: Installer,
    /// The warnings that have been printed, since several toolkits may give cause for the same one.
    warned: RefCell<HashSet<String>>,
}

impl<'a> Versions<'a> {
    pub fn open(target: &'a TargetHarness) -> Result<Self, CommandFailure> {
        target.require_trust()?;
        let TargetHarness { context, harnesses, editor, .. } = target;
        let plan = harnesses.clone().read();
        // A file that cannot be read may declare a toolkit, whose lines in the lock would be
        // removed as leftovers.
        require_readable(&plan)?;
        let lock = HarnessLock::open(harnesses, &plan, &editor.location, &context.dirs);
        let lock = lock.map_err(CommandFailure::usage)?;
        let installer = installer(context, &plan);
        Ok(Self { target, lock, installer, warned: RefCell::default() })
    }

    /// Returns the toolkit to change: as it runs here if the change is `local`, and otherwise as
    /// the shared settings have it.
    pub fn toolkit(&self, name: &str, local: bool) -> Result<SharedToolkit, CommandFailure> {
        match &self.target.toolkit(name)?[0].verdict {
            _ if !local => self.lock.toolkit(name).cloned().map_err(CommandFailure::usage),
            Verdict::Run(spec) => {
                Ok(SharedToolkit { spec: spec.clone(), runs: true, is_disabled: false })
            }
            Verdict::Broken(why) => Err(why.clone().into()),
            _ => Err(CommandFailure::usage(
                Diagnostic::new(format!("`{name}` does not run here")).hint("see `kitbag status`"),
            )),
        }
    }

    /// Tells why this person cannot start a toolkit that the shared settings describe well enough,
    /// as when one of its variables is unset.
    pub fn fault_here(&self, name: &str) -> Option<&Diagnostic> {
        match &self.target.toolkit(name).ok()?[0].verdict {
            Verdict::Broken(why) => Some(why),
            _ => None,
        }
    }

    pub fn begin(&self, command: &str) -> Result<Transaction, CommandFailure> {
        let TargetHarness { context, editor, .. } = self.target;
        Transaction::begin(&context.dirs, &editor.location, command).map_err(CommandFailure::usage)
    }

    pub fn warn(&self, name: &str, notes: &[String]) {
        for note in notes {
            if self.warned.borrow_mut().insert(note.clone()) {
                output::warning(&format!("{name}: {note}"));
            }
        }
    }

    /// A host of another version counts too, since it holds the same ports and locks.
    pub async fn has_running_host(&self) -> bool {
        let Ok(harnesses) = self.target.context.harnesses() else { return false };
        let found = hosts::find_serving(&self.target.context.dirs, &harnesses.roots()).await;
        let is_any_running = !found.is_empty();
        found.warn_of_incompatible();
        is_any_running
    }

    /// Installs and starts a version. An `exclusive` toolkit is only installed while a host runs,
    /// since it cannot run twice. If the start fails, the error comes with the finished install.
    pub async fn try_out(&self, spec: Arc<Spec>) -> Result<Trial, (Diagnostic, Option<Trial>)> {
        let may_start = !spec.lifecycle.exclusive || !self.has_running_host().await;
        let TargetHarness { context, plan, .. } = self.target;
        let mut trial =
            Trial::install(&context.dirs, plan, spec).await.map_err(|why| (why, None))?;
        if may_start && let Err(why) = trial.start().await {
            return Err((why, Some(trial)));
        }
        Ok(trial)
    }
}

/// Locks a toolkit that `transaction` has just added, and returns its spec with the locked
/// packages, if it has any. A failure is only a warning.
pub async fn lock_new(
    target: &TargetHarness<'_>,
    name: &str,
    transaction: &mut Transaction,
) -> Option<Arc<Spec>> {
    let locking = async {
        let versions = Versions::open(target).map_err(|CommandFailure(_, why)| why)?;
        let Ok(toolkit) = versions.lock.toolkit(name) else { return Ok(None) };
        let spec = toolkit.spec.with_trees(Trees::new());
        let resolution = match lock_state(&spec) {
            LockState::RunsAsWritten => Err(runs_as_written()),
            LockState::Missing => versions.installer.lock(&spec, true).await,
            _ => Ok(Default::default()),
        };
        // The lock is written even if resolving has failed, to remove any lines that an earlier
        // toolkit of this name has left.
        let trees = resolution.as_ref().map(|it| it.trees.clone()).unwrap_or_default();
        HarnessLock::write(&versions.lock.path, name, &trees, transaction)?;
        versions.warn(name, &resolution?.notes);
        if trees.is_empty() {
            return Ok(None);
        }
        Ok::<_, Diagnostic>(Some(spec.with_trees(trees)))
    };
    locking.await.unwrap_or_else(|why| {
        let why = why.within(format!("`{name}` is not locked"));
        output::warning(&why.also_hint("`kitbag lock` tries again"));
        None
    })
}

/// Starts a toolkit that has just been added. If it has been `locked` and dies at an import, it is
/// locked with earlier dependencies instead.
pub async fn start_new(
    target: &TargetHarness<'_>,
    name: &str,
    locked: Option<Arc<Spec>>,
    transaction: &mut Transaction,
    interrupts: &mut Interrupts,
) -> Result<trial::FirstStart, CommandFailure> {
    let TargetHarness { context, plan, editor, .. } = target;
    let first = trial::start(context, name, interrupts).await;
    let (Err(CommandFailure(_, why)), Some(spec)) = (&first, locked) else { return first };
    let Some(mut healer) = Healer::new(&installer(context, plan), &spec, why) else {
        return first;
    };
    let lock = Lockfile::path(&editor.location, &context.dirs);
    while let Some(trees) = interrupts.unless(healer.next()).await? {
        HarnessLock::write(&lock, name, &trees, transaction)?;
        if let Ok(started) = trial::start(context, name, interrupts).await {
            warn_of_healing(name, &trees);
            return Ok(started);
        }
    }
    first
}

/// Takes a toolkit that is being removed out of the lock, or warns that it cannot.
pub fn unlock_removed(target: &TargetHarness, name: &str, transaction: &mut Transaction) {
    let path = Lockfile::path(&target.editor.location, &target.context.dirs);
    if let Err(why) = HarnessLock::write(&path, name, &Trees::new(), transaction) {
        output::warning(&why.within(format!("`{name}` may still be in the lock")));
    }
}

pub fn same_packages(one: &Trees, other: &Trees) -> bool {
    one.values().map(Tree::digest).eq(other.values().map(Tree::digest))
}

pub fn warn_of_healing(name: &str, trees: &Trees) {
    if let Some(date) = trees.values().find_map(|tree| tree.as_of.as_ref()) {
        output::warning(&format!(
            "{name}: its newest dependencies fail at import, so it has those of {date:.10}"
        ));
    }
}

pub fn runs_as_written() -> Diagnostic {
    Diagnostic::new("its command runs as it is written")
        .cause("it has an option that kitbag does not know, or names a package that is on this machine")
        .hint("write it as a plain `npx PACKAGE` or `uvx PACKAGE`")
}

//! `kitbag lock`

use futures_util::future::join_all;
use serde_json::json;

use super::sources::fetch_missing;
use super::versions::{Versions, runs_as_written, warn_of_healing};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::file_names::LOCK_FILE;
use crate::harness::{Lockfile, Trees};
use crate::install::{Healer, LockState, lock_state};
use crate::setup::versions::{HarnessLock, SharedToolkit};
use crate::supervisor::{Report, Trial, no_such_toolkit};

/// Record each toolkit's packages and their hashes in kitbag.lock
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag lock\n  kitbag lock time --global\n  \
    kitbag lock --check")]
pub struct Lock {
    /// Lock only these toolkits [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Lock the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Write nothing, and fail if the lock is missing or stale; this needs no trust, secret or
    /// network
    #[arg(long)]
    check: bool,
}

impl Lock {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.check {
            return self.check(context);
        }
        let mut target = TargetHarness::open(context, self.global)?;
        let mut interrupts = Interrupts::all()?;
        let is_chosen =
            |name: &str| self.names.is_empty() || self.names.iter().any(|it| it == name);
        let unfetched = fetch_missing(&mut target, is_chosen, &mut interrupts).await?;
        let versions = Versions::open(&target)?;
        // A name that no toolkit has is refused before any work is done.
        for name in &self.names {
            versions.toolkit(name, false)?;
        }
        let mut pending = Vec::new();
        let mut unchanged = Vec::new();
        let mut report = Report::default();
        for toolkit in versions.lock.toolkits.iter().filter(|it| is_chosen(&it.spec.name)) {
            let name = &toolkit.spec.name;
            match lock_state(&toolkit.spec) {
                LockState::Missing | LockState::Stale => pending.push(toolkit),
                LockState::Current if toolkit.spec.is_unfetched() => pending.push(toolkit),
                LockState::Current => unchanged.push(name.clone()),
                LockState::RunsAsWritten => output::warning(&not_locked(name, runs_as_written())),
                // The folder has gained a lock of its own, so its lines are of no more use.
                LockState::NotNeeded if !toolkit.spec.trees().is_empty() => pending.push(toolkit),
                LockState::NotNeeded => {}
            }
        }
        for (name, why) in versions.lock.broken.iter().filter(|(name, _)| is_chosen(name)) {
            report.fail(name, not_locked(name, why.clone()));
        }
        let resolving =
            pending.iter().map(async |toolkit| match unfetched.get(&toolkit.spec.name) {
                Some(why) if toolkit.spec.is_unfetched() => Err(why.clone()),
                _ => resolve(&versions, toolkit).await,
            });
        let resolved = interrupts.unless(join_all(resolving)).await?;

        let path = &versions.lock.path;
        let mut locked = Vec::new();
        let mut trials = Vec::new();
        let mut removed: Vec<_> =
            versions.lock.orphans.iter().filter(|name| is_chosen(name)).cloned().collect();
        let mut transaction = versions.begin("lock")?;
        let mut record = |name: &str, trees: &Trees| {
            HarnessLock::write(path, name, trees, &mut transaction).map_err(CommandFailure::usage)
        };
        for name in &removed {
            record(name, &Trees::new())?;
        }
        for (toolkit, outcome) in pending.into_iter().zip(resolved) {
            let name = &toolkit.spec.name;
            match outcome {
                Ok((trees, trial)) => {
                    record(name, &trees)?;
                    if trees.is_empty() {
                        removed.push(name.clone());
                    } else {
                        locked.push(name.clone());
                    }
                    trials.extend(trial);
                }
                Err(why) if toolkit.is_disabled && self.names.is_empty() => {
                    output::warning(&not_locked(name, why))
                }
                Err(why) => report.fail(name, not_locked(name, why)),
            }
        }
        if let Some(local) = target.editor.location.local_settings().filter(|file| file.exists()) {
            transaction.ignore(&local)?;
        }
        transaction.commit()?;
        for trial in trials {
            trial.keep();
        }

        if context.json {
            output::json(&json!({
                "lock": path_text(path), "locked": locked, "unchanged": unchanged,
                "removed": removed, "failed": report.failed,
            }));
        } else {
            let outcomes = [("locked", &locked), ("removed", &removed), ("unchanged", &unchanged)];
            output::outcomes(&outcomes, &report, "No toolkit has packages to lock.");
        }
        output::failures(&report);
        Ok(if report.failed.is_empty() { Exit::Success } else { Exit::Failed })
    }

    fn check(&self, context: &CommandContext) -> CommandResult {
        let harnesses = context.harnesses()?;
        let location = harnesses.peek_target(self.global).map_err(CommandFailure::usage)?;
        let declared = location.toolkit_names().map_err(CommandFailure::usage)?;
        if let Some(unknown) = self.names.iter().find(|name| !declared.contains(name)) {
            return Err(CommandFailure::usage(no_such_toolkit(unknown)));
        }
        let mut report = Report::default();
        match HarnessLock::check(&harnesses, &location, &context.dirs) {
            Ok(problems) => {
                for (name, why) in problems {
                    if self.names.is_empty() || self.names.contains(&name) {
                        report.fail(&name, why);
                    }
                }
            }
            Err(unreadable) => report.fail(LOCK_FILE, unreadable),
        }
        let path = Lockfile::path(&location, &context.dirs);
        if context.json {
            output::json(&json!({"lock": path_text(&path), "failed": report.failed}));
        } else if report.failed.is_empty() && path.exists() {
            output::line(&format!("{} is up to date.", path.display()));
        } else if report.failed.is_empty() {
            output::line("No toolkit has packages to lock.");
        }
        output::failures(&report);
        Ok(if report.failed.is_empty() { Exit::Success } else { Exit::Failed })
    }
}

/// Resolves the trees to record for a toolkit. They are tried first, and healed if need be, since a
/// toolkit is never healed once it is locked.
async fn resolve(
    versions: &Versions<'_>,
    toolkit: &SharedToolkit,
) -> Result<(Trees, Option<Trial>), Diagnostic> {
    let spec = &toolkit.spec;
    let name = &spec.name;
    let resolution = versions.installer.lock(spec, false).await?;
    versions.warn(name, &resolution.notes);
    if !toolkit.runs || resolution.trees.is_empty() {
        return Ok((resolution.trees, None));
    }
    let locked = spec.with_trees(resolution.trees.clone());
    let why = match versions.try_out(locked.clone()).await {
        Ok(trial) => return Ok((resolution.trees, Some(trial))),
        // A tree that does not even install is not locked. One that installs but does not start is.
        Err((why, None)) => return Err(why),
        Err((why, Some(_))) => why,
    };
    if let Some(mut healer) = Healer::new(&versions.installer, &locked, &why)
        && spec.trees().is_empty()
    {
        while let Some(trees) = healer.next().await {
            if let Ok(trial) = versions.try_out(spec.with_trees(trees.clone())).await {
                warn_of_healing(name, &trees);
                return Ok((trees, Some(trial)));
            }
        }
    }
    output::warning(&why.within(format!("`{name}` is locked, but does not start")));
    Ok((resolution.trees, None))
}

fn not_locked(name: &str, why: Diagnostic) -> Diagnostic {
    why.within(format!("`{name}` was not locked"))
}

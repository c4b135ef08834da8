//! `kitbag update`

use serde_json::{Value, json};

use super::sources::fetch_missing;
use super::version_change::VersionChange;
use super::versions::{Versions, runs_as_written, same_packages};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::TargetHarness;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::{Entry, Trees, Verdict, check_revision};
use crate::install::{LockState, Purpose, lock_state};
use crate::setup::versions::{RollbackRecord, SharedToolkit};
use crate::supervisor::Report;

/// Update toolkits to newer releases, and keep each update that starts
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag update --dry-run\n  kitbag update time\n  \
    kitbag update time@2026.10.19")]
pub struct Update {
    /// Update only these toolkits; a version that you name is taken however recent it is [default:
    /// all]
    #[arg(value_name = "NAME[@VERSION]")]
    toolkits: Vec<String>,
    /// Try the new versions and show how they differ, but change no file
    #[arg(long)]
    dry_run: bool,
    /// Update the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Change only the pinned version, in settings.local.json, and leave the lock as it is
    #[arg(long)]
    local: bool,
}

impl Update {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut target = TargetHarness::open(context, self.global)?;
        if self.local {
            target.local_settings()?;
        }
        let mut interrupts = Interrupts::all()?;
        let is_chosen = |name: &str| {
            let names = |word: &String| word == name || word.starts_with(&format!("{name}@"));
            self.toolkits.is_empty() || self.toolkits.iter().any(names)
        };
        // A version that can no longer be fetched may still be left for one that can.
        fetch_missing(&mut target, is_chosen, &mut interrupts).await?;
        let versions = Versions::open(&target)?;
        let mut updated = Vec::new();
        let mut unchanged = Vec::new();
        let mut report = Report::default();
        for (toolkit, version) in self.chosen(&versions)? {
            let name = toolkit.spec.name.clone();
            match self.update(&versions, &toolkit, version, &mut interrupts).await {
                Ok(Some(change)) => updated.push(change),
                Ok(None) => unchanged.push(name),
                Err(CommandFailure(_, why)) => {
                    report.fail(&name, why.within(format!("`{name}` was not updated")))
                }
            }
            if interrupts.has_come() {
                break;
            }
        }
        if context.json {
            output::json(&json!({
                "updated": updated, "unchanged": unchanged, "failed": report.failed,
                "dryRun": self.dry_run,
            }));
        } else {
            for name in &unchanged {
                output::line(&format!("`{name}` is up to date."));
            }
            match (updated.len(), self.dry_run) {
                (0, _) if unchanged.is_empty() && report.failed.is_empty() => {
                    output::note("No toolkit has packages to update.")
                }
                (0, _) => {}
                (_, true) => output::note("Nothing was changed."),
                (_, false) => output::note("Updated. `kitbag rollback NAME` goes back."),
            }
        }
        output::failures(&report);
        Ok(if report.failed.is_empty() { Exit::Success } else { Exit::Failed })
    }

    /// Returns the toolkits to update, each with the version that was named for it, if any.
    fn chosen(
        &self,
        versions: &Versions,
    ) -> Result<Vec<(SharedToolkit, Option<&str>)>, CommandFailure> {
        let target = versions.target;
        let toolkit = |name: &str| versions.toolkit(name, self.is_local(target, name)?);
        if self.toolkits.is_empty() {
            // A toolkit that is broken here may only lack a secret, which choosing versions does
            // not need.
            let is_on = |it: &&Entry| matches!(it.verdict, Verdict::Run(_) | Verdict::Broken(_));
            let own = target
                .plan
                .entries
                .iter()
                .filter(is_on)
                .filter(|it| it.scope == target.editor.location.scope);
            let has_packages = |toolkit: &SharedToolkit| {
                !matches!(
                    lock_state(&toolkit.spec),
                    LockState::NotNeeded | LockState::RunsAsWritten
                )
            };
            let all = own.filter_map(|entry| toolkit(&entry.name).ok()).filter(has_packages);
            return Ok(all.map(|toolkit| (toolkit, None)).collect());
        }
        let is_version = |text: &str| {
            text.starts_with(char::is_alphanumeric)
                && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-+!_".contains(c))
        };
        let named = self.toolkits.iter().map(|word| match name_and_version(word, target) {
            Some((name, version)) => {
                let toolkit = toolkit(name)?;
                if toolkit.spec.source.is_some() {
                    check_revision(version).map_err(CommandFailure::usage)?;
                } else if !is_version(version) {
                    let why = Diagnostic::new(format!("`{version}` is not a version"));
                    return Err(CommandFailure::usage(
                        why.hint(format!("write it as in {name}@1.2.3")),
                    ));
                }
                Ok((toolkit, Some(version)))
            }
            None => Ok((toolkit(word)?, None)),
        });
        named.collect()
    }

    /// Says whether the change goes to `settings.local.json`. A toolkit that only that file has
    /// needs no `--local`.
    fn is_local(&self, target: &TargetHarness, name: &str) -> Result<bool, CommandFailure> {
        Ok(self.local
            || target.editor.personal_toolkits().map_err(CommandFailure::usage)?.contains(name))
    }

    /// Updates one toolkit, and returns what `--json` says of it, or `None` if there is nothing
    /// newer to take.
    async fn update(
        &self,
        versions: &Versions<'_>,
        toolkit: &SharedToolkit,
        version: Option<&str>,
        interrupts: &mut Interrupts,
    ) -> Result<Option<Value>, CommandFailure> {
        let spec = &toolkit.spec;
        let dry_run = self.dry_run;
        let local = self.is_local(versions.target, &spec.name)?;
        match lock_state(spec) {
            LockState::RunsAsWritten => return Err(runs_as_written().into()),
            LockState::NotNeeded => {
                let why = Diagnostic::new("kitbag chooses no packages for it");
                let hint = "a folder with a lock of its own is updated with that lock's tool";
                return Err(why.hint(hint).into());
            }
            _ => {}
        }
        let (mut update, notes) = if spec.source.is_some() {
            interrupts.unless(versions.update_source(toolkit, version, local)).await??
        } else {
            interrupts.unless(versions.installer.update(spec, version)).await??
        };
        versions.warn(&spec.name, &notes);
        let has_moved = update.from.is_some() && update.from != update.to;
        if local && has_moved && update.repin.is_none() && update.source.is_none() {
            // No lock covers the local settings, so only a pin can hold the new version.
            let pinning = versions.installer.update(spec, update.to.as_deref());
            update = interrupts.unless(pinning).await??.0;
        }
        if local {
            update.before = Trees::clone(&spec.trees());
            update.after = update.before.clone();
        }
        let has_new_pin = update.repin.is_some() || update.moves_source();
        if !has_new_pin && same_packages(&update.before, &update.after) {
            return Ok(None);
        }
        let purpose = Purpose::Update(update.label());
        let change = VersionChange { versions, toolkit, update: &update, local, dry_run, purpose };
        let dirs = &versions.target.context.dirs;
        let record = |transaction: &mut _| {
            RollbackRecord::write(dirs, &spec.key, (&update, local), transaction)
        };
        change.apply("update", interrupts, &record).await.map(Some)
    }
}

/// Splits `NAME@VERSION`, unless the whole word is a toolkit's name. A name may hold an `@`, and so
/// may a tag, so the longest name that a toolkit has counts.
fn name_and_version<'a>(word: &'a str, target: &TargetHarness) -> Option<(&'a str, &'a str)> {
    if target.toolkit(word).is_ok() {
        return None;
    }
    let mut splits = word.rmatch_indices('@').map(|(at, _)| (&word[..at], &word[at + 1..]));
    let known = splits.find(|(name, _)| target.toolkit(name).is_ok());
    known.or(word.rsplit_once('@').filter(|(name, _)| !name.is_empty()))
}

//! Moving one toolkit to other versions, for `update` and `rollback`: try, show, and only then write.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::versions::Versions;
use crate::Diagnostic;
use crate::catalog::{Difference, ListedToolkit, Loosening};
use crate::cli::context::CommandFailure;
use crate::cli::inspecting::sync;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output::{self, BAD, BOLD};
use crate::cli::terminal::{prompt, tool_difference};
use crate::harness::{Lockfile, Spec};
use crate::install::{Obstacle, Purpose, Store, Update};
use crate::mcp::listing::Listing;
use crate::setup::edit::{SettingsEdit, Transaction};
use crate::setup::versions::{
    HarnessLock, SharedToolkit, choose_commit, pin_edits, revision_edits,
};
use crate::supervisor::Trial;
use crate::util::blocking::unblock;

const MOST_PACKAGES_LISTED: usize = 5;

pub struct VersionChange<'a> {
    pub versions: &'a Versions<'a>,
    pub toolkit: &'a SharedToolkit,
    pub update: &'a Update,
    /// Whether only the pin moves, in `settings.local.json`.
    pub local: bool,
    pub dry_run: bool,
    /// What is to become of the toolkit's data when it moves to the new version.
    pub purpose: Purpose,
}

impl VersionChange<'_> {
    /// Makes the change, and returns what `--json` says of it. `finish` adds the command's own last
    /// step to the transaction.
    pub async fn apply(
        &self,
        command: &str,
        interrupts: &mut Interrupts,
        finish: &dyn Fn(&mut Transaction) -> Result<(), Diagnostic>,
    ) -> Result<Value, CommandFailure> {
        let old = &self.toolkit.spec;
        // A pin that cannot be edited should fail the command before the long trial.
        self.pin_edits()?;
        let context = self.versions.target.context;
        let before = interrupts.unless(self.old_listing()).await?;
        let new = interrupts.unless(self.new_spec()).await??;
        let mut loosening = Loosening::default();
        if self.update.moves_source() {
            loosening = Loosening::between(old, &new, before.as_ref());
        }
        // The trial runs the new version on a copy of the data, so the question comes before it.
        if !loosening.findings.is_empty() {
            self.print_heading(&loosening);
            if self.dry_run && loosening.frees_process && !context.yes {
                output::note("It was not started; with --yes, its tools are compared too.");
                return Ok(describe(&old.name, self.update, None, &loosening));
            }
            self.ask(interrupts).await?;
        }
        let (mut trial, tools) = interrupts.unless(self.try_out(new, before)).await??;
        if loosening.findings.is_empty() {
            self.print_heading(&loosening);
        }
        if !context.json {
            match &tools {
                Some(tools) => tool_difference::print(tools),
                None => output::line("  its tools could not be compared"),
            }
        }
        if self.dry_run {
            trial.discard();
            return Ok(describe(&old.name, self.update, tools, &loosening));
        }

        let mut transaction = self.versions.begin(&format!("{command} {}", old.name))?;
        let path = &self.versions.lock.path;
        if Lockfile::read(path)?.toolkits.remove(&old.name).unwrap_or_default() != *old.trees() {
            let why = Diagnostic::new("its lock was changed meanwhile");
            return Err(why.hint("run the command again").into());
        }
        // Running hosts act on the files at once, so the install and the request to move the data
        // must be in place before those are written.
        let store = trial.offer(self.purpose.clone())?;
        let switch = async {
            self.write_files(&mut transaction)?;
            finish(&mut transaction)?;
            transaction.unlock();
            if tools.is_some() {
                trial.accept()?;
            }
            trial.keep();
            interrupts.unless(self.switch_over(store.as_ref())).await?
        };
        // A host that cannot start the new version goes on with the old one. The transaction is
        // then dropped, which brings the old files back.
        if let Err(failure) = switch.await {
            if let Some(store) = &store {
                let _ = store.withdraw_request();
            }
            return Err(failure);
        }
        transaction.commit()?;
        Ok(describe(&old.name, self.update, tools, &loosening))
    }

    /// Fails unless the user agrees to a version that is less limited.
    async fn ask(&self, interrupts: &mut Interrupts) -> Result<(), Diagnostic> {
        if self.dry_run || self.versions.target.context.yes {
            return Ok(());
        }
        let question = format!("Run `{}` with fewer limits?", self.toolkit.spec.name);
        if interrupts.unless(unblock(move || prompt::confirm(&question, false))).await? {
            return Ok(());
        }
        Err(Diagnostic::new("that version's repository limits it less")
            .hint("write the limits in the toolkit's entry to keep them, or add --yes"))
    }

    fn pin_edits(&self) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
        let location = &self.versions.target.editor.location;
        let spec = &self.toolkit.spec;
        let Some(repin) = &self.update.repin else { return Ok(Vec::new()) };
        match &spec.source {
            Some(source) => revision_edits(location, &spec.name, source, &repin.to, self.local),
            None => pin_edits(location, spec, repin, self.local),
        }
    }

    fn write_files(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        let spec = &self.toolkit.spec;
        if let Some((source, moved)) = spec.source.as_ref().zip(self.update.source.as_ref()) {
            // Until its entry is edited too, the toolkit finds no commit of its own in the lock.
            for pin in [&moved.from, &moved.to] {
                let dirs = &self.versions.target.context.dirs;
                choose_commit(dirs, &spec.key, &source.at(pin), transaction)?;
            }
        }
        if !self.local {
            let name = &self.toolkit.spec.name;
            HarnessLock::write(&self.versions.lock.path, name, &self.update.after, transaction)?;
        }
        let local_settings = self.versions.target.editor.location.local_settings();
        for (file, edit) in self.pin_edits()? {
            if Some(&file) == local_settings.as_ref() {
                transaction.ignore(&file)?;
            }
            transaction.edit(&file, &[edit])?;
        }
        Ok(())
    }

    /// Has a host start the new version for real, which is when the toolkit's data moves to it.
    async fn switch_over(&self, store: Option<&Store>) -> Result<(), CommandFailure> {
        let name = &self.toolkit.spec.name;
        if self.toolkit.runs && (self.versions.has_running_host().await || store.is_some()) {
            let report = sync::sync(self.versions.target.context, Some(name), None).await?;
            if let Some(failed) = report.failed.into_iter().find(|failed| failed.name == *name) {
                return Err(Diagnostic::new(failed.error).into());
            }
        }
        let Some(store) = store.cloned() else { return Ok(()) };
        let outcome = unblock(move || {
            store.wait_for_move()?;
            io::Result::Ok((store.open_request()?, store.obstacle()?))
        });
        let unreadable = |error| Diagnostic::new("its data cannot be found").caused_by(&error);
        match outcome.await.map_err(unreadable)? {
            (None, _) => Ok(()),
            (_, Some(why @ Obstacle::CopyFailed(_))) => {
                Err(Diagnostic::new(why.to_string()).hint("the old version goes on serving").into())
            }
            // A restore must not wait for other hosts. Whatever they wrote until then would be set
            // aside, long after this command has ended.
            (Some(Purpose::Restore), why) => {
                let cause = why.map_or("it does not run here".into(), |why| why.to_string());
                let why = Diagnostic::new("its data cannot be restored now").cause(cause);
                Err(why.hint("stop that host, or enable the toolkit, and try again").into())
            }
            (_, Some(why)) => {
                output::warning(&format!(
                    "{name}: {why}; all switch once that one reloads or stops"
                ));
                Ok(())
            }
            (_, None) => Ok(()),
        }
    }

    async fn old_listing(&self) -> Option<Arc<Listing>> {
        let old = &self.toolkit.spec;
        match Trial::cached_listing(&self.versions.target.context.dirs, old) {
            None => self.versions.try_out(old.clone()).await.ok().and_then(|trial| trial.listing),
            cached => cached,
        }
    }

    async fn new_spec(&self) -> Result<Arc<Spec>, Diagnostic> {
        let old = &self.toolkit.spec;
        let new = match &self.update.source {
            Some(source) => Some(self.versions.spec_at(self.toolkit, &source.to).await?),
            None => self.update.repin.as_ref().and_then(|repin| repin.apply_to(old)),
        };
        Ok(new.as_ref().unwrap_or(old).with_trees(self.update.after.clone()))
    }

    /// Tries the new version, and compares its tools with the old version's if both lists are
    /// known.
    async fn try_out(
        &self,
        new: Arc<Spec>,
        before: Option<Arc<Listing>>,
    ) -> Result<(Trial, Option<Difference>), Diagnostic> {
        let old = &self.toolkit.spec;
        let fault_here = self.versions.fault_here(&old.name);
        let trial = match (self.versions.try_out(new.clone()).await, fault_here) {
            (Ok(trial), _) => trial,
            // A dry run shows what it can of a version that installs, and cannot be started here.
            (Err((_, Some(trial))), Some(fault)) if self.dry_run => {
                output::warning(&fault.clone().within(format!("`{}` does not start", old.name)));
                trial
            }
            (Err((why, Some(trial))), fault) => {
                trial.discard();
                return Err(fault.cloned().unwrap_or(why));
            }
            (Err((why, None)), _) => return Err(why),
        };
        let mut tools = before.and_then(|before| trial.difference((old, &before)));
        if let (Some(tools), Some(listing)) = (&mut tools, &trial.listing) {
            let listed = |spec| ListedToolkit { spec, listing: listing.clone() };
            add_changes_of_limits(tools, &listed(old.clone()), &listed(new));
        }
        Ok((trial, tools))
    }

    fn print_heading(&self, loosening: &Loosening) {
        let Update { from, to, .. } = self.update;
        let name = &self.toolkit.spec.name;
        if self.versions.target.context.json {
            for finding in &loosening.findings {
                output::warning(&format!("{name}: {finding}"));
            }
            return;
        }
        let heading = match to {
            Some(version) if from != to => format!("{name} {} -> {version}", or_none(from)),
            _ => name.clone(),
        };
        output::styled(BOLD, &heading);
        print_packages(self.update);
        for finding in &loosening.findings {
            output::styled(BAD, &format!("  ! {finding}"));
        }
    }
}

/// Counts a tool that both versions list as added or removed, if only one of them may serve it.
fn add_changes_of_limits(difference: &mut Difference, old: &ListedToolkit, new: &ListedToolkit) {
    let tools = &mut difference.tools;
    for tool in &new.listing.tools {
        let name = new.spec.secrets.mask(&tool.key).into_owned();
        match (old.exposes(&tool.key), new.exposes(&tool.key)) {
            _ if tools.added.contains(&name) => {}
            (false, true) => tools.added.push(name),
            (true, false) => tools.removed.push(name),
            _ => {}
        }
    }
    tools.added.sort();
    tools.removed.sort();
}

/// Lists the packages that differ, or only counts them if they are many.
fn print_packages(update: &Update) {
    let changes = update.changes();
    if changes.len() <= MOST_PACKAGES_LISTED {
        for (package, [from, to]) in &changes {
            output::line(&format!("  package {package}: {} -> {}", or_none(from), or_none(to)));
        }
        return;
    }
    if update.before.is_empty() {
        return output::line(&format!("  packages: {} in all (--json lists them)", changes.len()));
    }
    let added = changes.values().filter(|[from, _]| from.is_none()).count();
    let removed = changes.values().filter(|[_, to]| to.is_none()).count();
    let changed = changes.len() - added - removed;
    output::line(&format!(
        "  packages: {changed} changed, {added} added, {removed} removed (--json lists them)"
    ));
}

fn or_none(version: &Option<String>) -> &str {
    version.as_deref().unwrap_or("none")
}

fn describe(
    name: &str,
    update: &Update,
    difference: Option<Difference>,
    loosening: &Loosening,
) -> Value {
    let mut packages = Vec::new();
    for (package, [from, to]) in update.changes() {
        packages.push(json!({"name": package, "from": from, "to": to}));
    }
    let mut described = json!({
        "name": name, "from": update.from, "to": update.to, "packages": packages, "tools": null,
    });
    if !loosening.findings.is_empty() {
        described["loosened"] = json!(loosening.findings);
    }
    if let Some(Difference { tools, others }) = difference {
        described["tools"] =
            json!({"added": tools.added, "removed": tools.removed, "changed": tools.changed});
        if !others.is_empty() {
            described["others"] = json!(others);
        }
    }
    described
}

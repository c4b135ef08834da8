//! Moving one toolkit to other versions, for `update` and `rollback`: try, show, and only then write.

use serde_json::{Value, json};

use super::context::Failure;
use super::interrupts::Interrupts;
use super::output::{self, BOLD};
use super::target::Target;
use super::versions::Versions;
use super::{sync, tool_difference};
use crate::Diagnostic;
use crate::catalog::ToolDifference;
use crate::harness::Lockfile;
use crate::install::Update;
use crate::setup::edit::Transaction;
use crate::setup::versions::{Lock, SharedToolkit, pin_edits};
use crate::supervisor::Trial;

pub struct VersionChange<'a> {
    pub versions: &'a Versions<'a>,
    pub toolkit: &'a SharedToolkit,
    pub update: &'a Update,
    /// Whether only the pin moves, in `settings.local.json`.
    pub local: bool,
    pub dry_run: bool,
}

impl VersionChange<'_> {
    /// Gives what `--json` says of it. `finish` adds the command's own last step.
    pub async fn apply(
        &self,
        command: &str,
        interrupts: &mut Interrupts,
        finish: &dyn Fn(&mut Transaction) -> Result<(), Diagnostic>,
    ) -> Result<Value, Failure> {
        let Target { context, editor, .. } = self.versions.target;
        let (old, location) = (&self.toolkit.spec, &editor.location);
        let edits = || match &self.update.repin {
            Some(repin) => pin_edits(location, old, repin, self.local),
            None => Ok(Vec::new()),
        };
        edits()?;
        let (trial, tools) = interrupts.unless(self.try_out()).await??;
        if !context.json {
            self.print(tools.as_ref());
        }
        if self.dry_run {
            trial.discard();
            return Ok(describe(&old.name, self.update, tools));
        }

        let mut transaction = self.versions.begin(&format!("{command} {}", old.name))?;
        let path = &self.versions.lock.path;
        if Lockfile::read(path)?.toolkits.remove(&old.name).unwrap_or_default() != *old.trees() {
            let why = Diagnostic::new("its lock was changed meanwhile");
            return Err(why.hint("run the command again").into());
        }
        if !self.local {
            Lock::write(path, &old.name, &self.update.after, &mut transaction)?;
        }
        for (file, edit) in edits()? {
            if Some(&file) == location.local_settings().as_ref() {
                transaction.ignore(&file)?;
            }
            transaction.edit(&file, &[edit])?;
        }
        finish(&mut transaction)?;
        transaction.unlock();
        if tools.is_some() {
            trial.accept()?;
        }
        trial.keep();
        // A host that cannot start it goes on with the old version, whose files then come back.
        if self.toolkit.runs && self.versions.has_running_host().await {
            let report = interrupts.unless(sync::sync(context, Some(&old.name), None)).await??;
            if let Some(failed) = report.failed.into_iter().find(|failed| failed.name == old.name) {
                return Err(Diagnostic::new(failed.error).into());
            }
        }
        transaction.commit()?;
        Ok(describe(&old.name, self.update, tools))
    }

    /// The tools are compared only if both versions' lists are known.
    async fn try_out(&self) -> Result<(Trial, Option<ToolDifference>), Diagnostic> {
        let old = &self.toolkit.spec;
        let before = match Trial::cached_listing(&self.versions.target.context.dirs, old) {
            None => self.versions.try_out(old.clone()).await.ok().and_then(|trial| trial.listing),
            cached => cached,
        };
        let new = self.update.repin.as_ref().and_then(|repin| repin.apply_to(old));
        let new = new.as_ref().unwrap_or(old).with_trees(self.update.after.clone());
        let trial = self.versions.try_out(new).await.map_err(|(why, trial)| {
            trial.into_iter().for_each(Trial::discard);
            why
        })?;
        let tools = before.and_then(|before| trial.difference((old, &before)));
        Ok((trial, tools))
    }

    fn print(&self, tools: Option<&ToolDifference>) {
        let (Update { from, to, .. }, name) = (self.update, &self.toolkit.spec.name);
        let or_none = |version: &Option<String>| version.clone().unwrap_or("none".into());
        let moved =
            to.as_ref().filter(|_| from != to).map(|to| format!(" {} -> {to}", or_none(from)));
        output::styled(BOLD, &format!("{name}{}", moved.unwrap_or_default()));
        for (package, [from, to]) in self.update.changes() {
            output::line(&format!("  package {package}: {} -> {}", or_none(&from), or_none(&to)));
        }
        match tools {
            Some(tools) => tool_difference::print(tools),
            None => output::line("  its tools could not be compared"),
        }
    }
}

fn describe(name: &str, update: &Update, tools: Option<ToolDifference>) -> Value {
    let package = |(name, [from, to]): (String, [Option<String>; 2])| json!({"name": name, "from": from, "to": to});
    let packages: Vec<_> = update.changes().into_iter().map(package).collect();
    let tools =
        tools.map(|it| json!({"added": it.added, "removed": it.removed, "changed": it.changed}));
    json!({"name": name, "from": update.from, "to": update.to, "packages": packages, "tools": tools})
}

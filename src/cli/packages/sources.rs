//! What `lock`, `update` and `rollback` do for a toolkit that has a git source.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::versions::Versions;
use crate::Diagnostic;
use crate::cli::context::CommandFailure;
use crate::cli::editing::target::TargetHarness;
use crate::cli::terminal::interrupts::Interrupts;
use crate::harness::{GitPin, Spec, Trees};
use crate::install::{Repin, SourceFetcher, SourceMove, Update};
use crate::setup::versions::SharedToolkit;

/// Fetches the sources that the chosen toolkits lack, since their manifests say what else there is
/// to lock. Returns why each source that is still missing could not be fetched.
pub async fn fetch_missing(
    target: &mut TargetHarness<'_>,
    is_chosen: impl Fn(&str) -> bool,
    interrupts: &mut Interrupts,
) -> Result<BTreeMap<String, Diagnostic>, CommandFailure> {
    target.require_trust()?;
    let scope = target.editor.location.scope;
    let mut failures = BTreeMap::new();
    // The local settings may name another source than the shared ones.
    for plan in [target.harnesses.read_shared(), target.harnesses.read_leniently()] {
        let own = plan.served(scope).filter(|(_, it)| *it == scope).map(|(spec, _)| spec);
        for spec in own.filter(|spec| spec.is_unfetched() && is_chosen(&spec.name)) {
            let dirs = &target.context.dirs;
            let source = spec.source.as_ref().map(|source| source.written.clone());
            if failures.get(&spec.name).is_some_and(|(tried, _)| *tried == source) {
                continue;
            }
            let fetching = SourceFetcher::fetch_for(spec, dirs);
            if let Err(why) = interrupts.unless(fetching).await? {
                failures.entry(spec.name.clone()).or_insert((source, why));
            }
        }
    }
    target.plan = target.harnesses.read();
    Ok(failures.into_iter().map(|(name, (_, why))| (name, why)).collect())
}

impl Versions<'_> {
    /// Works out a source's move to the revision `version`, or else to its successor, and the
    /// packages that it has there. Returns that with the notes for the user.
    pub async fn update_source(
        &self,
        toolkit: &SharedToolkit,
        version: Option<&str>,
        local: bool,
    ) -> Result<(Update, Vec<String>), Diagnostic> {
        let old = &toolkit.spec;
        let fetcher = SourceFetcher::of(old, &self.target.context.dirs).await?;
        let next = match version {
            Some(version) => Some(fetcher.fetch_named(version).await?.pin),
            None => fetcher.successor().await?,
        };
        let Some((source, from)) = old.source.as_ref().and_then(|it| Some((it, it.pin()?))) else {
            return Err(Diagnostic::new("its present revision has never been fetched")
                .hint("correct `source` in its entry, and run `kitbag sync`"));
        };
        let mut to = next.unwrap_or_else(|| from.clone());
        // The lock's commit holds for its revision, so one person can leave it only by naming theirs.
        if local && to != from && source.at(&to).table_in(&old.trees()).is_some() {
            to.revision.clone_from(&to.commit);
        }

        let new = self.spec_at(toolkit, &to).await?;
        let (mut update, mut notes) = self.installer.update(&new, None).await?;
        if update.repin.is_some() {
            // The package that its command names is pinned by the repository, and so stays.
            let resolution = self.installer.lock(&new, false).await?;
            update.after = resolution.trees;
            notes = resolution.notes;
        }
        let mut after = update.after;
        after.extend(source.at(&to).tree());
        let mut before = match self.installer.lock(old, false).await {
            Ok(resolution) => resolution.trees,
            Err(_) => Trees::clone(&old.trees()),
        };
        before.extend(source.tree());

        let (old_name, new_name) = from.names_beside(&to);
        let repin = Repin { from: from.revision.clone(), to: to.revision.clone() };
        let update = Update {
            repin: Some(repin).filter(|repin| repin.from != repin.to),
            before,
            after,
            from: Some(old_name),
            to: Some(new_name),
            source: Some(SourceMove { from, to }),
        };
        Ok((update, notes))
    }

    /// Fetches a toolkit's source at `pin`, and returns the spec that the toolkit has there.
    pub async fn spec_at(
        &self,
        toolkit: &SharedToolkit,
        pin: &GitPin,
    ) -> Result<Arc<Spec>, Diagnostic> {
        let TargetHarness { context, harnesses, editor, .. } = self.target;
        SourceFetcher::of(&toolkit.spec, &context.dirs).await?.fetch_pin(pin).await?;
        let mut harnesses = harnesses.with_pin(editor.location.scope, &toolkit.spec.name, pin);
        let plan = if toolkit.runs { harnesses.read() } else { harnesses.read_shared() };
        plan.spec_of(editor.location.scope, &toolkit.spec.name)
    }
}

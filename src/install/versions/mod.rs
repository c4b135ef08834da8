//! Chooses a toolkit's versions: what to lock, what is newer, and what to fall back on.
//!
//! Start at [`Installer::lock`] below. `lock_state.rs` says what can be locked, `update.rs` finds
//! newer releases, and `heal.rs` finds older dependencies for a toolkit that fails at import.

mod heal;
mod lock_state;
mod update;
mod yanked;

use std::sync::Arc;

pub use heal::Healer;
pub(super) use heal::healed_trees;
pub use lock_state::{LockState, lock_state, same_requests};
pub use update::{Newer, Repin, SourceMove, Update};

use super::installer::{Installer, masked};
use super::packages::lockable::{self, ResolveRules};
use crate::Diagnostic;
use crate::harness::{GitSource, Spec, Trees};
use lock_state::lockables;

/// What a toolkit's packages resolved to.
#[derive(Default)]
pub struct Resolution {
    pub trees: Trees,
    /// The warnings for the user.
    pub notes: Vec<String>,
}

impl Installer {
    /// Resolves the trees to record for a toolkit. Locked versions stay wherever they fit. With no
    /// lock, the versions that it runs now stay, unless the toolkit `is_new`.
    pub async fn lock(&self, spec: &Arc<Spec>, is_new: bool) -> Result<Resolution, Diagnostic> {
        if spec.is_unfetched() {
            return Err(Diagnostic::new("its source has not been fetched"));
        }
        let mut resolution = Resolution::default();
        resolution.trees.extend(spec.source.as_ref().and_then(GitSource::tree));
        if spec.launch.is_none() {
            return Ok(resolution);
        }
        let job = self.resolving_job(spec).await?;
        let healed = healed_trees(job.dirs, spec).unwrap_or_default();
        for lockable in lockables(spec)? {
            let ecosystem = lockable.ecosystem();
            let locked = job.launch.locked.get(&ecosystem).or(healed.get(&ecosystem));
            if let Some(tree) = locked.filter(|tree| tree.requested == lockable.requested()) {
                resolution.trees.insert(ecosystem, tree.clone());
                continue;
            }
            let installed =
                if is_new { None } else { lockable.installed(job.last_install().await).await };
            let current = locked.or(installed.as_ref());
            let minimum_age = job.minimum_age;
            let rules = ResolveRules {
                preferred: current,
                current,
                minimum_age,
                refresh: is_new,
                ..ResolveRules::default()
            };
            let scratch = lockable.scratch(&job).await?;
            let resolved = lockable::resolve_in(scratch, &*lockable, rules).await;
            let (mut tree, notes) = resolved.map_err(|why| masked(spec, why))?;
            tree.as_of = locked.and_then(|stale| stale.as_of.clone());
            resolution.notes.extend(notes);
            resolution.trees.insert(ecosystem, tree);
        }
        Ok(resolution)
    }

    /// Works out the warnings that [`Self::warnings`] gives. This reads the toolkit's manifests.
    pub fn review(&self, spec: &Spec) {
        let locked = spec.trees();
        let trees = healed_trees(&self.dirs, spec).map_or(locked.clone(), Arc::new);
        let healed = trees.values().find_map(|tree| tree.as_of.as_ref()).map(|date| {
            format!(
                "it runs with its dependencies as of {date:.10}, since later ones fail at import"
            )
        });
        let is_stale = !locked.is_empty() && lock_state(spec) == LockState::Stale;
        let stale = is_stale.then(|| {
            "kitbag.lock is stale for it, so its locked versions are only preferred; run \
             `kitbag lock`, unless settings.local.json is the cause"
                .to_owned()
        });
        self.memory
            .lock()
            .warnings
            .insert(spec.key.clone(), stale.into_iter().chain(healed).collect());
    }

    /// Returns the warnings that `status` gives about a toolkit's versions.
    pub fn warnings(&self, spec: &Spec) -> Vec<String> {
        let mut warnings = self.memory.lock().warnings.get(&spec.key).cloned().unwrap_or_default();
        warnings.extend(self.known_yanked(spec));
        warnings
    }
}

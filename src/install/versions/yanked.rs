//! Looks up whether a toolkit's lock has releases that have been yanked since.

use super::lock_state::lockables;
use crate::Diagnostic;
use crate::harness::Spec;
use crate::install::installer::{Installer, masked};
use crate::install::packages::lockable::ScratchJob;
use crate::install::packages::yanked;

impl Installer {
    /// Asks the index, and returns the warning that `status` gives from then on.
    pub async fn look_for_yanked(&self, spec: &Spec) -> Result<Option<String>, Diagnostic> {
        let trees = spec.trees();
        if trees.is_empty() || spec.launch.is_none() {
            return Ok(None);
        }
        let job = self.resolving_job(spec).await?;
        for lockable in lockables(spec)? {
            let Some(tree) = trees.get(&lockable.ecosystem()) else { continue };
            let scratch = ScratchJob::temporary(&job)?;
            let found = lockable.yanked(&scratch.job, tree).await;
            scratch.remove().await;
            if let Some(releases) = found.map_err(|why| masked(spec, why))? {
                yanked::replace(&job, releases).await;
            }
        }
        Ok(self.known_yanked(spec))
    }

    /// Returns the warning about what the last install or look-up has found.
    pub(super) fn known_yanked(&self, spec: &Spec) -> Option<String> {
        yanked::warning(spec, &yanked::read(&self.dirs, spec))
    }
}

//! A host's harnesses as they are on disk, and whether a toolkit may be added to them.

use std::path::Path;

use crate::Diagnostic;
use crate::harness::{Harnesses, Location, Plan};
use crate::setup::detect::{self, Detection};
use crate::util::dirs::Dirs;

/// A copy of a host's harnesses, with the plan that was last read from it.
#[derive(Clone)]
pub struct HarnessesAsRead {
    pub harnesses: Harnesses,
    pub plan: Plan,
    pub dirs: Dirs,
}

impl HarnessesAsRead {
    pub fn read(mut harnesses: Harnesses, dirs: Dirs) -> Self {
        Self { plan: harnesses.read(), harnesses, dirs }
    }

    /// Reads the stack of the project, or of `working_dir` if there is none.
    pub async fn detect(&self, working_dir: &Path) -> Result<Detection, Diagnostic> {
        self.check_usable()?;
        detect::detect(&self.harnesses, &self.plan, &self.dirs, working_dir).await
    }

    /// Fails for an untrusted project, and for settings that cannot be read.
    pub(super) fn check_usable(&self) -> Result<(), Diagnostic> {
        // A host keeps a project whose folder has gone. That holds nothing to be trusted.
        let has_folder = |project: &Location| project.root().symlink_metadata().is_ok();
        if self.harnesses.project().is_some_and(has_folder) && !self.harnesses.is_trusted() {
            return Err(Diagnostic::new("this project is untrusted")
                .hint("the user must run `kitbag trust` in it"));
        }
        self.plan.faults.first().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    pub(super) fn check_free(&self, name: &str, harness: &Location) -> Result<(), Diagnostic> {
        let folder = harness.toolkit_folder(name);
        if self.plan.entries.iter().any(|entry| entry.name == name)
            || folder.is_some_and(|folder| folder.symlink_metadata().is_ok())
        {
            return Err(Diagnostic::new(format!("there is a toolkit `{name}` already"))
                .hint("use that one, or give another `name`"));
        }
        Ok(())
    }
}

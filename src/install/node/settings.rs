//! The `.npmrc` that applies to one toolkit's runs of npm.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use super::npmrc::Npmrc;
use super::package::Package;
use crate::install::job::Job;
use crate::platform::links::symlink;

/// Reads the settings under which npm installs `package`.
pub(super) fn npmrc_of(job: &Job<'_>, package: &Package) -> Npmrc {
    let project = project_npmrc(job, package);
    Npmrc::read(&job.launch.installers.env, job.home(), project.as_deref(), &BTreeMap::new())
}

/// Returns a folder's own `.npmrc`, or for an `npx` entry that of its working directory.
pub(super) fn project_npmrc(job: &Job<'_>, package: &Package) -> Option<PathBuf> {
    if package.is_folder() { Some(package.folder.join(".npmrc")) } else { npmrc_of_cwd(job) }
}

/// Returns `None` if the toolkit could have written the file, since npm runs outside its sandbox.
fn npmrc_of_cwd(job: &Job<'_>) -> Option<PathBuf> {
    let is_safe = job.spec.sandbox.as_ref().is_none_or(|sandbox| sandbox.write.is_empty());
    is_safe.then(|| job.launch.cwd.join(".npmrc"))
}

/// A link to the project's `.npmrc`, or a copy, which lasts only as long as this does. The
/// project's registry applies, but its tokens must not stay in the install.
pub(in crate::install) struct ProjectSettings(PathBuf);

impl ProjectSettings {
    pub fn link(job: &Job<'_>) -> Self {
        let link = job.workdir.join(".npmrc");
        // A confined npm needs no link, since it is given the settings without their tokens.
        if job.sandbox.is_none()
            && let Some(file) = npmrc_of_cwd(job)
        {
            // Not every system lets a user link to a file.
            if symlink(&file, &link).is_err()
                && let Ok(settings) = fs::read(&file)
            {
                let _ = File::create_new(&link).and_then(|mut copy| copy.write_all(&settings));
            }
        }
        Self(link)
    }
}

impl Drop for ProjectSettings {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

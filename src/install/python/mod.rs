//! Installs a Python folder's dependencies in an environment in its store. The toolkit's own code
//! runs from its folder, through `launch.py`.
//!
//! Start at [`install`] below. `manifest.rs` reads what the folder needs, `interpreter.rs` makes
//! the environment, and `populate.rs` fills it. `tree.rs` resolves and installs exact versions, for
//! `uvx` entries too.

mod compile;
#[cfg(fuzzing)]
pub mod fuzzing;
mod installed;
mod interpreter;
mod manifest;
mod other_systems;
mod pins;
mod poetry;
mod populate;
mod pylock;
mod requirements;
mod toml_file;
mod tree;
mod waiting_period;

use std::fs;
use std::path::Path;

pub(super) use installed::installed_packages;
use interpreter::CAVEAT;
pub(super) use interpreter::{OLDEST_UV, is_uv_too_old, uv};
pub(super) use manifest::PythonProject;
pub use requirements::{name_in, normalized_name};
pub(super) use tree::PythonPackages;

use super::Prepared;
use super::job::Job;
use super::packages::environment::Environment;
use super::packages::lockable::Versioned;
use super::paths::{text, write_if_changed};
use crate::Diagnostic;
use crate::harness::PythonEntry;
use crate::platform::programs::runtimes::{python_in, python_programs};
use crate::util::blocking::unblock;

/// Installs the folder's dependencies. `entry` is `None` when the toolkit names its own command.
pub(super) async fn install(
    job: &Job<'_>,
    entry: Option<&PythonEntry>,
    prepared: &mut Prepared,
) -> Result<PythonProject, Diagnostic> {
    let (project, packages) = packages(job, entry).await?;
    let environment = Environment::obtain(job, &packages, false).await?;
    enter(&environment.root, prepared);
    prepared.environments.push(environment);
    Ok(project)
}

/// Reads the folder's project, and returns it with the packages that it needs.
pub(super) async fn packages(
    job: &Job<'_>,
    entry: Option<&PythonEntry>,
) -> Result<(PythonProject, Versioned), Diagnostic> {
    let folder = job.folder()?;
    let entry = entry.cloned();
    let project = unblock(move || PythonProject::read(&folder, entry.as_ref())).await?;
    let lockable = PythonPackages::of_folder(&project.dependencies);
    let packages = Versioned::new(job, Box::new(project.dependencies.clone()), lockable);
    Ok((project, packages))
}

/// Has the command run in the environment at `root`.
pub(super) fn enter(root: &Path, prepared: &mut Prepared) {
    prepared.caveat = fs::read_to_string(root.join(CAVEAT)).ok();
    prepared.put_on_path(&python_programs(root));
    prepared.command.program = python_in(root);
}

/// Returns the folder's packages to lock, or `None` if it has a lock of its own or nothing to
/// install.
pub(super) fn lockable(
    folder: &Path,
    entry: Option<&PythonEntry>,
) -> Result<Option<PythonPackages>, Diagnostic> {
    Ok(PythonPackages::of_folder(&PythonProject::read(folder, entry)?.dependencies))
}

pub(super) async fn launch(
    job: &Job<'_>,
    project: &PythonProject,
    entry: &PythonEntry,
    prepared: &mut Prepared,
) -> Result<(), Diagnostic> {
    let (file, label) = match entry {
        PythonEntry::File(file) | PythonEntry::Object(file, _) => (text(file), text(file)),
        PythonEntry::Script(name) => (String::new(), name.clone()),
    };
    prepared.label = label;
    let own = prepared.command.program.ancestors().nth(2).unwrap_or(Path::new("")).join("kitbag");
    let launcher = own.join("launch.py");
    write_if_changed(&launcher, include_str!("launch.py")).await?;
    // The project gets a minimal record, since servers ask `importlib.metadata` for their own
    // version even when they are not installed.
    if let Some(name) = &project.name {
        let record = format!("{}-0.dist-info/METADATA", normalized_name(name).replace('-', "_"));
        let metadata =
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {}\n", job.spec.version);
        write_if_changed(&own.join(record), &metadata).await?;
    }
    let script = project.script.clone().unwrap_or_default();
    prepared.command.args = vec![text(&launcher), text(&job.folder()?), file, script];
    Ok(())
}

//! Turns a spec into a command that is ready to run. Knows nothing of MCP.

mod addresses;
mod build;
mod confine;
mod copy;
mod data;
mod environment;
mod hints;
mod import;
mod installer;
mod inventory;
mod job;
mod lock;
mod lockable;
mod node;
mod npx;
mod paths;
mod prepared;
mod programs;
mod prune;
mod python;
mod runtime;
mod sandbox;
mod secrets;
mod uvx;
mod version;
mod versions;

use std::path::Path;
use std::sync::Arc;

pub use import::import_data;
pub use installer::{Installer, run_confined};
use job::Job;
pub use lockable::{cutoff, too_young};
pub use node::name_in as npm_name_in;
pub use prepared::Prepared;
pub use programs::find_program;
pub use prune::prune;
#[cfg(fuzzing)]
pub use python::fuzzing;
pub use python::name_in as python_name_in;
pub use secrets::{fetch_secrets, with_secrets};
pub use version::package_version;
pub use versions::{Healer, LockState, Newer, Repin, Update, lock_state, same_requests};

use crate::Diagnostic;
use crate::harness::{Program, Spec};
use crate::process::Log;

impl Installer {
    /// `source` is the digest of the toolkit's folder. `on_install` is called only when an
    /// installer or a build really runs. Dropping the future ends whatever it started.
    pub async fn prepare(
        &self,
        spec: &Arc<Spec>,
        source: &str,
        log: &Log,
        on_install: &(dyn Fn() + Send + Sync),
    ) -> Result<Prepared, Diagnostic> {
        let healed = versions::healed_trees(&self.dirs, spec).map(|trees| spec.with_trees(trees));
        let job = self.job(healed.as_ref().unwrap_or(spec))?;
        let prepared = prepare(&Job { source, on_install, log: log.clone(), ..job }).await;
        self.memory.lock().prepared.insert(spec.key.clone());
        prepared.map_err(|why| installer::masked(spec, why))
    }
}

async fn prepare(job: &Job<'_>) -> Result<Prepared, Diagnostic> {
    confine::check(job)?;
    node::sweep_beside(job).await;
    let mut prepared = Prepared::new(job);
    match &job.launch.program {
        Program::Python(entry) => {
            let project = python::install(job, Some(entry), &mut prepared).await?;
            build::run(job, &prepared).await?;
            python::launch(job, &project, entry, &mut prepared).await?;
        }
        Program::Node => {
            let package = node::install(job, &mut prepared).await?;
            node::launch(job, &package, &mut prepared)?;
        }
        Program::Command(name) => prepare_command(job, name, &mut prepared).await?,
    }
    prepared.command.args.extend_from_slice(&job.launch.args[prepared.args_taken..]);
    confine::apply(job, &mut prepared)?;
    Ok(prepared)
}

/// A command that was written out still gets the dependencies that its folder declares.
async fn prepare_command(
    job: &Job<'_>,
    name: &str,
    prepared: &mut Prepared,
) -> Result<(), Diagnostic> {
    let folder = job
        .spec
        .folder
        .as_deref()
        .filter(|folder| !programs::manages_its_dependencies(name, folder));
    let has = |file| folder.is_some_and(|folder| folder.join(file).is_file());
    if has("pyproject.toml") || has("requirements.txt") {
        python::install(job, None, prepared).await?;
    }
    if has("package.json") {
        node::install(job, prepared).await?;
    } else {
        build::run(job, prepared).await?;
    }
    // A locked package needs no `uvx`: pip can install it.
    if let Some(request) = uvx::Request::locked(job, Path::new(name)) {
        return request.install(job, prepared).await;
    }
    prepared.run_program(job, name)?;
    if let Some(request) = npx::Request::of(job, &prepared.command.program) {
        request.install(job, prepared).await?;
    } else if let Some(request) = uvx::Request::of(job, &prepared.command.program) {
        request.install(job, prepared).await?;
    } else {
        confine::check_command(job, name)?;
    }
    Ok(())
}

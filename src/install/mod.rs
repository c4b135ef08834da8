//! Turns a spec into a command that is ready to run. It knows nothing of MCP.
//!
//! Start at [`Installer::prepare`] below, which goes by the toolkit's kind (`kind/`). `python/` and
//! `node/` install a folder's own dependencies, `packages/` a published package, and `git/` a git
//! source. `data/` keeps what a server writes in its install, and `versions/` chooses what to lock.
//! `grants/` works out what a confined server may use, and `sandbox/` confines its installers.

mod build;
mod copy;
mod data;
mod git;
mod grants;
mod hints;
mod installer;
mod job;
mod kind;
mod lock;
mod node;
mod packages;
mod paths;
mod prepared;
mod programs;
mod prune;
mod python;
mod relocation;
mod sandbox;
mod secrets;
mod versions;

use std::sync::Arc;

pub use data::import::import_data;
pub use data::lookup::{DataStatus, ToolkitData, data_of_harness, harness_id};
pub use data::{Hold, Obstacle, Purpose, Store};
pub use git::SourceFetcher;
pub use grants::isolate::run_isolated;
pub use installer::{Installer, run_confined};
pub use job::InstallHost;
use job::Job;
use kind::Kind;
pub use node::name_in as npm_name_in;
pub use node::npmrc::Npmrc;
pub use packages::current_version::package_version;
pub use packages::known_releases::KnownReleases;
pub use packages::lockable::{cutoff, is_newer, too_young};
use prepared::Installed;
pub use prepared::Prepared;
pub use programs::{find_program, programs_behind};
pub use prune::prune;
#[cfg(fuzzing)]
pub use python::fuzzing;
pub use python::{name_in as python_name_in, normalized_name as python_normalized_name};
pub use secrets::{fetch_secrets, with_secrets};
pub use versions::{
    Healer, LockState, Newer, Repin, SourceMove, Update, lock_state, same_requests,
};

use crate::Diagnostic;
use crate::harness::{Plan, Spec};
use crate::process::Log;
use data::{owner_from_spec, trial};
use grants::{confine, isolate, shim};
use packages::refresh;

impl Installer {
    /// Installs a toolkit, and has its data ready for it. `source` is the digest of its folder, and
    /// `plan` has the other toolkits, which tell whether it has been renamed. Without a `host` this
    /// is a trial, which gets throw-away copies of the data. Dropping the future ends whatever it
    /// started.
    pub async fn prepare(
        &self,
        spec: &Arc<Spec>,
        source: &str,
        log: &Log,
        plan: &Plan,
        host: Option<&dyn InstallHost>,
    ) -> Result<Prepared, Diagnostic> {
        let healed = versions::healed_trees(&self.dirs, spec).map(|trees| spec.with_trees(trees));
        let job = self.job(healed.as_ref().unwrap_or(spec))?;
        let job = Job { minimum_age: plan.options.minimum_release_age, ..job };
        let neighbours = Some(owner_from_spec::neighbours(plan, spec.harness.scope));
        let prepared = prepare(&Job { source, host, neighbours, log: log.clone(), ..job }).await;
        prepared.map_err(|why| installer::masked(spec, why))
    }

    /// Takes the holds for a further process of a version that has run. Returns `None` if the
    /// version has to be prepared again, since another host has moved its data to another install.
    pub async fn hold_again(
        &self,
        spec: &Spec,
        prepared: &Prepared,
    ) -> Result<Option<Vec<Arc<Hold>>>, Diagnostic> {
        let mut holds = Vec::new();
        for environment in &prepared.environments {
            holds.push(environment.hold_again(&self.job(spec)?).await?);
        }
        Ok(holds.into_iter().collect())
    }
}

async fn prepare(job: &Job<'_>) -> Result<Prepared, Diagnostic> {
    confine::check(job)?;
    node::sweep_beside(job).await;
    let mut prepared = Prepared::new(job);
    match fill_in(job, &mut prepared).await {
        Ok(()) => Ok(prepared),
        Err(why) => {
            prepared.abandon().await;
            Err(why)
        }
    }
}

/// Installs the toolkit, and then sets its command's program, sandbox and isolation.
async fn fill_in(job: &Job<'_>, prepared: &mut Prepared) -> Result<(), Diagnostic> {
    let original = job.spec;
    let (installed, in_copy) = if original.source.is_some() {
        let (installed, spec) = git::install(job, prepared).await?;
        (installed, Some(spec))
    } else {
        let installed = install_folder(job, prepared).await?;
        (installed, if job.host.is_none() { enter_copy(job, prepared).await? } else { None })
    };
    let job = &job.for_spec(in_copy.as_ref().unwrap_or(original));
    if installed.node.is_some() {
        prepared.node = Some(node::NodeInstall::at(job, &job.folder()?).await);
    }
    choose_program(job, installed, prepared).await?;
    prepared.command.args.extend_from_slice(&job.launch.args[prepared.args_taken..]);
    shim::bypass_node_shim(job, &mut prepared.command).await?;
    confine::apply(job, prepared).await?;
    let installs = prepared.environments.iter().map(|it| it.root.clone()).collect();
    let copy = in_copy.as_ref().and_then(|spec| spec.folder.clone());
    // A checkout serves every project that has its commit, so no server may write in it.
    let own = if original.source.is_some() { job.spec } else { original };
    prepared.command.isolation = isolate::server(job.isolator, own, copy, installs).await;
    if let Some(packages) = prepared.unpinned.take()
        && job.host.is_some()
        && let Some(environment) = prepared.environments.last()
    {
        refresh::refresh_when_old(job, environment, packages);
    }
    Ok(())
}

/// Installs and builds what a toolkit's folder declares, also if its command was written out.
async fn install_folder(job: &Job<'_>, prepared: &mut Prepared) -> Result<Installed, Diagnostic> {
    let kind = Kind::of(job.launch);
    let manifests = kind.folder_manifests(job.spec.folder.as_deref());
    let mut installed = Installed::default();
    if manifests.python {
        let owner = owner_from_spec::owner_of_folder(job.spec, &job.folder()?);
        let job = &Job { owner, ..job.clone() };
        installed.python = Some(python::install(job, kind.python_entry(), prepared).await?);
    }
    if manifests.node {
        installed.node = Some(node::install(job, prepared).await?);
    } else {
        prepared.source_after_build = build::run(job, prepared).await?;
    }
    Ok(installed)
}

/// Copies the folder for a trial, since a server may keep its data there. Returns the spec of the
/// toolkit as if it were in that copy.
async fn enter_copy(job: &Job<'_>, prepared: &mut Prepared) -> Result<Option<Spec>, Diagnostic> {
    let built = match &prepared.rebuilt {
        Some(rebuilt) => Some(rebuilt.outputs().await),
        None => None,
    };
    let Some(copy) = trial::FolderCopy::of(job, built).await? else { return Ok(None) };
    copy.relocation.command(&mut prepared.command);
    let spec = copy.relocation.spec(job.spec);
    prepared.folder_copy = Some(copy);
    Ok(Some(spec))
}

/// Sets the program of the prepared command, and installs the package of an `npx` or `uvx` entry.
async fn choose_program(
    job: &Job<'_>,
    installed: Installed,
    prepared: &mut Prepared,
) -> Result<(), Diagnostic> {
    let not_installed = || Diagnostic::new("its folder was not installed");
    match Kind::of(job.launch) {
        Kind::PythonFolder(entry) => {
            let project = installed.python.ok_or_else(not_installed)?;
            python::launch(job, &project, entry, prepared).await
        }
        Kind::NodeFolder => {
            let package = installed.node.ok_or_else(not_installed)?;
            node::launch(job, &node::Package { folder: job.folder()?, ..package }, prepared)
        }
        Kind::Npx { program, command } => {
            prepared.run_program(job, program)?;
            let npx = &prepared.command.program;
            if command.is_installed_by_kitbag(job, npx) {
                command.install(job, prepared).await
            } else if command.is_installed(job, npx) {
                // npx has nothing to fetch, so it needs none of the installers' variables.
                confine::check_command(job, program)
            } else {
                run_as_written(job, program, prepared)
            }
        }
        // A locked package needs no `uvx`, since pip can install it.
        Kind::Uvx { command, .. } if command.is_locked(job) => command.install(job, prepared).await,
        Kind::Uvx { program, command } => {
            prepared.run_program(job, program)?;
            let command = command.with_runner(&prepared.command.program);
            if command.is_installed_by_kitbag(job) {
                command.install(job, prepared).await
            } else {
                run_as_written(job, program, prepared)
            }
        }
        Kind::UnparsedRunner { program } | Kind::Command { program } => {
            prepared.run_program(job, program)?;
            run_as_written(job, program, prepared)
        }
    }
}

/// A command that runs as written may be its own installer, so it gets the variables for that.
fn run_as_written(job: &Job<'_>, program: &str, prepared: &mut Prepared) -> Result<(), Diagnostic> {
    confine::check_command(job, program)?;
    prepared.command.env.extend(job.launch.installers.for_launcher.clone());
    Ok(())
}

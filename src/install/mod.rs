//! Turns a spec into a command that is ready to run. Knows nothing of MCP.

mod build;
mod copy;
mod data;
mod grants;
mod hints;
mod installer;
mod job;
mod lock;
mod node;
mod packages;
mod paths;
mod prepared;
mod programs;
mod prune;
mod python;
mod sandbox;
mod secrets;
mod versions;

use std::path::Path;
use std::sync::Arc;

pub use data::import::import_data;
pub use data::lookup::{DataStatus, ToolkitData, data_of_harness, harness_id};
pub use data::{Hold, Obstacle, Purpose, Store};
pub use grants::isolate::run_isolated;
pub use installer::{Installer, run_confined};
pub use job::Host;
use job::Job;
pub use node::name_in as npm_name_in;
pub use node::npmrc::Npmrc;
pub use packages::current_version::package_version;
pub use packages::known_releases::KnownReleases;
pub use packages::lockable::{cutoff, is_newer, too_young};
pub use prepared::Prepared;
pub use programs::{find_program, programs_behind};
pub use prune::prune;
#[cfg(fuzzing)]
pub use python::fuzzing;
pub use python::{name_in as python_name_in, normalized_name as python_normalized_name};
pub use secrets::{fetch_secrets, with_secrets};
pub use versions::{Healer, LockState, Newer, Repin, Update, lock_state, same_requests};

use crate::Diagnostic;
use crate::harness::{Plan, Program, Spec};
use crate::process::Log;
use data::{owner_from_spec, trial};
use grants::{confine, isolate, shim};
use packages::{npx, refresh, uvx};

impl Installer {
    /// Installs a toolkit, and has its data ready for it. `source` is the digest of its folder, and
    /// `plan` has its neighbours. Without a `host` it is a trial, which gets throw-away copies of
    /// the data. Dropping the future ends whatever it started.
    pub async fn prepare(
        &self,
        spec: &Arc<Spec>,
        source: &str,
        log: &Log,
        plan: &Plan,
        host: Option<&dyn Host>,
    ) -> Result<Prepared, Diagnostic> {
        let healed = versions::healed_trees(&self.dirs, spec).map(|trees| spec.with_trees(trees));
        let job = self.job(healed.as_ref().unwrap_or(spec))?;
        let job = Job { minimum_age: plan.options.minimum_release_age, ..job };
        let neighbours = Some(owner_from_spec::neighbours(plan, spec.harness.scope));
        let prepared = prepare(&Job { source, host, neighbours, log: log.clone(), ..job }).await;
        prepared.map_err(|why| installer::masked(spec, why))
    }

    /// The holds for a further process of a version that has run. `None` if it has to be prepared
    /// again, since another host has moved its data to another install.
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

/// What installing a folder has found out about it.
#[derive(Default)]
struct Installed {
    python: Option<python::Project>,
    node: Option<node::Package>,
}

async fn prepare(job: &Job<'_>) -> Result<Prepared, Diagnostic> {
    confine::check(job)?;
    node::sweep_beside(job).await;
    let mut prepared = Prepared::new(job);
    let installed = install_folder(job, &mut prepared).await?;
    let original = job.spec;
    let in_copy = if job.host.is_none() { enter_copy(job, &mut prepared).await? } else { None };
    let job = &match in_copy.as_ref().and_then(|spec| Some((spec, spec.launch.as_ref()?))) {
        Some((spec, launch)) => Job { spec, launch, ..job.clone() },
        None => job.clone(),
    };
    match (&job.launch.program, installed) {
        (Program::Python(entry), Installed { python: Some(project), .. }) => {
            python::launch(job, &project, entry, &mut prepared).await?;
        }
        (Program::Node, Installed { node: Some(package), .. }) => {
            let package = node::Package { folder: job.folder()?, ..package };
            node::launch(job, &package, &mut prepared)?;
        }
        (Program::Command(name), _) => prepare_command(job, name, &mut prepared).await?,
        (Program::Python(_) | Program::Node, _) => {
            return Err(Diagnostic::new("its folder was not installed"));
        }
    }
    prepared.command.args.extend_from_slice(&job.launch.args[prepared.args_taken..]);
    shim::bypass_node_shim(job, &mut prepared.command).await?;
    confine::apply(job, &mut prepared).await?;
    let installs = prepared.environments.iter().map(|it| it.root.clone()).collect();
    let copy = in_copy.as_ref().and_then(|spec| spec.folder.clone());
    prepared.command.isolation = isolate::server(job.isolator, original, copy, installs).await;
    if let Some(packages) = prepared.unpinned.take().filter(|_| job.host.is_some())
        && let Some(environment) = prepared.environments.last()
    {
        refresh::refresh_when_old(job, environment, packages);
    }
    Ok(prepared)
}

/// Installs and builds what a toolkit's folder declares, also if its command was written out.
async fn install_folder(job: &Job<'_>, prepared: &mut Prepared) -> Result<Installed, Diagnostic> {
    let (entry, has_python, has_node) = match &job.launch.program {
        Program::Python(entry) => (Some(entry), true, false),
        Program::Node => (None, false, true),
        Program::Command(name) => {
            let folder = job.spec.folder.as_deref();
            let folder = folder.filter(|folder| !programs::manages_its_dependencies(name, folder));
            let has = |file| folder.is_some_and(|folder| folder.join(file).is_file());
            (None, has("pyproject.toml") || has("requirements.txt"), has("package.json"))
        }
    };
    let mut installed = Installed::default();
    if has_python {
        let owner = owner_from_spec::owner_of_folder(job.spec, &job.folder()?);
        let job = &Job { owner, ..job.clone() };
        installed.python = Some(python::install(job, entry, prepared).await?);
    }
    if has_node {
        installed.node = Some(node::install(job, prepared).await?);
    } else {
        build::run(job, prepared).await?;
    }
    Ok(installed)
}

/// Copies the folder for a trial, since a server may keep its data there. Returns the spec of the
/// toolkit as if it were in that copy.
async fn enter_copy(job: &Job<'_>, prepared: &mut Prepared) -> Result<Option<Spec>, Diagnostic> {
    let built = prepared.rebuilt.as_ref().map(node::Rebuilt::outputs);
    let Some(copy) = trial::FolderCopy::of(job, built).await? else { return Ok(None) };
    copy.redirect_path(&mut prepared.command.cwd);
    for value in prepared.command.env.values_mut() {
        *value = copy.redirect(value);
    }
    let spec = copy.spec(job.spec);
    prepared.folder_copy = Some(copy);
    Ok(Some(spec))
}

async fn prepare_command(
    job: &Job<'_>,
    name: &str,
    prepared: &mut Prepared,
) -> Result<(), Diagnostic> {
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
        // It runs as written, and so is its own installer unless it has the package already.
        let program = &prepared.command.program;
        let request = npx::Request::parse(program, &job.launch.args);
        if !request.is_some_and(|request| request.is_installed(job, program)) {
            prepared.command.env.extend(job.launch.installers.for_launcher.clone());
        }
    }
    Ok(())
}

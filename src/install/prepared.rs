//! A command that is ready to run, and what must be kept for as long as it does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::MODULES;
use super::data::trial::FolderCopy;
use super::data::{self, Hold, Purpose, Store};
use super::job::Job;
use super::node::{NodeInstall, Package, Rebuilt, Swap};
use super::packages::environment::{Environment, PackageSet};
use super::packages::known_releases::KnownReleases;
use super::paths::{cannot, file_name, text};
use super::python::PythonProject;
use super::{hints, programs};
use crate::Diagnostic;
use crate::harness::Spec;
use crate::platform::programs::without_ending;
use crate::process::{Command, Exit};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::temporary::TemporaryFolder;

/// An installed version of a toolkit. Dropping it without [`Prepared::confirm`] leaves the previous
/// version's files and data in force.
#[derive(Default)]
pub struct Prepared {
    pub command: Command,
    /// The name that errors give the program, such as `server.py`.
    pub label: String,
    /// The new digest of the folder's source, if its build has written a lock there.
    pub source_after_build: Option<String>,

    /// The number of the entry's arguments that were meant for `npx` or `uvx`.
    pub(super) args_taken: usize,
    pub(super) environments: Vec<Environment>,
    /// The packages of the last environment, if they have no fixed version.
    pub(super) unpinned: Option<Box<dyn PackageSet>>,
    /// The previous install of a Node folder, which goes back unless this one starts.
    pub(super) swap: Option<Swap>,
    /// A fallback that the install took, which may be why the start fails.
    pub(super) caveat: Option<String>,
    /// The Node packages that the server runs from.
    pub(super) node: Option<NodeInstall>,

    /// A trial's build of a Node folder, which has not moved in.
    pub(super) rebuilt: Option<Rebuilt>,
    /// The copy of the toolkit's folder that a trial runs in.
    pub(super) folder_copy: Option<FolderCopy>,
    /// The temporary folder that holds the home folder of a sandboxed trial.
    pub(super) home_copy: Option<TemporaryFolder>,
}

/// What installing a folder has found out about it.
#[derive(Default)]
pub(super) struct Installed {
    pub python: Option<PythonProject>,
    pub node: Option<Package>,
}

impl Prepared {
    pub(super) fn new(job: &Job<'_>) -> Self {
        let cwd = job.launch.cwd.clone();
        let env = job.env.clone();
        Self { command: Command { cwd, env, ..Command::default() }, ..Self::default() }
    }

    /// Takes out the holds that the first start must keep for as long as it has a process.
    pub fn take_holds(&mut self) -> Vec<Arc<Hold>> {
        self.environments.iter_mut().filter_map(|environment| environment.hold.take()).collect()
    }

    /// Makes the data this version's own once its process is up, and lets the old install go.
    /// Returns false if it has to be prepared and started again, since the old process has written
    /// data meanwhile.
    pub async fn confirm(&mut self, dirs: &Dirs, spec: &Spec) -> Result<bool, Diagnostic> {
        if !self.environments.is_empty() || spec.sandbox.is_some() {
            let failure = cannot("write in", &dirs.state);
            let dirs = dirs.clone();
            let harness = spec.harness.clone();
            unblock(move || data::mark_harness(&dirs, &harness)).await.map_err(failure)?;
        }
        for environment in &mut self.environments {
            if !environment.confirm().await? {
                return Ok(false);
            }
        }
        if let Some(swap) = self.swap.take() {
            swap.confirm();
        }
        self.record_releases(dirs, spec).await;
        Ok(true)
    }

    /// Drops a version that could not be prepared or started, off the serving thread. Dropping it
    /// puts a Node folder's last install back, and deletes a trial's copies.
    pub async fn abandon(self) {
        unblock(move || drop(self)).await;
    }

    /// Notes that the user has run these packages. A failure is no reason to stop the server.
    async fn record_releases(&self, dirs: &Dirs, spec: &Spec) {
        let mut installs: Vec<_> = self.environments.iter().map(|it| it.root.clone()).collect();
        installs.extend(spec.folder.clone().filter(|folder| folder.join(MODULES).is_dir()));
        if installs.is_empty() {
            return;
        }
        let dirs = dirs.clone();
        if let Err(error) = unblock(move || KnownReleases::record(&dirs, &installs)).await {
            tracing::warn!("could not record the versions that `{}` runs: {error}", spec.name);
        }
    }

    /// Deletes the installs that this version has replaced, as far as nothing runs from them any
    /// more.
    pub fn tidy(&self) -> impl Future<Output = ()> + use<> {
        let stores: Vec<_> = self.environments.iter().map(|it| it.store.clone()).collect();
        unblock(move || {
            for store in &stores {
                data::tidy(store);
            }
        })
    }

    /// Tells whether this is an old version, which is run only because other hosts still run it.
    pub fn is_held_back(&self) -> bool {
        self.environments.iter().any(|environment| environment.is_held_back)
    }

    /// Tells the other hosts that this version is held back, and returns whether they would now let
    /// the new one start. It has to be called every second or so, since the notice expires.
    pub async fn may_move(&self) -> bool {
        let mut may_move = true;
        for environment in self.environments.iter().filter(|it| it.is_held_back) {
            may_move &= environment.may_move().await;
        }
        may_move
    }

    /// Ends a trial: deletes what its process wrote, and lets hosts use its install. A `purpose` is
    /// recorded for the data's move to that install, and the store that has the request is
    /// returned.
    pub fn offer(&mut self, purpose: Option<Purpose>) -> Result<Option<Store>, Diagnostic> {
        self.folder_copy = None;
        self.home_copy = None;
        for environment in &mut self.environments {
            let Some(draft) = environment.draft.take() else { continue };
            // The next start installs again if the trial has changed a file that came with it.
            if draft.install.reset().unwrap_or(false) {
                draft.publish().map_err(cannot("finish", &environment.root))?;
            } else {
                draft.install.delete();
            }
        }
        let Some((environment, purpose)) = self.environments.last().zip(purpose) else {
            return Ok(None);
        };
        let store = &environment.store;
        let requested = store.request(environment.install().prefix(), purpose);
        requested.map_err(cannot("write in", &store.folder))?;
        Ok(Some(store.clone()))
    }

    /// Makes what a trial has installed and built the toolkit's own. A failure is ignored, since
    /// the next start then simply installs again.
    pub fn keep(mut self, has_started: bool) {
        let _ = self.offer(None);
        if let Some(rebuilt) = self.rebuilt {
            rebuilt.keep(has_started);
        }
    }

    /// Deletes what a trial has installed and built, when its version is not wanted.
    pub fn discard(self) {
        for draft in self.environments.into_iter().filter_map(|environment| environment.draft) {
            draft.install.delete();
        }
        if let Some(rebuilt) = self.rebuilt {
            rebuilt.discard();
        }
    }

    /// Tells why a start failed, and what to do about it.
    pub fn explain(&self, spec: &Spec, exit: &Exit) -> Diagnostic {
        let skipped = self.node.as_ref().and_then(NodeInstall::skipped_scripts);
        let failure = hints::failed_start(&self.label, &self.command, spec, exit, skipped);
        match &self.caveat {
            Some(caveat) => failure.also_hint(caveat),
            None => failure,
        }
    }

    /// Adds to a `failure` that the server needs another Node, if its packages say so.
    pub async fn check_runtime(&self, failure: Diagnostic) -> Diagnostic {
        let Some(node) = &self.node else { return failure };
        match node.unmet_engine(&self.command, failure.to_string()).await {
            Some(hint) => failure.also_hint(&hint),
            None => failure,
        }
    }

    /// Adds what the install knows of a `crash` after the start, if Node says that it was an
    /// uncaught error. Any other crash is not held up.
    pub async fn explain_crash(&self, mut crash: Diagnostic) -> Diagnostic {
        if !crash.to_string().contains("Node.js v") {
            return crash;
        }
        if let Some(skipped) = self.node.as_ref().and_then(NodeInstall::skipped_scripts) {
            crash = crash.also_hint(skipped);
        }
        self.check_runtime(crash).await
    }

    /// Returns the warning that `status` gives about this install.
    pub fn warning(&self) -> Option<String> {
        self.node.as_ref()?.warning().map(String::from)
    }

    pub(super) fn find(&self, job: &Job<'_>, name: &str) -> Result<PathBuf, Diagnostic> {
        programs::find_program(name, self.command.env.get("PATH").map(String::as_str), job.home())
    }

    /// Makes the program `name` the one that the command runs.
    pub(super) fn run_program(&mut self, job: &Job<'_>, name: &str) -> Result<(), Diagnostic> {
        self.command.program = self.find(job, name)?;
        self.label = without_ending(file_name(&self.command.program)).to_owned();
        programs::make_reachable(&mut self.command.env, &self.command.program, job.home());
        Ok(())
    }

    /// Has Node, from 22.1, cache the code that it compiles, in a folder that goes with the
    /// install. A sandboxed server gets no such cache, since it may not write the code that it will
    /// run.
    pub(super) fn cache_compiled_code(&mut self, job: &Job<'_>, modules: &Path) {
        if job.spec.sandbox.is_none() && modules.is_dir() {
            let folder = text(&modules.join(".kitbag-compiled"));
            self.command.env.entry("NODE_COMPILE_CACHE".into()).or_insert(folder);
        }
    }

    pub(super) fn put_on_path(&mut self, folder: &Path) {
        programs::prepend_to_path(&mut self.command.env, folder);
    }
}

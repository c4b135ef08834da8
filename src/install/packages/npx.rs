//! Runs `npx PACKAGE` as an install and a separate start.
//!
//! The install then has its own time limit, runs outside the server's sandbox and is not repeated,
//! and no npm process sits between kitbag and the server.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use super::environment::{Environment, PackageSet};
use super::lockable::Versioned;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Spec};
use crate::install::job::Job;
use crate::install::kind::NpxCommand;
use crate::install::node::{NodeInstall, NpmPackages, ProjectSettings};
use crate::install::paths::text;
use crate::install::{Prepared, node};
use crate::platform::path_syntax::canonical;
use crate::platform::programs::launched_script;
use crate::platform::programs::runtimes::global_node_modules;

impl NpxCommand {
    /// Tells whether kitbag installs the packages itself, in place of running `npx` as written.
    pub fn is_installed_by_kitbag(&self, job: &Job<'_>, npx: &Path) -> bool {
        if job.launch.locked.contains_key(&Ecosystem::Npm) && self.lockable(job.spec).is_some() {
            return true;
        }
        // What the project or the machine has was installed unconfined, so it is not used.
        if job.sandbox.is_some() {
            let is_path = self.packages.iter().any(|it| job.launch.cwd.join(it).exists());
            return !is_path;
        }
        let script = launched_script(npx).or_else(|| canonical(npx).ok());
        let is_from_npm = script.is_some_and(|script| script.ends_with("npx-cli.js"));
        (job.spec.sandbox.is_some() || is_from_npm) && !self.is_installed(job, npx)
    }

    /// Tells whether the project or the machine has the package, which npx then prefers.
    pub fn is_installed(&self, job: &Job<'_>, npx: &Path) -> bool {
        let is_global = |package: &String| {
            npx.with_file_name(package).exists()
                || global_node_modules(npx).is_some_and(|modules| modules.join(package).exists())
        };
        self.is_in_project(&job.launch.cwd) || self.packages.iter().any(is_global)
    }

    /// Returns the packages to lock. There are none if the toolkit's folder has a `package.json`,
    /// or if the project has the package and no lock overrides that.
    pub fn lockable(&self, spec: &Spec) -> Option<NpmPackages> {
        let has_manifest = spec.folder.as_ref().is_some_and(|it| it.join("package.json").is_file());
        let is_free = spec.trees().contains_key(&Ecosystem::Npm)
            || !self.is_in_project(&spec.launch.as_ref()?.cwd);
        (is_free && !has_manifest).then(|| NpmPackages::of_npx(&self.packages))
    }

    fn is_in_project(&self, cwd: &Path) -> bool {
        self.packages.iter().any(|package| {
            let has_it = |folder: &Path| {
                let modules = folder.join("node_modules");
                modules.join(package).exists() || modules.join(".bin").join(package).exists()
            };
            cwd.join(package).exists() || cwd.ancestors().any(has_it)
        })
    }

    pub async fn install(self, job: &Job<'_>, prepared: &mut Prepared) -> Result<(), Diagnostic> {
        let packages = Versioned::new(job, Box::new(self.clone()), self.lockable(job.spec));
        let environment = Environment::obtain(job, &packages, true).await?;
        let bins = environment.root.join("node_modules/.bin");
        prepared.put_on_path(&bins);
        let program = match &self.bin {
            Some(bin) => bin.clone(),
            None => text(&bins.join(self.default_bin(&environment.root)?)),
        };
        prepared.run_program(job, &program)?;
        prepared.cache_compiled_code(job, &environment.root.join("node_modules"));
        prepared.node = Some(NodeInstall::at(job, &environment.root).await);
        prepared.args_taken = self.args_taken;
        if !packages.is_locked && !self.is_pinned() {
            prepared.unpinned = Some(Box::new(packages));
        }
        prepared.environments.push(environment);
        Ok(())
    }

    /// Returns the program that npx would run from the install at `root`.
    fn default_bin(&self, root: &Path) -> Result<String, Diagnostic> {
        let installed = node::Package::read(root)?;
        let name = installed.json["dependencies"].as_object().and_then(|all| all.keys().next());
        let folder: PathBuf = root.join("node_modules").join(name.map_or("", String::as_str));
        let package = node::Package::read(&folder)?;
        package.bin()?.map(|(name, _)| name).ok_or_else(|| {
            Diagnostic::new(format!("{} has no program to run", self.packages.join(" ")))
                .hint("check the package's name: this one is a library")
        })
    }
}

#[async_trait]
impl PackageSet for NpxCommand {
    fn fingerprint(&self) -> String {
        format!("npx {}", Value::from(self.packages.clone()))
    }

    fn is_intact(&self, root: &Path) -> bool {
        root.join("node_modules").is_dir()
    }

    async fn is_outdated(&self, job: &Job<'_>, root: &Path) -> bool {
        node::are_npx_scripts_outdated(job, root).await
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        job.report_step(&format!("installing {}", self.packages.join(", ")));
        let _settings = ProjectSettings::link(job);
        node::install_given(job, &self.packages).await
    }

    async fn finish(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        node::record_npx_scripts(job).await
    }
}

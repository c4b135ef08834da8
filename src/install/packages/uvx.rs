//! Runs `uvx PACKAGE` as an install and a separate start, for the reasons that `npx.rs` gives.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::environment::{Environment, PackageSet};
use super::lockable::Versioned;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Spec};
use crate::install::job::Job;
use crate::install::kind::UvxCommand;
use crate::install::paths::{children, file_name, text};
use crate::install::python::PythonPackages;
use crate::install::{Prepared, python};
use crate::platform::programs::runtimes::{python_in, python_programs, uv_tools};
use crate::platform::programs::{find_at, without_ending};

impl UvxCommand {
    /// Tells whether kitbag installs the package itself, in place of running `uvx` as written.
    pub fn is_installed_by_kitbag(&self, job: &Job<'_>) -> bool {
        let is_local = job.launch.cwd.join(&self.package).exists();
        let needs_uv_to_judge = self.installed_tool(job).is_some() && !self.is_plain();
        self.uv.is_file() && !is_local && !needs_uv_to_judge
    }

    /// Returns the folder that the user's `uv tool install` has made for this package, which uvx
    /// prefers if its version fits.
    fn installed_tool(&self, job: &Job<'_>) -> Option<PathBuf> {
        let variable = |name: &str| job.env.get(name).map(PathBuf::from);
        let usual = uv_tools(job.home(), variable("XDG_DATA_HOME"));
        let tool = variable("UV_TOOL_DIR").unwrap_or(usual).join(self.name());
        let version = installed_version(&tool, &self.name())?;
        let fits = self.pinned_version().is_none_or(|pinned| pinned == version);
        let wants_fresh = self.package.ends_with("@latest") || self.package.contains("://");
        if fits && job.sandbox.is_none() && !wants_fresh { Some(tool) } else { None }
    }

    /// Tells whether the command asks for nothing but the package, at most in one exact version.
    fn is_plain(&self) -> bool {
        let is_bare = self.package == python::name_in(&self.package);
        self.options.is_empty() && (is_bare || self.is_pinned() && !self.package.contains('['))
    }

    /// Tells whether the toolkit's lock has a tree for this package.
    pub fn is_locked(&self, job: &Job<'_>) -> bool {
        job.launch.locked.contains_key(&Ecosystem::Python) && self.lockable(job.spec).is_some()
    }

    /// Returns the packages to lock. There are none if uvx would take the package for a path and no
    /// lock overrides that.
    pub fn lockable(&self, spec: &Spec) -> Option<PythonPackages> {
        let is_path = spec.launch.as_ref()?.cwd.join(&self.package).exists();
        let is_free = !is_path || spec.trees().contains_key(&Ecosystem::Python);
        is_free.then(|| PythonPackages::of_uvx(&self.package, &self.options))
    }

    pub async fn install(self, job: &Job<'_>, prepared: &mut Prepared) -> Result<(), Diagnostic> {
        prepared.args_taken = self.args_taken;
        if let Some(bin) = self.installed_tool(job).map(|tool| python_programs(&tool)) {
            prepared.put_on_path(&bin);
            return prepared.run_program(job, &text(&bin.join(&self.program)));
        }
        let packages = Versioned::new(job, Box::new(self.clone()), self.lockable(job.spec));
        let environment = Environment::obtain(job, &packages, true).await?;
        let bin = bin_folder(&environment.root).unwrap_or_default();
        let Some(program) = find_at(&bin.join(&self.program)).filter(|it| it.is_file()) else {
            // Only `uv tool install` sets the package's own programs apart.
            let own = Some(environment.root.join("bin")).filter(|own| own.is_dir());
            let offered = children(&own.unwrap_or(bin));
            let offered: Vec<_> =
                offered.map(|it| without_ending(file_name(&it)).to_owned()).collect();
            return Err(Diagnostic::new(format!("{} has no `{}`", self.package, self.program))
                .cause(format!("its programs are: {}", offered.join(", ")))
                .hint(format!("write `uvx --from {} PROGRAM`", self.package)));
        };
        prepared.put_on_path(&bin);
        prepared.run_program(job, &text(&program))?;
        if !packages.is_locked && !self.is_pinned() {
            prepared.unpinned = Some(Box::new(packages));
        }
        prepared.environments.push(environment);
        Ok(())
    }
}

#[async_trait]
impl PackageSet for UvxCommand {
    fn fingerprint(&self) -> String {
        format!("uvx {} {}", self.package, shell_words::join(&self.options))
    }

    fn is_intact(&self, root: &Path) -> bool {
        bin_folder(root).is_some()
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        let root = &job.workdir;
        job.report_step(&format!("installing {}", self.package));
        let args = ["tool", "install", "--compile-bytecode", &self.package];
        let mut command = python::uv(job, &self.uv, &args, root);
        command.args.extend(self.options.iter().cloned());
        command.env.insert("UV_TOOL_DIR".into(), text(&root.join("tools")));
        command.env.insert("UV_TOOL_BIN_DIR".into(), text(&root.join("bin")));
        // uv would advise the user to add this folder if it were not on the `PATH`.
        crate::install::programs::append_to_path(&mut command.env, [root.join("bin")]);
        job.run("uv tool install", &command).await
    }
}

/// Returns the version of the package with this normalized name in a Python environment.
pub fn installed_version(environment: &Path, name: &str) -> Option<String> {
    let mut installed = python::installed_packages(environment).into_iter();
    installed.find(|(own, _)| own == name).map(|(_, version)| version)
}

fn bin_folder(root: &Path) -> Option<PathBuf> {
    let tool = children(&root.join("tools")).find(|tool| python_in(tool).exists())?;
    Some(python_programs(&tool))
}

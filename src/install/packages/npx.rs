//! `npx PACKAGE`, taken apart into an install and a start.
//!
//! The install then has its own time, is apart from the server's sandbox and is not repeated, and no npm
//! process sits between kitbag and the server. Any form not understood here runs as written.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use super::environment::{Environment, PackageSet};
use super::lockable::Versioned;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Spec};
use crate::install::job::Job;
use crate::install::node::{NpmPackages, ProjectSettings, name_in};
use crate::install::paths::{cannot, file_name, text};
use crate::install::{Prepared, node};

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    packages: Vec<String>,
    /// Named only together with `--package`.
    bin: Option<String>,
    args_taken: usize,
}

impl Request {
    pub fn of(job: &Job<'_>, program: &Path) -> Option<Self> {
        let request = Self::parse(program, &job.launch.args)?;
        if job.launch.locked.contains_key(&Ecosystem::Npm) && request.lockable(job.spec).is_some() {
            return Some(request);
        }
        // What the project or the machine has was installed unconfined.
        if job.sandbox.is_some() {
            let is_path = request.packages.iter().any(|it| job.launch.cwd.join(it).exists());
            return (!is_path).then_some(request);
        }
        let is_from_npm = program.canonicalize().is_ok_and(|real| real.ends_with("npx-cli.js"));
        let is_installed = request.is_installed(job, program);
        ((job.spec.sandbox.is_some() || is_from_npm) && !is_installed).then_some(request)
    }

    /// Whether the project or the machine has the package, which npx then prefers.
    pub fn is_installed(&self, job: &Job<'_>, npx: &Path) -> bool {
        let is_global = |package: &String| {
            npx.with_file_name(package).exists()
                || npx.with_file_name("../lib/node_modules").join(package).exists()
        };
        self.is_in_project(&job.launch.cwd) || self.packages.iter().any(is_global)
    }

    /// `None` where a `package.json` of the user's decides what npx runs, unless a lock does.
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

    pub fn parse(program: &Path, args: &[String]) -> Option<Self> {
        if !program.ends_with("npx") {
            return None;
        }
        let mut packages = Vec::new();
        let mut words = args.iter();
        let first = loop {
            match words.next()?.as_str() {
                "-y" | "--yes" | "-q" | "--quiet" | "--silent" | "--" => {}
                "-p" | "--package" => packages.push(words.next()?.clone()),
                word if word.starts_with('-') => {
                    packages.push(word.strip_prefix("--package=")?.to_owned());
                }
                word => break word.to_owned(),
            }
        };
        let (packages, bin) =
            if packages.is_empty() { (vec![first], None) } else { (packages, Some(first)) };
        let is_local = |package: &String| {
            package.starts_with(['.', '/', '~', '-']) || package.starts_with("file:")
        };
        let args_taken = args.len() - words.len();
        (!packages.iter().any(is_local)).then_some(Self { packages, bin, args_taken })
    }

    /// The first package, as it is written.
    pub fn package(&self) -> &str {
        self.packages.first().map_or("", String::as_str)
    }

    /// The first package, without its version.
    pub fn name(&self) -> &str {
        name_in(self.package())
    }

    pub fn pinned_version(&self) -> Option<&str> {
        self.packages.first().filter(|package| is_pinned(package))?.rsplit('@').next()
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
        prepared.args_taken = self.args_taken;
        if !packages.is_locked && !self.packages.iter().all(|package| is_pinned(package)) {
            prepared.unpinned = Some(Box::new(packages));
        }
        prepared.environments.push(environment);
        Ok(())
    }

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
impl PackageSet for Request {
    fn fingerprint(&self) -> String {
        format!("npx {}", Value::from(self.packages.clone()))
    }

    fn is_intact(&self, root: &Path) -> bool {
        root.join("node_modules").is_dir()
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        // Not `--prefix`, which would also move npm's global settings, and their registries.
        let mut command = node::npm(job, &["install", "--save", "--no-workspaces"])?;
        command.args.extend(self.packages.iter().cloned());
        job.report_step(&format!("installing {}", self.packages.join(", ")));
        let root = &job.workdir;
        fs::write(root.join("package.json"), "{}").map_err(cannot("write in", root))?;
        let _settings = ProjectSettings::link(job);
        job.run("npm install", &command).await
    }
}

fn is_pinned(package: &str) -> bool {
    let version = file_name(Path::new(package)).rsplit_once('@');
    version.is_some_and(|(_, version)| semver::Version::parse(version).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Request> {
        Request::parse(Path::new("npx"), &shell_words::split(line).unwrap())
    }

    #[test]
    fn npx_s_own_arguments_end_at_the_package() {
        let plain = Request { packages: vec!["@a/b@1".into()], bin: None, args_taken: 2 };
        assert_eq!(parse("-y @a/b@1 -p 80"), Some(plain));
        let packages = vec!["a".into(), "b".into()];
        let named = Request { packages, bin: Some("c".into()), args_taken: 4 };
        assert_eq!(parse("-p a --package=b c d"), Some(named));
    }

    #[test]
    fn other_forms_are_left_to_npx() {
        for line in ["", "-y", "--registry x a", "-c 'a b'", "-y ./here", "-p"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }

    #[test]
    fn only_an_exact_version_is_pinned() {
        assert!(is_pinned("@a/b@1.2.3") && is_pinned("b@1.2.3-rc.1"));
        assert!(!is_pinned("@a/b") && !is_pinned("b@latest") && !is_pinned("b@1"));
    }
}

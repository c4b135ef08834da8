//! `uvx PACKAGE`, taken apart into an install and a start, for the same reasons as `npx`.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::environment::{Environment, PackageSet};
use super::lockable::Versioned;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Spec, contains_word};
use crate::install::job::Job;
use crate::install::paths::{children, file_name, text};
use crate::install::python::PythonPackages;
use crate::install::{Prepared, python};

/// The options that `uv tool install` shares with `uvx`.
const WITH_VALUE: &str = "--with -w --python -p --index --default-index --index-url -i \
    --extra-index-url --index-strategy --prerelease --exclude-newer --resolution";
const SWITCHES: &str = "-q --quiet --native-tls --system-certs --no-progress";

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    uv: PathBuf,
    package: String,
    options: Vec<String>,
    pub program: String,
    args_taken: usize,
}

impl Request {
    pub fn of(job: &Job<'_>, program: &Path) -> Option<Self> {
        let request = Self::parse(program, &job.launch.args)?;
        let is_local = job.launch.cwd.join(&request.package).exists();
        let needs_uv_to_judge = request.installed_tool(job).is_some() && !request.is_plain();
        (request.uv.is_file() && !is_local && !needs_uv_to_judge).then_some(request)
    }

    /// The folder that `uv tool install` has made for this package, which uvx prefers if it fits.
    fn installed_tool(&self, job: &Job<'_>) -> Option<PathBuf> {
        let variable = |name: &str| job.env.get(name).map(PathBuf::from);
        let data = variable("XDG_DATA_HOME").unwrap_or(job.home().join(".local/share"));
        let tool = variable("UV_TOOL_DIR").unwrap_or(data.join("uv/tools")).join(self.name());
        let version = installed_version(&tool, &self.name())?;
        let fits = self.pinned_version().is_none_or(|pinned| pinned == version);
        (fits
            && job.sandbox.is_none()
            && !self.package.ends_with("@latest")
            && !self.package.contains("://"))
        .then_some(tool)
    }

    /// Whether it asks for nothing but the package, at most in one version.
    fn is_plain(&self) -> bool {
        let is_bare = self.package == python::name_in(&self.package);
        self.options.is_empty() && (is_bare || self.is_pinned() && !self.package.contains('['))
    }

    /// The request of a toolkit whose packages are locked, whether or not `runner` is there.
    pub fn locked(job: &Job<'_>, runner: &Path) -> Option<Self> {
        let request = Self::parse(runner, &job.launch.args)?;
        let is_locked = job.launch.locked.contains_key(&Ecosystem::Python);
        (is_locked && request.lockable(job.spec).is_some()).then_some(request)
    }

    /// `None` if uvx would take the package for a path.
    pub fn lockable(&self, spec: &Spec) -> Option<PythonPackages> {
        let is_path = spec.launch.as_ref()?.cwd.join(&self.package).exists();
        let is_free = !is_path || spec.trees().contains_key(&Ecosystem::Python);
        is_free.then(|| PythonPackages::of_uvx(&self.package, &self.options))
    }

    pub fn parse(runner: &Path, args: &[String]) -> Option<Self> {
        let skipped = match args {
            _ if runner.ends_with("uvx") => 0,
            [tool, run, ..] if runner.ends_with("uv") && tool == "tool" && run == "run" => 2,
            _ => return None,
        };
        let uv = runner.with_file_name("uv");
        let (mut from, mut options) = (None, Vec::new());
        let mut words = args[skipped..].iter();
        let first = loop {
            let word = words.next()?;
            if !word.starts_with('-') {
                break word;
            }
            let (option, attached) = word.split_once('=').unzip();
            let mut value = || attached.map(str::to_owned).or_else(|| words.next().cloned());
            match option.unwrap_or(word) {
                "--from" => from = Some(value()?),
                option if contains_word(WITH_VALUE, option) => {
                    options.extend([option.into(), value()?])
                }
                option if contains_word(SWITCHES, option) => options.push(word.clone()),
                _ => return None,
            }
        };
        let package = from.unwrap_or_else(|| first.clone());
        let program = python::name_in(first).to_owned();
        let is_local = package.starts_with(['.', '/', '~', '-']) || package.contains("file:");
        let is_understood = !is_local && !first.contains('/') && !program.starts_with("python");
        let args_taken = args.len() - words.len();
        is_understood.then_some(Self { uv, package, options, program, args_taken })
    }

    /// The package, as it is written.
    pub fn package(&self) -> &str {
        &self.package
    }

    /// The package's name, as uv spells its tool's folder.
    pub fn name(&self) -> String {
        python::normalized_name(&self.package)
    }

    pub async fn install(self, job: &Job<'_>, prepared: &mut Prepared) -> Result<(), Diagnostic> {
        prepared.args_taken = self.args_taken;
        if let Some(bin) = self.installed_tool(job).map(|tool| tool.join("bin")) {
            prepared.put_on_path(&bin);
            return prepared.run_program(job, &text(&bin.join(&self.program)));
        }
        let packages = Versioned::new(job, Box::new(self.clone()), self.lockable(job.spec));
        let environment = Environment::obtain(job, &packages, true).await?;
        let bin = bin_folder(&environment.root).unwrap_or_default();
        let program = bin.join(&self.program);
        if !program.is_file() {
            // Only `uv tool install` sets the package's own programs apart.
            let own = Some(environment.root.join("bin")).filter(|own| own.is_dir());
            let offered = children(&own.unwrap_or(bin));
            let offered: Vec<_> = offered.map(|path| file_name(&path).to_owned()).collect();
            return Err(Diagnostic::new(format!("{} has no `{}`", self.package, self.program))
                .cause(format!("its programs are: {}", offered.join(", ")))
                .hint(format!("write `uvx --from {} PROGRAM`", self.package)));
        }
        prepared.put_on_path(&bin);
        prepared.run_program(job, &text(&program))?;
        if !packages.is_locked && !self.is_pinned() {
            prepared.unpinned = Some(Box::new(packages));
        }
        prepared.environments.push(environment);
        Ok(())
    }

    fn is_pinned(&self) -> bool {
        self.pinned_version().is_some()
    }

    pub fn pinned_version(&self) -> Option<&str> {
        let version = self.package.rsplit_once(['@', '=']).filter(|_| !self.package.contains('>'));
        Some(version?.1).filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    }
}

#[async_trait]
impl PackageSet for Request {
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
        // Or uv advises the user to add it.
        crate::install::programs::append_to_path(&mut command.env, [root.join("bin")]);
        job.run("uv tool install", &command).await
    }
}

/// The version of the package with this normalized name in a Python environment.
pub fn installed_version(environment: &Path, name: &str) -> Option<String> {
    let mut installed = python::installed_packages(environment).into_iter();
    installed.find(|(own, _)| own == name).map(|(_, version)| version)
}

fn bin_folder(root: &Path) -> Option<PathBuf> {
    children(&root.join("tools"))
        .map(|tool| tool.join("bin"))
        .find(|bin| bin.join("python").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Request> {
        Request::parse(Path::new("uvx"), &shell_words::split(line).unwrap())
    }

    #[test]
    fn uvx_s_own_arguments_end_at_the_program() {
        let request = parse("--with=mcp<2 -p 3.12 --from a[b]==1.0 c --from x").unwrap();
        assert_eq!(request.options, ["--with", "mcp<2", "-p", "3.12"]);
        assert_eq!(
            (&*request.package, &*request.program, request.args_taken),
            ("a[b]==1.0", "c", 6)
        );
        assert!(request.is_pinned());
        let request = parse("a.b-c@latest").unwrap();
        assert_eq!(request.program, "a.b-c");
        assert!(!request.is_pinned());
    }

    #[test]
    fn other_forms_are_left_to_uvx() {
        for line in ["", "--from", "--from . a", "--refresh a", "python x.py", "git+https://a/b"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}

//! Fills an environment with packages, using uv, or pip where there is no uv.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::json;

use super::interpreter;
use super::manifest::Dependencies;
use super::pins::Pins;
use super::requirements::{is_the_project, normalized_name};
use super::toml_file::strings;
use crate::Diagnostic;
use crate::install::hints::contains_any;
use crate::install::job::Job;
use crate::install::packages::environment::PackageSet;
use crate::install::paths::{cannot, text, write_if_changed};
use crate::install::sandbox::Mirror;
use crate::platform::programs::runtimes::python_in;
use crate::process::{Command, Exit};
use crate::util::blocking::unblock;

/// The variables that give a version to build backends which would take it from git. A copied
/// folder has no git history.
const VERSION_OVERRIDES: [&str; 4] = [
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
];
const UNBUILDABLE: &[&str] =
    &["Failed to build", "Failed building wheel", "subprocess-exited-with-error"];

const CONFLICT: &[&str] =
    &["unsatisfiable", "ResolutionImpossible", "--require-hashes", "Failed to build", "egg_info"];
const UNKNOWN: &[&str] = &["not found in the package registry"];

#[async_trait]
impl PackageSet for Dependencies {
    fn fingerprint(&self) -> String {
        let listed = &self.listed;
        let python = [&self.preferred_python, &self.required_python];
        let lines =
            [&self.declared, &listed.lines, &listed.constraints, &self.pins.as_preferences()];
        json!([text(&self.folder), lines, python, self.settings]).to_string()
            + &self.archives.concat()
    }

    fn is_intact(&self, root: &Path) -> bool {
        python_in(root).exists()
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        let uv = job.find("uv").ok();
        let root = &job.workdir;
        if uv.is_none() && !self.redirected.is_empty() {
            let names = self.redirected.join(", ");
            return Err(Diagnostic::new(format!(
                "pip cannot follow [tool.uv.sources] for {names}"
            ))
            .hint("install uv (https://docs.astral.sh/uv)"));
        }
        job.report_step(if uv.is_some() { "installing with uv" } else { "installing with pip" });
        interpreter::create(job, self, uv.as_deref(), root).await?;
        let (mirror, job) = job.mirror(&self.folder).await?;
        let pip = Pip { job: &job, dependencies: &self.mirrored(mirror.as_ref()), uv, root };
        let installed = async {
            pip.install_dependencies().await?;
            pip.install_project().await
        };
        leave_mirror(mirror, root, installed.await).await
    }
}

impl Dependencies {
    /// The indexes in a script's header, as options for uv.
    pub(super) fn header_indexes(&self) -> Vec<String> {
        let mut options = Vec::new();
        let lists = self.header.iter().filter_map(|it| it["tool"]["uv"]["index"].as_array());
        for index in lists.flatten().filter(|index| index["explicit"] != true) {
            let option = if index["default"] == true { "--default-index" } else { "--index" };
            options.extend(index["url"].as_str().map(|url| format!("{option}={url}")));
        }
        options
    }
}

/// Returns the manifests from which uv learns the sources of the redirected dependencies. One is
/// written under `work` for a script, since `uv pip` follows only the sources of a project.
pub(super) async fn source_manifests(
    job: &Job<'_>,
    dependencies: &Dependencies,
    work: &Path,
) -> Result<Vec<String>, Diagnostic> {
    let Dependencies { redirected, header, folder, .. } = dependencies;
    let has_sources = !redirected.is_empty() && folder.join("pyproject.toml").exists();
    let mut manifests = Vec::new();
    if has_sources {
        manifests.push("pyproject.toml".into());
    }
    if !redirected.is_empty()
        && let Some(header) = header
    {
        let listed: Vec<_> = strings(&header["dependencies"]).collect();
        let project = json!({"name": "kitbag-script", "version": "0", "dependencies": listed});
        let manifest = json!({"project": project, "tool": {"uv": header["tool"]["uv"]}});
        let file = work.join("script/pyproject.toml");
        let manifest = job.hide_requirements(toml::to_string(&manifest).unwrap_or_default());
        write_if_changed(&file, &manifest).await?;
        manifests.push(text(&file));
    }
    Ok(manifests)
}

/// Lets the project in `folder` be built even if it has no git history.
pub(super) fn pretend_version(command: &mut Command, folder: &Path) {
    if !folder.join(".git").exists() {
        command.env.extend(VERSION_OVERRIDES.map(|name| (name.into(), "0.1.0".into())));
    }
}

/// Deletes the `mirror` that an `environment` was installed from. If the install has succeeded, its
/// editable packages are first pointed at their originals.
pub(super) async fn leave_mirror(
    mirror: Option<Mirror>,
    environment: &Path,
    installed: Result<(), Diagnostic>,
) -> Result<(), Diagnostic> {
    let Some(mirror) = mirror else { return installed };
    let environment = environment.to_owned();
    unblock(move || {
        installed?;
        mirror.repoint(&environment).map_err(cannot("finish", &environment))
    })
    .await
}

/// The installer of one environment, which is `uv pip` if there is a uv, and otherwise pip.
pub(super) struct Pip<'a> {
    pub job: &'a Job<'a>,
    pub dependencies: &'a Dependencies,
    pub uv: Option<PathBuf>,
    pub root: &'a Path,
}

impl Pip<'_> {
    pub async fn install_dependencies(&self) -> Result<(), Diagnostic> {
        let Dependencies { declared, listed, pins, .. } = self.dependencies;
        let everything = [declared.as_slice(), &listed.lines].concat();
        if everything.is_empty() {
            return Ok(());
        }
        let mut exit = self.install_preferring(&everything, pins.clone()).await?;
        let has_both = !declared.is_empty() && !listed.lines.is_empty();
        let conflicts =
            contains_any(&exit.stderr, CONFLICT) && !contains_any(&exit.stderr, UNKNOWN);
        if !exit.status.success() && has_both && conflicts {
            self.job
                .note("requirements.txt is at odds with the other dependencies; leaving it out");
            let pins = Pins::among(listed.lines.iter().map(String::as_str));
            exit = self.install_preferring(declared, pins).await?;
        }
        self.job.succeeded(if self.uv.is_some() { "uv pip install" } else { "pip install" }, &exit)
    }

    /// Installs `lines` under the `pins`, and gives up only those that stand in the way.
    async fn install_preferring(
        &self,
        lines: &[String],
        mut pins: Pins,
    ) -> Result<Exit, Diagnostic> {
        loop {
            let exit = self.install(lines, &pins).await?;
            if exit.status.success() {
                return Ok(exit);
            }
            let blamed =
                exit.stderr.split("(constraint) ").skip(1).map(normalized_name).collect::<Vec<_>>();
            let is_direct = |name: &str| lines.iter().any(|line| normalized_name(line) == name);
            // An old lock may pin versions that have no wheels for a new Python.
            let loosened = pins.keep(|name| !blamed.iter().any(|blamed| blamed == name))
                || (contains_any(&exit.stderr, UNBUILDABLE)
                    && pins.keep(|name| name == "mcp" || is_direct(name)));
            if !loosened {
                return Ok(exit);
            }
            self.job.note("some of the lock's pins cannot be kept; trying without those");
        }
    }

    async fn install(&self, lines: &[String], pins: &Pins) -> Result<Exit, Diagnostic> {
        let Dependencies { listed, redirected, .. } = self.dependencies;
        let mut plain = lines.to_vec();
        plain.retain(|line| !redirected.contains(&normalized_name(line)));
        let mut inputs = vec![self.write("requirements.in", &plain).await?];
        inputs.extend(
            source_manifests(self.job, self.dependencies, &self.root.join("kitbag")).await?,
        );
        let given = self.write("given.txt", &listed.constraints).await?;
        let builds_project = lines.iter().any(|line| is_the_project(line));

        let mut pins = pins.clone();
        if self.uv.is_some() && !pins.is_empty() {
            // uv keeps what it can of the versions that are already in its output file.
            let resolved = self.write("resolved.txt", &pins.as_preferences()).await?;
            let mut compile = self.pip("compile", builds_project);
            compile.args.extend(["-q", "-c", &given, "-o", &resolved].map(String::from));
            compile.args.extend(inputs.iter().cloned());
            let exit = self.job.try_run(&compile).await?;
            if !exit.status.success() {
                return Ok(exit);
            }
            pins = Pins::among(fs::read_to_string(resolved).unwrap_or_default().lines());
        }
        let constraints = listed.constraints.iter().cloned().chain(pins.as_constraints());
        let constraints: Vec<_> = constraints.collect();
        let mut install = self.pip("install", builds_project);
        if !constraints.is_empty() {
            install.args.extend(["-c".into(), self.write("constraints.txt", &constraints).await?]);
        }
        install.args.extend(inputs.into_iter().flat_map(|input| ["-r".into(), input]));
        self.job.try_run(&install).await
    }

    /// Installs the project itself if it asks for that. A failure is only noted, since many projects
    /// were never meant to be built and run from their folder all the same.
    pub async fn install_project(&self) -> Result<(), Diagnostic> {
        if self.dependencies.installs_itself {
            let mut install = self.pip("install", true);
            install.args.extend(["--no-deps", "-e", "."].map(String::from));
            if !self.job.try_run(&install).await?.status.success() {
                self.job.note("the project itself does not build; running it from its folder");
            }
        }
        Ok(())
    }

    pub fn pip(&self, verb: &str, builds_project: bool) -> Command {
        let python = python_in(self.root);
        let folder = &self.dependencies.folder;
        let mut command = match &self.uv {
            Some(uv) => {
                let args = ["pip", verb, "--directory", &text(folder), "--python", &text(&python)];
                let mut command = interpreter::uv(self.job, uv, &args, self.root);
                if verb == "install" {
                    command.args.push("--compile-bytecode".into());
                }
                command
            }
            // `-I` keeps the toolkit's own modules from standing in for pip's.
            None => {
                let args = ["-I", "-m", "pip", verb, "--no-input", "--disable-pip-version-check"];
                self.job.command(&python, &args, folder)
            }
        };
        if self.uv.is_some() {
            command.args.extend(self.dependencies.header_indexes());
        }
        if builds_project {
            pretend_version(&mut command, folder);
        }
        command
    }

    /// Writes an input file for the installer into the environment, and returns its path.
    pub async fn write(&self, name: &str, lines: &[String]) -> Result<String, Diagnostic> {
        let file = self.root.join("kitbag").join(name);
        let content = self.job.hide_requirements(lines.join("\n") + "\n");
        write_if_changed(&file, &content).await.map(|()| text(&file))
    }
}

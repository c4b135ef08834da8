//! Running the user's own `npm`, `uv`, `pip` and `git`, with the user's own configuration.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::Diagnostic;
use crate::harness::{Options, Sensitive, variables_for_lookup};
use crate::install::{find_program, run_confined, run_isolated};
use crate::platform::process::start_without_window;
use crate::platform::programs::{PATH_SEPARATOR, file_to_start};
use crate::process;
use crate::util::dirs::Dirs;

const ERROR_LINES: usize = 12;

pub struct Programs {
    pub home: PathBuf,
    /// The folder in which the toolkit will start. Programs run there too, so that the same
    /// `.npmrc` applies.
    pub base: PathBuf,
    /// How old a release must be to be pinned, unless nothing older fits.
    pub minimum_age: Option<Duration>,
    /// A package that has to be built is built in a sandbox.
    pub confines: bool,
    /// A package may be built in order to look into it. That runs the package's code.
    pub may_build: bool,
    /// The variables of the harness's `.env`, among which an index's login may be.
    pub stored: BTreeMap<String, String>,
    pub(super) dirs: Dirs,
    timeout: Duration,
}

impl Programs {
    pub fn new(dirs: &Dirs, base: impl Into<PathBuf>, timeout: Duration) -> Self {
        Self {
            home: dirs.home.clone(),
            base: base.into(),
            minimum_age: Some(Options::USUAL_RELEASE_AGE),
            confines: false,
            may_build: true,
            stored: BTreeMap::new(),
            dirs: dirs.clone(),
            timeout,
        }
    }

    pub fn find(&self, name: &str) -> Result<PathBuf, Diagnostic> {
        find_program(name, env::var("PATH").ok().as_deref(), &self.home)
    }

    /// Runs an installer that fills `folder`, and may run a package's code to do so.
    pub async fn install(
        &self,
        name: &str,
        args: &[&str],
        folder: &Path,
    ) -> Result<(), Diagnostic> {
        let mut command = process::Command {
            program: self.find(name)?,
            args: args.iter().map(ToString::to_string).collect(),
            cwd: folder.into(),
            env: self.installers_variables(),
            ..Default::default()
        };
        let exit = if self.confines {
            run_confined(&self.dirs, &command, folder).await?
        } else {
            command.cwd = self.working_dir().into();
            let running = tokio::time::timeout(self.timeout, run_isolated(&self.dirs, command));
            running.await.map_err(|_| too_slow(name))??
        };
        if exit.status.success() {
            return Ok(());
        }
        Err(Diagnostic::new(format!("`{name}` failed")).cause(masked(&exit.stderr)))
    }

    fn working_dir(&self) -> &Path {
        self.base.ancestors().find(|it| it.is_dir()).unwrap_or(Path::new("/"))
    }

    pub(super) fn installers_variables(&self) -> BTreeMap<String, String> {
        variables_for_lookup(&self.home, &self.base, &self.stored)
    }

    /// Works as [`Self::run`] does, but passes only the variables that a toolkit's installers get.
    pub async fn run_installer(&self, name: &str, args: &[&str]) -> Result<String, Diagnostic> {
        self.output_of(name, args, Some(self.installers_variables())).await
    }

    /// Runs a program and returns its stdout. The error does not say what the program was run for,
    /// so the caller adds that.
    pub async fn run(&self, name: &str, args: &[&str]) -> Result<String, Diagnostic> {
        self.output_of(name, args, None).await
    }

    /// Without `variables`, the program gets all of kitbag's own.
    async fn output_of(
        &self,
        name: &str,
        args: &[&str],
        variables: Option<BTreeMap<String, String>>,
    ) -> Result<String, Diagnostic> {
        let program = self.find(name)?;
        // An `npm` that is not on PATH needs the `node` beside it.
        let own_path = env::var("PATH").unwrap_or_default();
        let path = format!("{own_path}{PATH_SEPARATOR}{}", program.with_file_name("").display());
        let (file, first_args) = file_to_start(&program, Some(&path));
        let mut command = Command::new(file);
        if let Some(variables) = variables {
            command.env_clear().envs(variables);
        }
        command.args(first_args).args(args).stdin(Stdio::null()).kill_on_drop(true);
        command.current_dir(self.working_dir()).env("PATH", path);
        start_without_window(command.as_std_mut());
        // A git hook has these set, and they would make `git checkout` act on the user's own
        // repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        let output = tokio::time::timeout(self.timeout, command.output())
            .await
            .map_err(|_| too_slow(name))?
            .map_err(|error| Diagnostic::new(format!("`{name}` could not be run")).cause(error))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let stderr: Vec<_> =
            stderr.lines().filter(|it| !it.trim().is_empty()).take(ERROR_LINES).collect();
        Err(Diagnostic::new(format!("`{name}` failed")).cause(masked(&stderr.join("\n"))))
    }
}

fn too_slow(name: &str) -> Diagnostic {
    Diagnostic::new(format!("`{name}` did not finish in time"))
}

/// Masks the secrets in `text`: an index's or a repository's address may hold a password.
pub fn masked(text: &str) -> String {
    let mut found = Sensitive::default();
    found.text(text);
    found.finish().mask(text).into()
}

//! A command that is ready to run, and what must be kept for as long as it does.

use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::job::Job;
use super::node::Swap;
use super::{explain, programs};
use crate::Diagnostic;
use crate::harness::Spec;
use crate::process::{Command, Exit};

/// Dropped without [`Prepared::confirm`], it puts back what the previous version needs.
pub struct Prepared {
    pub command: Command,
    /// What errors call it, such as `server.py`.
    pub label: String,

    /// How many of the entry's arguments were meant for `npx` or `uvx`.
    pub(super) args_taken: usize,
    pub(super) environments: Vec<Environment>,
    pub(super) swap: Option<Swap>,
    /// What the install had to put up with, which may be why the start fails.
    pub(super) caveat: Option<String>,
}

impl Prepared {
    pub(super) fn new(job: &Job<'_>) -> Self {
        let (cwd, env) = (job.launch.cwd.clone(), job.env.clone());
        Self {
            command: Command { program: PathBuf::new(), args: vec![], cwd, env, confinement: None },
            label: String::new(),

            args_taken: 0,
            environments: Vec::new(),
            swap: None,
            caveat: None,
        }
    }

    /// The new process is up, so the old install may go.
    pub fn confirm(&mut self) {
        self.environments.iter().for_each(Environment::confirm);
        if let Some(swap) = self.swap.take() {
            swap.confirm();
        }
    }

    /// Tells why a start failed, and what to do about it.
    pub fn explain(&self, spec: &Spec, exit: &Exit) -> Diagnostic {
        let failure = explain::failed_start(self, spec, exit);
        match &self.caveat {
            Some(caveat) => failure.also_hint(caveat),
            None => failure,
        }
    }

    pub(super) fn find(&self, job: &Job<'_>, name: &str) -> Result<PathBuf, Diagnostic> {
        programs::find_program(name, self.command.env.get("PATH").map(String::as_str), job.home())
    }

    pub(super) fn run_program(&mut self, job: &Job<'_>, name: &str) -> Result<(), Diagnostic> {
        self.command.program = self.find(job, name)?;
        self.label = programs::file_name(&self.command.program).to_owned();
        programs::make_reachable(&mut self.command.env, &self.command.program, job.home());
        Ok(())
    }

    pub(super) fn put_on_path(&mut self, folder: &Path) {
        programs::prepend_to_path(&mut self.command.env, folder);
    }
}

//! A program with everything that it needs to run.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::{Confinement, Isolation};
use crate::Diagnostic;
use crate::platform::process::InheritedLock;
use crate::platform::programs;

#[derive(Clone, Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment: nothing of kitbag's own is added.
    pub env: BTreeMap<String, String>,
    /// The file that takes the stdout of a [`run`](super::run), in place of the log.
    pub output_file: Option<PathBuf>,
    pub confinement: Option<Confinement>,
    pub isolation: Option<Isolation>,
    /// Locks that are held until the whole process tree is gone. The process inherits them, so that
    /// they last as long as it does even if kitbag is killed.
    pub locks: Vec<InheritedLock>,
    /// True if a [`run`](super::run) that is cancelled kills the process tree at once, as it must
    /// when the folder that the process works in is about to be deleted.
    pub kill_on_drop: bool,
}

impl Command {
    /// Returns a hint if the command's sandbox or isolation may have caused an error with this
    /// text.
    pub fn hint_for(&self, error: &str) -> Option<String> {
        let of_sandbox = self.confinement.as_ref().and_then(|it| it.hint_for(error));
        of_sandbox
            .or_else(|| self.isolation.as_ref()?.hint_for(error, &self.program).map(Into::into))
    }

    /// Explains why the command could not be spawned. The system's own error is "no such file"
    /// whether the working directory, the program or its interpreter is missing.
    pub(super) fn explain(&self, error: &io::Error) -> Diagnostic {
        let program = self.program.display();
        let failure = Diagnostic::new(format!("could not run {program}"));
        if !self.cwd.is_dir() {
            return failure
                .cause(format!("its working directory {} does not exist", self.cwd.display()))
                .hint("create that folder, or correct `cwd`");
        }
        let failure = failure.caused_by(error);
        match programs::hint_for(&self.program, error) {
            Some(hint) => failure.hint(hint),
            None => failure,
        }
    }
}

//! What every command is given, and how it ends.

use std::path::PathBuf;

use serde_json::Value;

use super::terminal::{output, prompt};
use crate::Diagnostic;
use crate::harness::{Harnesses, Selection};
use crate::platform::paths;
use crate::setup::clients::permission_files;
use crate::util::dirs::Dirs;

/// The global options, and what follows from the environment.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct CommandContext {
    #[command(flatten)]
    pub selection: Selection,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Answer yes where the command would ask
    #[arg(long, short, global = true)]
    pub yes: bool,
    #[arg(skip = Dirs::from_env())]
    pub dirs: Dirs,
    /// This program, by absolute path.
    #[arg(skip)]
    pub program: PathBuf,
}

impl CommandContext {
    pub fn harnesses(&self) -> Result<Harnesses, CommandFailure> {
        let harnesses = Harnesses::locate(&self.selection, &self.dirs);
        // A command that writes a client's rules must name tools as a host does.
        Ok(harnesses.map_err(CommandFailure::usage)?.with_client_files(permission_files))
    }

    /// Returns the program that runs scripts. On Linux it is this very build, even after an upgrade
    /// has replaced or deleted its file.
    pub fn engine_program(&self) -> PathBuf {
        paths::running_program().unwrap_or_else(|| self.program.clone())
    }

    /// Prints a result: `json` if `--json` was given, and otherwise the line `text`.
    pub fn print(&self, json: Value, text: &str) {
        if self.json { output::json(&json) } else { output::line(text) }
    }

    pub fn confirm(&self, question: &str) -> bool {
        self.yes || prompt::confirm(question, false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    /// A toolkit or a tool failed.
    Failed = 1,
    /// The command was used wrongly, or the settings cannot be read.
    Usage = 2,
}

/// Why a command could not do its job, and its exit code. `?` on a [`Diagnostic`] gives
/// [`Exit::Failed`].
pub struct CommandFailure(pub Exit, pub Diagnostic);

pub type CommandResult = Result<Exit, CommandFailure>;

impl CommandFailure {
    pub fn usage(why: Diagnostic) -> Self {
        Self(Exit::Usage, why)
    }
}

impl From<Diagnostic> for CommandFailure {
    fn from(why: Diagnostic) -> Self {
        Self(Exit::Failed, why)
    }
}

//! The harness that a command is about to change, and the checks that such commands share.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure};
use crate::harness::{Entry, Harnesses, Plan, Scope};
use crate::setup::Editor;
use crate::setup::edit::{Transaction, text_of};
use crate::setup::source::Programs;
use crate::util::nearest::nearest;

/// The harness that a command is to change. Opening it creates no file.
pub struct TargetHarness<'a> {
    pub context: &'a CommandContext,
    pub harnesses: Harnesses,
    pub plan: Plan,
    pub editor: Editor,
}

impl<'a> TargetHarness<'a> {
    /// Opens the project's harness, or core if `global` is set or there is no project. It fails
    /// while the harness's files, or core's, cannot be read.
    pub fn open(context: &'a CommandContext, global: bool) -> Result<Self, CommandFailure> {
        let target = Self::locate(context, global)?;
        let location = &target.editor.location;
        target.harnesses.check_readable(location).map_err(CommandFailure::usage)?;
        // These are read as the editor reads them, which allows a link to a file that does not
        // exist yet and writes through it.
        for file in [location.env(), location.local_env()].into_iter().flatten() {
            text_of(&file).map_err(CommandFailure::usage)?;
        }
        Ok(target)
    }

    /// Does the same as [`Self::open`]. With `local`, the edits go to `settings.local.json`.
    pub fn open_at(
        context: &'a CommandContext,
        global: bool,
        local: bool,
    ) -> Result<Self, CommandFailure> {
        let mut target = Self::open(context, global)?;
        if local {
            target.editor.location.settings = target.local_settings()?;
        }
        Ok(target)
    }

    /// Sends the edits to `settings.local.json` if the toolkit is only there.
    pub fn follow_toolkit(&mut self, name: &str) -> Result<(), CommandFailure> {
        if self.editor.personal_toolkits().map_err(CommandFailure::usage)?.contains(name) {
            self.editor.location.settings = self.local_settings()?;
        }
        Ok(())
    }

    pub fn local_settings(&self) -> Result<PathBuf, CommandFailure> {
        self.editor.location.local_settings().ok_or_else(|| {
            let why = Diagnostic::new("a lone settings file has no settings.local.json");
            CommandFailure::usage(why.hint("leave --local or --config out"))
        })
    }

    /// Does the same as [`Self::open`], but does not check that the settings can be read.
    pub fn locate(context: &'a CommandContext, global: bool) -> Result<Self, CommandFailure> {
        let mut harnesses = context.harnesses()?;
        if global {
            harnesses.keep_all_of_core();
        }
        let plan = harnesses.read();
        let location = harnesses.peek_target(global).map_err(CommandFailure::usage)?;
        let is_trusted = !location.is_project() || harnesses.is_trusted();
        let editor = Editor::new(location, is_trusted).map_err(CommandFailure::usage)?;
        Ok(Self { context, harnesses, plan, editor })
    }

    /// Locks the harness, and reads it again, since another command may have changed it.
    pub fn begin(&mut self, command: &str) -> Result<Transaction, CommandFailure> {
        let transaction = Transaction::begin(&self.context.dirs, &self.editor.location, command);
        self.plan = self.harnesses.read();
        transaction.map_err(CommandFailure::usage)
    }

    /// Says whether a host on this harness would have the toolkit, which it does if that is this
    /// harness's or core's.
    pub fn is_served(&self, entry: &Entry) -> bool {
        [Scope::Core, self.editor.location.scope].contains(&entry.scope)
    }

    /// Returns the project's root, or the working directory if there is no project.
    pub fn here(&self) -> PathBuf {
        self.harnesses.project().map_or_else(working_dir, |project| project.base.clone())
    }

    pub fn is_project(&self) -> bool {
        self.editor.location.is_project()
    }

    /// Refuses an untrusted project, for a command that starts what it adds.
    pub fn require_trust(&self) -> Result<(), CommandFailure> {
        if self.is_project() && !self.harnesses.is_trusted() {
            let why =
                Diagnostic::new("this project is not trusted, so nothing can be started in it");
            return Err(CommandFailure::usage(
                why.hint("look at what it holds with `kitbag trust`"),
            ));
        }
        Ok(())
    }

    /// Makes and trusts the project's `.ciri/` if it has none.
    pub fn trust_if_new(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        if !self.is_project() || self.editor.location.root().exists() {
            return Ok(());
        }
        transaction.make_project(&self.editor.location)
    }

    /// Refuses a name that a toolkit of this harness or of core has. Core may take a name that the
    /// project has, and then shadows that toolkit.
    pub fn check_free(&self, name: &str) -> Result<(), CommandFailure> {
        let namesake = self.plan.entries.iter().find(|it| it.name == name && self.is_served(it));
        let folder = self.editor.location.toolkit_folder(name);
        let folder = folder.filter(|it| it.symlink_metadata().is_ok());
        let Some(path) = namesake.map(|it| it.path.clone()).or(folder) else { return Ok(()) };
        let why = Diagnostic::new(format!("there is a `{name}` already, in {}", path.display()));
        Err(CommandFailure::usage(why.hint("choose another name, or remove that one first")))
    }

    /// Returns what this harness has under that name: a folder, an entry, or both. Having neither
    /// is an error.
    pub fn toolkit(&self, name: &str) -> Result<Vec<&Entry>, CommandFailure> {
        let named = self.plan.entries.iter().filter(|entry| entry.name == name);
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            named.partition(|entry| entry.scope == self.editor.location.scope);
        if !here.is_empty() {
            return Ok(here);
        }
        let names: Vec<_> = self.plan.entries.iter().map(|entry| entry.name.as_str()).collect();
        let hint = match (elsewhere.first(), nearest(name, &names)) {
            (Some(entry), _) if entry.scope == Scope::Core => "it is in core: add --global".into(),
            (Some(_), _) => "it is in the project: leave --global out".into(),
            (None, Some(near)) => format!("did you mean `{near}`?"),
            _ => "`kitbag status` lists them".to_owned(),
        };
        let root = self.editor.location.root();
        let why = Diagnostic::new(format!("there is no toolkit `{name}` in {}", root.display()));
        Err(CommandFailure::usage(why.hint(hint)))
    }

    pub fn programs(&self) -> Programs {
        let base = &self.editor.location.base;
        let mut programs = Programs::new(&self.context.dirs, base, Duration::from_secs(600));
        programs.stored = self.editor.dotenv_values("");
        programs.minimum_age = self.plan.options.minimum_release_age;
        programs
    }
}

/// Fails with the first fault of the settings, if any of them cannot be read.
pub fn require_readable(plan: &Plan) -> Result<(), CommandFailure> {
    match plan.faults.first() {
        Some(fault) => Err(CommandFailure::usage(fault.clone())),
        None => Ok(()),
    }
}

pub fn working_dir() -> PathBuf {
    env::current_dir().unwrap_or_else(|_| "/".into())
}

/// Writes a path for messages and for JSON output, which cannot hold one that is not UTF-8.
pub fn path_text(path: &Path) -> String {
    path.display().to_string()
}

//! One command's changes to files, which are all kept or all undone, even if the command is killed.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::change::{SettingsChange, SettingsEdit, apply};
use super::file::{place_new, unchangeable, update};
use super::journal::{AnyPath, Content, Journal, StepAction};
use super::lock::FolderLock;
use super::scratch::{ScratchFolder, sweep};
use super::{dotenv, private};
use crate::Diagnostic;
use crate::harness::{Location, Trust, note_own_edit};
use crate::platform::permissions::Visibility;
use crate::platform::rename;
use crate::util::dirs::Dirs;
use crate::util::files::{create_dir_inheriting_owner, link_target, missing_dirs};

/// Holds a harness's lock, and records each step in a journal before taking it. Dropping a
/// transaction without [`Self::commit`] undoes its steps. If the process is killed, the next
/// command undoes them.
///
/// A running host sees each step at once, so callers must order the steps: a secret comes before
/// the entry that uses it.
pub struct Transaction {
    journal: Journal,
    lock: Option<FolderLock>,
    /// The scratch folders that hold what was discarded, until the transaction ends.
    discarded: Vec<ScratchFolder>,
    /// The commands that were killed after their commit, and whose clean-up this one finished.
    finished: Vec<String>,
}

impl Transaction {
    /// Waits for the harness's lock, and clears up after killed commands. The caller must read the
    /// harness after this, not before. `command` describes the command, as in `add notes`.
    pub fn begin(dirs: &Dirs, harness: &Location, command: &str) -> Result<Self, Diagnostic> {
        let base = &harness.base;
        let journal = Journal::create(dirs, base, command)?;
        let mut transaction = Self { journal, lock: None, discarded: vec![], finished: vec![] };
        // Undoing a killed command may remove the very folder that is locked, so this repeats until
        // the lock holds.
        while !transaction.has_locked(base) {
            if transaction.make_folder(base).is_err() {
                break;
            }
            transaction.lock = None;
            transaction.lock = Some(transaction.lock_folder(base)?);
            for (path, _) in Journal::list(dirs).iter().filter(|it| it.1.base == *base) {
                transaction.finished.extend(Journal::claim(dirs, path).and_then(finish_killed));
            }
            match fs::read_dir(base) {
                Err(error) if error.kind() != NotFound => return Err(unchangeable(base, &error)),
                _ => {}
            }
        }
        let folders = [Some(base.clone()), harness.folder.clone(), harness.toolkits()];
        for folder in folders.iter().flatten() {
            sweep(folder);
        }
        Ok(transaction)
    }

    /// Lets other commands edit while this one does something slow, such as starting a toolkit. The
    /// transaction can then only be committed or dropped.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Has a rollback undo the next step only after every later one has been wholly undone. That
    /// step must be the first write, and is to keep hosts from using what is half changed. While a
    /// rollback cannot get that far, `fault_file` holds a [`Diagnostic`] that says why.
    pub fn undo_wholly(&mut self, fault_file: &Path) {
        self.journal.record.fault_file = Some(AnyPath(fault_file.into()));
    }

    /// Tells whether an earlier run of this same command was killed so late that only its clean-up
    /// was left.
    pub fn was_done_already(&self) -> bool {
        self.finished.contains(&self.journal.record.command)
    }

    /// Makes a project's `.ciri/`, and trusts the project. If the folder is removed again by a
    /// rollback, so is the trust.
    pub fn make_project(&mut self, project: &Location) -> Result<(), Diagnostic> {
        let trust = Trust::new(&self.journal.dirs);
        let folder = project.root();
        if trust.covers(&project.base) {
            return Ok(());
        }
        self.journal.push(&folder, StepAction::MakeProject)?;
        create_dir_inheriting_owner(&folder, Visibility::Ordinary)
            .map_err(|error| unchangeable(&folder, &error))?;
        trust.grant(&project.base)
    }

    /// Edits a JSON or TOML file, and gives what that changed.
    pub fn edit(
        &mut self,
        path: &Path,
        edits: &[SettingsEdit],
    ) -> Result<Vec<SettingsChange>, Diagnostic> {
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        let change = |text: &str| apply(path, text, edits);
        self.update(path, change, |changes| Content::Settings(changes.clone()))
    }

    /// Makes git ignore the file, through a `.gitignore` beside it.
    pub fn ignore(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let real = link_target(path);
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let is_seen = private::is_seen_by_git(&real)?;
        self.rewrite(&real.with_file_name(".gitignore"), &|text| {
            let is_last_rule = text.lines().next_back() == Some(&name);
            if is_last_rule || (private::hides(text, &name) && !is_seen) {
                return Ok(text.into());
            }
            Ok(dotenv::appended(text, &format!("{name}\n")))
        })
    }

    /// Makes sure that git ignores the file and that only its owner can read it, or else fails.
    pub fn keep_private(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let real = link_target(path);
        private::check_untracked(&real)?;
        self.ignore(&real)?;
        private::check_ignored(&real)?;
        private::restrict_to_owner(&real)
    }

    /// Makes a `.env` file private, and then appends lines to it.
    pub fn add_secrets(&mut self, path: &Path, lines: &str) -> Result<(), Diagnostic> {
        private::check_has_one_name(path)?;
        self.keep_private(path)?;
        let change = |text: &str| Ok((dotenv::appended(text, lines), ()));
        self.update(path, change, |()| Content::Secrets(lines.into()))
    }

    /// Changes any text file. A rollback does not undo this step if it finds that others have
    /// edited this file, or that of a later step, in the meantime.
    pub fn rewrite(
        &mut self,
        path: &Path,
        change: &dyn Fn(&str) -> Result<String, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        self.update(path, |text| Ok((change(text)?, ())), |()| Content::Other)
    }

    /// Puts a new folder or link at `path`, in one step. `make` must create it at the path that
    /// `make` is given.
    pub fn place(
        &mut self,
        path: &Path,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), Diagnostic> {
        self.make_folder(path.parent().unwrap_or(path))?;
        place_new(path, make, |inode| self.journal.push(path, StepAction::Place(inode)))
    }

    /// Moves a file, folder or link to `target`, which must not exist.
    pub fn move_to(&mut self, path: &Path, target: &Path) -> Result<(), Diagnostic> {
        if target.symlink_metadata().is_ok() {
            return Err(unchangeable(target, &io::ErrorKind::AlreadyExists.into()));
        }
        self.journal.push(target, StepAction::MoveFrom(path.into()))?;
        rename::replace(path, target).map_err(|error| unchangeable(path, &error))
    }

    /// Hides a file, folder or link at once, and deletes it at the commit.
    pub fn discard(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let failed = |error| unchangeable(path, &error);
        let mut scratch = ScratchFolder::new_in(path.parent().unwrap_or(path)).map_err(failed)?;
        let hidden = scratch.path().join("discarded");
        scratch.keep();
        self.discarded.push(scratch);
        self.journal.push(path, StepAction::Discard(hidden.clone()))?;
        rename::replace(path, hidden).map_err(failed)
    }

    /// Keeps a copy of the file from before this transaction, and gives its path. Gives `None` if
    /// the file is new or unchanged.
    pub fn back_up(&self, path: &Path) -> Result<Option<PathBuf>, Diagnostic> {
        self.journal.back_up(&link_target(path)).map_err(|error| {
            let path = path.display();
            let state = self.journal.dirs.state.display();
            Diagnostic::new(format!("{path} cannot be backed up, so it was not changed"))
                .cause(error)
                .hint(format!("check that you may write to {state}"))
        })
    }

    pub fn commit(mut self) -> Result<(), Diagnostic> {
        self.journal.record.is_committed = true;
        // Deleting a folder takes a while and cannot be undone once it has begun, so the commit is
        // recorded first.
        if !self.discarded.is_empty() {
            if let Err(why) = self.journal.save() {
                self.journal.record.is_committed = false;
                return Err(why);
            }
            self.discarded.clear();
            self.unlock();
        }
        self.journal.close()
    }

    fn update<T>(
        &mut self,
        path: &Path,
        change: impl FnMut(&str) -> Result<(String, T), Diagnostic>,
        describe: impl Fn(&T) -> Content,
    ) -> Result<T, Diagnostic> {
        let path = &link_target(path);
        let folder = path.parent().unwrap_or(path);
        self.make_folder(folder)?;
        // A file outside the harness, such as a client's, is shared by the commands of every
        // harness, so its folder gets a lock of its own.
        let _lock = if self.has_locked(folder) { None } else { Some(self.lock_folder(folder)?) };
        let index = self.journal.record.steps.len();
        let mut written = None;
        let result = update(path, change, |before, after, result| {
            written = Some((before.unwrap_or_default().to_vec(), after.to_vec()));
            self.journal.set_write(index, (path, describe(result)), (before, after))
        })?;
        if let Some((before, after)) = written {
            note_own_edit(&self.journal.dirs, &self.journal.record.base, path, &before, &after);
        }
        Ok(result)
    }

    fn make_folder(&mut self, folder: &Path) -> Result<(), Diagnostic> {
        for missing in missing_dirs(folder) {
            self.journal.push(missing, StepAction::MakeFolder)?;
        }
        create_dir_inheriting_owner(folder, Visibility::Ordinary)
            .map_err(|error| unchangeable(folder, &error))
    }

    fn has_locked(&self, folder: &Path) -> bool {
        self.lock.as_ref().is_some_and(|lock| lock.covers(folder))
    }

    fn lock_folder(&self, folder: &Path) -> Result<FolderLock, Diagnostic> {
        FolderLock::take(folder, || {
            let records = Journal::list(&self.journal.dirs).into_iter().map(|(_, record)| record);
            let others = records.filter(|it| it.base == folder && it.process != std::process::id());
            let names =
                others.map(|it| format!("`kitbag {}` (process {})", it.command, it.process));
            names.reduce(|all, name| format!("{all} or {name}")).unwrap_or("another command".into())
        })
    }

    fn roll_back(&mut self) -> Result<(), Diagnostic> {
        if self.lock.is_none() && !self.journal.record.steps.is_empty() {
            self.lock = Some(self.lock_folder(&self.journal.record.base)?);
        }
        self.discarded.clear();
        self.journal.roll_back()
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.journal.record.is_committed
            && let Err(why) = self.roll_back()
        {
            tracing::warn!("{}", why.within("the next command will finish undoing this one"));
            self.journal.folder.keep();
        }
    }
}

/// Undoes what killed commands left half done, in every harness that nobody has locked.
pub fn recover(dirs: &Dirs) {
    for (path, record) in Journal::list(dirs).iter().filter(|(_, record)| !record.is_committed) {
        if let Some(_lock) = FolderLock::try_take(&record.base)
            && let Some(journal) = Journal::claim(dirs, path)
        {
            finish_killed(journal);
        }
    }
}

/// Cleans up after a killed command that had committed, and gives that command. Any other killed
/// command is undone.
fn finish_killed(mut journal: Journal) -> Option<String> {
    let command = journal.record.command.clone();
    let is_committed = journal.record.is_committed;
    let has_steps = !journal.record.steps.is_empty();
    match if is_committed { journal.close() } else { journal.roll_back() } {
        Ok(()) if is_committed => return Some(command),
        Ok(()) if has_steps => tracing::warn!("`kitbag {command}` was killed, and has been undone"),
        Ok(()) => {}
        Err(why) => {
            tracing::warn!("{}", why.within(format!("`kitbag {command}` was killed half done")));
            journal.folder.keep();
        }
    }
    None
}

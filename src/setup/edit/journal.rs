//! The steps of a transaction, written down before each is taken so that any process can undo them.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::backup::back_up;
use super::change::{SettingsChange, undo};
use super::dotenv;
use super::file::{content, replace, text_of, unchangeable, update};
use super::scratch::{ScratchFolder, sweep};
use crate::Diagnostic;
use crate::harness::Trust;
use crate::platform::file_status::FileStatus;
use crate::platform::permissions::Visibility;
use crate::platform::rename;
use crate::util::dirs::Dirs;
use crate::util::files::{
    TEMPORARY_PREFIX, children, create_dir_inheriting_owner, load, remove_if_there, store,
    write_atomically,
};
use crate::util::temporary::TemporaryFolder;

const FORMAT: u32 = 1;
const RECORD: &str = "journal.json";

/// A scratch folder that holds a [`JournalRecord`], and a copy of each changed file from before and after
/// its step.
pub struct Journal {
    pub record: JournalRecord,
    /// If this folder is kept, the next command finds the journal and tries again.
    pub folder: ScratchFolder,
    pub dirs: Dirs,
    /// The temporary folder that holds `folder` when the state folder cannot be written.
    _temporary: Option<TemporaryFolder>,
}

#[derive(Serialize, Deserialize)]
pub struct JournalRecord {
    version: u32,
    pub process: u32,
    /// The command without `kitbag`, as in `add notes`.
    pub command: String,
    /// The folder that the transaction locks.
    #[serde(with = "any_path")]
    pub base: PathBuf,
    /// All steps are final, and only scratch folders are left to delete.
    pub is_committed: bool,
    pub steps: Vec<Step>,
    /// This is set if the steps must be undone wholly. The file says why they cannot be.
    #[serde(default)]
    pub fault_file: Option<AnyPath>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AnyPath(#[serde(with = "any_path")] pub PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Step {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub action: StepAction,
    /// An earlier rollback has undone this step, and could not undo some other.
    #[serde(default)]
    is_undone: bool,
}

#[derive(Serialize, Deserialize)]
pub enum StepAction {
    MakeFolder,
    /// Makes a project's `.ciri/`, and trusts the project.
    MakeProject,
    /// Moves the folder or link that has this inode into place.
    Place(u64),
    /// Moves the file, folder or link to this path, which is in a scratch folder.
    Discard(#[serde(with = "any_path")] PathBuf),
    /// Moves the file, folder or link that is at this path to the step's path.
    MoveFrom(#[serde(with = "any_path")] PathBuf),
    Write(Content),
}

/// What a step wrote. This decides how the step is undone in a file that has been edited again
/// since.
#[derive(Clone, Serialize, Deserialize)]
pub enum Content {
    Settings(Vec<SettingsChange>),
    /// Lines added to a `.env`.
    Secrets(String),
    /// Any other text. It is not undone, since the later edit may rely on it.
    Other,
}

impl Journal {
    pub fn create(dirs: &Dirs, base: &Path, command: &str) -> Result<Self, Diagnostic> {
        let parent = journals_folder(dirs);
        let folder = create_dir_inheriting_owner(&parent, Visibility::Private)
            .and_then(|()| ScratchFolder::new_in(&parent));
        // With a read-only state folder, a command can still undo itself, unless it is killed.
        let temporary = if folder.is_err() { TemporaryFolder::new().ok() } else { None };
        let folder = match &temporary {
            Some(temporary) => ScratchFolder::new_in(temporary.path()),
            None => folder,
        };
        let record = JournalRecord {
            version: FORMAT,
            process: std::process::id(),
            command: command.into(),
            base: base.into(),
            is_committed: false,
            steps: Vec::new(),
            fault_file: None,
        };
        let folder = folder.map_err(|error| unchangeable(&parent, &error))?;
        let journal = Self { record, folder, dirs: dirs.clone(), _temporary: temporary };
        journal.save()?;
        Ok(journal)
    }

    /// Gives the folder and record of every transaction that is running or was killed.
    pub fn list(dirs: &Dirs) -> Vec<(PathBuf, JournalRecord)> {
        let mut found = Vec::new();
        // This folder is kitbag's alone, so the prefix is enough.
        let is_journal = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY_PREFIX))
        };
        for path in children(&journals_folder(dirs)).filter(is_journal) {
            if let Some(record) = read_record(&path) {
                found.push((path, record));
            } else if let Some(mut folder) = ScratchFolder::claim(&path)
                && path.join(RECORD).exists()
            {
                // The record is of a later format, so it is left for the kitbag that wrote it.
                folder.keep();
            }
        }
        found
    }

    /// Takes over the journal of a process that has ended.
    pub fn claim(dirs: &Dirs, path: &Path) -> Option<Self> {
        let folder = ScratchFolder::claim(path)?;
        Some(Self { record: read_record(path)?, folder, dirs: dirs.clone(), _temporary: None })
    }

    pub fn save(&self) -> Result<(), Diagnostic> {
        let file = self.folder.path().join(RECORD);
        store(&file, &self.record).map_err(|error| unchangeable(&file, &error))
    }

    pub fn push(&mut self, path: &Path, action: StepAction) -> Result<(), Diagnostic> {
        self.record.steps.push(Step { path: path.into(), action, is_undone: false });
        self.save()
    }

    /// Records that step `index` writes a file, in place of any earlier attempt at it.
    pub fn set_write(
        &mut self,
        index: usize,
        (path, content): (&Path, Content),
        (before, after): (Option<&[u8]>, &[u8]),
    ) -> Result<(), Diagnostic> {
        self.record.steps.truncate(index);
        let old = self.copy(index, "before");
        let new = self.copy(index, "after");
        let _ = fs::remove_file(&old);
        let copied = before.map_or(Ok(()), |before| write_atomically(&old, before));
        copied.and_then(|()| write_atomically(&new, after)).map_err(|e| unchangeable(&new, &e))?;
        self.push(path, StepAction::Write(content))
    }

    /// Backs up the file as it was before its first step. Gives `None` if the file is new or
    /// unchanged.
    pub fn back_up(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let index = self.record.steps.iter().position(|step| step.path == path);
        let copy = index.map(|index| self.copy(index, "before"));
        let Some(copy) = copy.filter(|copy| copy.exists()) else { return Ok(None) };
        let link = |to: &Path| fs::hard_link(&copy, to).or_else(|_| fs::copy(&copy, to).map(drop));
        back_up(&self.dirs.state, path, link).map(Some)
    }

    /// Ends the transaction with its steps in place, and deletes what it has discarded.
    pub fn close(&mut self) -> Result<(), Diagnostic> {
        for Step { path, action, .. } in self.record.steps.iter().rev() {
            match action {
                StepAction::Discard(hidden) => delete_scratch_of(hidden),
                // This succeeds only for a folder that has stayed empty.
                StepAction::MakeFolder => {
                    let _ = fs::remove_dir(path);
                }
                _ => {}
            }
        }
        // The record is deleted before the copies, because a record without them would be undone
        // wrongly.
        let file = self.folder.path().join(RECORD);
        fs::remove_file(&file).map_err(|error| unchangeable(&file, &error))
    }

    /// Undoes every step, last first. This can be run again if it fails or is killed.
    pub fn roll_back(&mut self) -> Result<(), Diagnostic> {
        match self.record.fault_file.clone() {
            Some(AnyPath(fault_file)) => self.undo_wholly(&fault_file)?,
            None => self.undo_what_is_safe()?,
        }
        // Clean-up waits until all steps are undone, since a sweep would also delete the discarded
        // folders.
        for Step { path, action, .. } in self.record.steps.iter().rev() {
            let parent = path.parent().unwrap_or(path);
            if let StepAction::Discard(hidden) = action {
                delete_scratch_of(hidden);
            }
            if matches!(action, StepAction::MakeFolder | StepAction::MakeProject) {
                sweep(path);
                let _ = fs::remove_dir(path);
            }
            sweep(parent);
            if matches!(action, StepAction::MakeProject) && !path.exists() {
                let trust = Trust::new(&self.dirs);
                sweep(&trust.file(parent).with_file_name(""));
                trust.forget(parent)?;
            }
        }
        self.record.steps.clear();
        self.close()
    }

    /// An edit that someone made later may rely on any earlier step. So once one is found, the
    /// remaining files are not put back whole, but lose only what is safe to take out.
    fn undo_what_is_safe(&self) -> Result<(), Diagnostic> {
        let mut is_edited = false;
        for (index, step) in self.record.steps.iter().enumerate().rev() {
            let Step { path, action, .. } = step;
            let failed = |error| unchangeable(path, &error);
            let StepAction::Write(written) = action else {
                self.move_back(step).map_err(failed)?;
                continue;
            };
            is_edited = is_edited || !self.restore(index, path).map_err(failed)?;
            if is_edited {
                self.take_out(index, path, written)?;
            }
        }
        Ok(())
    }

    /// Undoes each step that can be undone, but the first write only if all later ones have been.
    fn undo_wholly(&mut self, fault_file: &Path) -> Result<(), Diagnostic> {
        let is_write = |step: &Step| matches!(step.action, StepAction::Write(_));
        let first_write = self.record.steps.iter().position(is_write);
        let mut fault = None;
        for index in (0..self.record.steps.len()).rev() {
            if fault.is_some() && Some(index) == first_write {
                break;
            }
            if self.record.steps[index].is_undone {
                continue;
            }
            match self.undo_step_wholly(index) {
                Ok(()) => self.record.steps[index].is_undone = true,
                Err(why) => fault = fault.or(Some(why)),
            }
        }
        let failed = |error| unchangeable(fault_file, &error);
        let Some(fault) = fault else { return remove_if_there(fault_file).map_err(failed) };
        self.save()?;
        // Hosts watch this file, so it is not written again for nothing.
        if load::<Diagnostic>(fault_file).as_ref() != Some(&fault) {
            store(fault_file, &fault).map_err(failed)?;
        }
        Err(fault)
    }

    fn undo_step_wholly(&self, index: usize) -> Result<(), Diagnostic> {
        const THEN: &str = "the next kitbag command then undoes the rest";
        let step = &self.record.steps[index];
        let path = &step.path;
        let failed = |error| unchangeable(path, &error);
        let written = match &step.action {
            StepAction::Write(written) => written,
            StepAction::MoveFrom(origin) if path.is_dir() && origin.symlink_metadata().is_ok() => {
                let origin = origin.display();
                let why = format!("{} cannot be moved back to {origin}", path.display());
                return Err(Diagnostic::new(why).hint(format!("move {origin} away; {THEN}")));
            }
            _ => return self.move_back(step).map_err(failed),
        };
        let first = self.record.steps.iter().position(|step| step.path == *path);
        let original = self.copy(first.unwrap_or(index), "before");
        if self.restore(index, path).map_err(failed)?
            || content(path).map_err(failed)? == content(&original).map_err(failed)?
            || self.take_out(index, path, written).unwrap_or(false)
        {
            return Ok(());
        }
        let fix = if original.exists() {
            format!("copy {} over it", original.display())
        } else {
            "delete it".to_owned()
        };
        let why = format!("{} has been edited since, and cannot be put back", path.display());
        Err(Diagnostic::new(why)
            .hint(format!("save your edits elsewhere, {fix}, and make them again later; {THEN}")))
    }

    /// Undoes a step that has moved something.
    fn move_back(&self, Step { path, action, .. }: &Step) -> io::Result<()> {
        match action {
            StepAction::Place(inode) => self.unplace(path, *inode),
            StepAction::Discard(hidden) if hidden.symlink_metadata().is_ok() => {
                rename::replace(hidden, path)
            }
            StepAction::MoveFrom(origin)
                if origin.symlink_metadata().is_err() && path.symlink_metadata().is_ok() =>
            {
                rename::replace(path, origin)
            }
            _ => Ok(()),
        }
    }

    /// Puts back the bytes from before a step. Returns false if someone else has changed the file.
    fn restore(&self, index: usize, path: &Path) -> io::Result<bool> {
        let current = content(path)?;
        let before = content(&self.copy(index, "before"))?;
        match before {
            _ if current == before => Ok(true),
            _ if current.is_none() || current != content(&self.copy(index, "after"))? => Ok(false),
            Some(before) => replace(path, current.as_deref(), &before),
            None => fs::remove_file(path).map(|()| true),
        }
    }

    /// Undoes a step in a file that holds later edits too. Returns false if some of the step stays.
    fn take_out(&self, index: usize, path: &Path, written: &Content) -> Result<bool, Diagnostic> {
        let original = text_of(&self.copy(index, "before")).unwrap_or_default();
        let change = |text: &str| -> Result<(String, bool), Diagnostic> {
            match written {
                _ if text.is_empty() => Ok((String::new(), false)),
                Content::Settings(changes) => {
                    let (text, kept) = undo(path, text, &original, changes)?;
                    Ok((text, kept.is_empty()))
                }
                Content::Secrets(lines) => {
                    let unused = self.unused(lines)?;
                    Ok((dotenv::without(text, &unused), unused == *lines))
                }
                Content::Other => Ok((text.into(), false)),
            }
        };
        update(path, change, |_, _, _| Ok(()))
    }

    /// Gives those of a `.env`'s `lines` whose variables the settings no longer refer to.
    fn unused(&self, lines: &str) -> Result<String, Diagnostic> {
        let mut settings = String::new();
        for step in &self.record.steps {
            if matches!(step.action, StepAction::Write(Content::Settings(_))) {
                settings += &text_of(&step.path)?;
            }
        }
        let is_named = |line: &str| {
            line.split_once('=').is_some_and(|(name, _)| settings.contains(&format!("{name}}}")))
        };
        Ok(lines.split_inclusive('\n').filter(|line| !is_named(line)).collect())
    }

    fn unplace(&self, path: &Path, inode: u64) -> io::Result<()> {
        let Some(placed) =
            FileStatus::of_entry(path).ok().filter(|status| status.number() == inode)
        else {
            return Ok(());
        };
        if placed.is_symlink() || self.record.process == std::process::id() {
            let scratch = ScratchFolder::new_in(path.parent().unwrap_or(path))?;
            return rename::replace(path, scratch.path().join("undone"));
        }
        // The command was killed, and the user or the server may have written in the folder since.
        // So the folder is moved aside, not deleted.
        let moved = match back_up(&self.dirs.state, path, |backup| rename::replace(path, backup)) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let hidden = path.with_file_name(format!(".interrupted-{inode}"));
                rename::replace(path, &hidden).map(|()| hidden)
            }
            moved => moved,
        };
        tracing::warn!("{} is now at {}", path.display(), moved?.display());
        Ok(())
    }

    fn copy(&self, index: usize, side: &str) -> PathBuf {
        self.folder.path().join(format!("{index}.{side}"))
    }
}

/// Deletes the scratch folder that a step made for what it discards. The record shows it to be
/// kitbag's own, whatever its name.
fn delete_scratch_of(hidden: &Path) {
    if let Some(folder) = hidden.parent() {
        ScratchFolder::delete_if_abandoned(folder);
    }
}

fn journals_folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("transactions")
}

fn read_record(folder: &Path) -> Option<JournalRecord> {
    load(&folder.join(RECORD)).filter(|record: &JournalRecord| record.version == FORMAT)
}

/// serde refuses a `PathBuf` that is not UTF-8, but takes any `OsString`.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}

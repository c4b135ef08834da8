//! The changes that wait for `kitbag trust`, as a plan carries them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::difference;
use super::seen::Sightings;
use super::version::{ENTRY, FileKind, PartName, Version};
use crate::Diagnostic;
use crate::harness::Spec;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::git::Repository;

const HINT: &str = "the user must run `kitbag trust` in the project, which shows the difference";
/// A message names this many changes, and counts the rest.
const MOST_NAMED: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// Every change that waits, including those of options and of disabled toolkits.
    pub changes: Vec<WaitingChange>,
    /// The toolkits that would run but for those changes. Their verdict is `Broken`.
    pub toolkits: BTreeMap<String, Arc<Waiting>>,
    /// The commits that each work tree was at when the changes were found.
    pub heads: BTreeMap<PathBuf, Vec<String>>,
}

#[derive(Debug)]
pub struct Waiting {
    pub why: Diagnostic,
    /// The spec that the files now ask for, if that can be read. Only its limits may be used.
    pub wanted: Option<Arc<Spec>>,
    /// This is true if code outside the toolkit's folder has changed, which the folder's digest
    /// does not show.
    pub has_changed_script: bool,
}

/// One part of a file that is not as the user has seen it.
#[derive(Clone, Debug)]
pub struct WaitingChange {
    pub(super) name: PartName,
    pub(super) kind: FileKind,
    pub(super) before: Version,
    pub(super) now: Version,
    /// How the change got here, worded as the end of a sentence.
    pub origin: String,
    /// The toolkits that the change bears on.
    pub toolkits: BTreeSet<String>,
}

impl Pending {
    /// Makes a value with no changes, which holds the commit that the project's repository is at.
    pub fn at_current_commit(project: &Path) -> Self {
        let mut pending = Self::default();
        // Without git's answer a project can still be trusted, and more of its changes wait.
        if let Ok(Some(repository)) = Repository::around(project) {
            let heads = repository.heads().unwrap_or_default();
            pending.heads.insert(repository.work_tree, heads);
        }
        pending
    }

    /// Adds what another reading of the same project has found.
    pub fn include(&mut self, other: Self) {
        for change in other.changes {
            if !self.changes.iter().any(|known| known.name == change.name) {
                self.changes.push(change);
            }
        }
        for (work_tree, heads) in other.heads {
            self.heads.entry(work_tree).or_insert(heads);
        }
    }

    pub(super) fn as_sightings(&self) -> Sightings {
        let parts = self.changes.iter().map(|change| (change.name.clone(), change.now.clone()));
        Sightings { parts: parts.collect(), commits: self.heads.clone(), gone: Vec::new() }
    }
}

impl WaitingChange {
    /// Gives the file's path from the project's root.
    pub fn file(&self) -> &str {
        &self.name.file
    }

    /// Names the entry, option, locked toolkit or variable within the file. The name is empty for a
    /// whole file.
    pub fn part(&self) -> &str {
        &self.name.part
    }

    /// Tells whether this is a change to the toolkit's entry or `toolkit.json`.
    pub fn is_entry_of(&self, toolkit: &str) -> bool {
        self.part().strip_prefix(ENTRY) == Some(toolkit)
            || Path::new(self.file()).ends_with(Path::new(toolkit).join(TOOLKIT_FILE))
    }

    /// Names the file and the part, on one line.
    pub fn title(&self) -> String {
        let file = difference::visible(self.file());
        match self.part() {
            "" => file,
            part => format!("`{}` in {file}", difference::visible(part)),
        }
    }

    /// Gives the lines that differ from what was last seen, with secrets masked.
    pub fn difference(&self) -> Vec<String> {
        difference::lines(self.kind, &self.before, &self.now)
    }
}

/// Makes the message for something that waits. `summary` says what waits, and the changes say why.
pub fn explain(summary: impl Into<String>, changes: &[&WaitingChange]) -> Diagnostic {
    let describe = |change: &&WaitingChange| format!("{} {}", change.title(), change.origin);
    let mut lines: Vec<String> = changes.iter().take(MOST_NAMED).map(describe).collect();
    if changes.len() > MOST_NAMED {
        lines.push(format!("and {} more", changes.len() - MOST_NAMED));
    }
    Diagnostic::new(summary).cause(lines.join("\n")).hint(HINT)
}

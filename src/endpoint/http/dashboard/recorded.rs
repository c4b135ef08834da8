//! Following the history for `kitbag dashboard`, whose calls outlast the hosts that took them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;

use super::calls::Calls;
use crate::Diagnostic;
use crate::audit::{
    AuditLine, HistoryFilter, HistoryReader, LATEST, RECENT, RecentCalls, history_folder,
    history_folders,
};
use crate::util::dirs::Dirs;

/// A damaged folder is read anew this often, so that its notice goes once it has been mended.
const BETWEEN_CHECKS: Duration = Duration::from_secs(30);

pub struct RecordedCalls {
    dirs: Dirs,
    roots: Vec<PathBuf>,
    /// The history has a folder for each project, and one for the hosts outside any.
    folders: HashMap<PathBuf, Folder>,
}

struct Folder {
    /// A reader that has read nothing yet, from which the others are cloned.
    unread: HistoryReader,
    /// The reader that feeds `counts`.
    counting: HistoryReader,
    counts: RecentCalls,
    /// The latest calls of all toolkits under `None`, and of each toolkit that has been chosen on
    /// the page under its name.
    lists: HashMap<Option<String>, LatestLines>,
    /// The damage that the readers have found. It is kept here, since a reader reports it only
    /// once.
    damage: BTreeSet<String>,
    first_read: Instant,
}

/// One list of latest calls. It has its own reader, since those calls may be older than the ones
/// that are counted.
struct LatestLines {
    reader: HistoryReader,
    /// The lines, oldest first.
    lines: Vec<Bytes>,
}

impl RecordedCalls {
    /// Follows the history of the hosts that run the harnesses `roots`, alone or with a project.
    pub fn new(dirs: &Dirs, roots: &[PathBuf]) -> Self {
        Self { dirs: dirs.clone(), roots: roots.into(), folders: HashMap::new() }
    }

    /// Reads what has been written since the last reading. If `toolkit` is given, the latest calls
    /// are only its own. `projects` has the harness folders of the known projects, by which their
    /// history folders get a readable name.
    pub fn read(&mut self, toolkit: Option<&str>, projects: &HashSet<PathBuf>) -> Calls {
        let mut calls = Calls::default();
        for (path, project) in self.folders_and_projects(projects) {
            let new = || Folder::new(HistoryReader::of_folder(&self.dirs, path.clone()));
            let folder = self.folders.entry(path.clone()).or_insert_with(new);
            if let Err(why) = folder.read(project.as_deref(), toolkit, &mut calls) {
                calls.problems.push(why.to_string());
                // The folder's readers have skipped what they could not read, so they must start
                // again.
                self.folders.remove(&path);
            } else if !folder.damage.is_empty() && folder.first_read.elapsed() > BETWEEN_CHECKS {
                self.folders.remove(&path);
            }
        }
        calls
    }

    /// Lists each folder of the history with the name of its project. The dashboard's own folder
    /// has none.
    fn folders_and_projects(&self, known: &HashSet<PathBuf>) -> Vec<(PathBuf, Option<String>)> {
        let own = history_folder(&self.dirs, &self.roots);
        let mut projects = HashMap::new();
        for root in known {
            let roots = [&self.roots[..], std::slice::from_ref(root)].concat();
            projects.insert(history_folder(&self.dirs, &roots), project_name(root));
        }
        let mut found = Vec::new();
        for path in history_folders(&self.dirs, &self.roots) {
            let project = if path == own {
                None
            } else {
                Some(projects.remove(&path).unwrap_or_else(|| unknown_project(&path)))
            };
            found.push((path, project));
        }
        found
    }
}

/// Names the project whose harness is at `root`, by the path of the folder that holds the harness.
pub fn project_name(root: &Path) -> String {
    root.parent().unwrap_or(root).to_string_lossy().into_owned()
}

/// Names a project whose path is not known. The history has only a digest of that path, at the end
/// of its folder's name.
fn unknown_project(folder: &Path) -> String {
    let path = folder.to_string_lossy();
    format!("project {:.6}", path.rsplit('-').next().unwrap_or_default())
}

impl Folder {
    fn new(unread: HistoryReader) -> Self {
        Self {
            counting: unread.clone(),
            unread,
            counts: RecentCalls::default(),
            lists: HashMap::new(),
            damage: BTreeSet::new(),
            first_read: Instant::now(),
        }
    }

    fn read(
        &mut self,
        project: Option<&str>,
        toolkit: Option<&str>,
        calls: &mut Calls,
    ) -> Result<(), Diagnostic> {
        let recent =
            HistoryFilter { since: Some(SystemTime::now() - RECENT), ..HistoryFilter::default() };
        self.counting.visit(&recent, |line| self.counts.count(&line))?;
        calls.add(project, &self.counts, None);

        let filter =
            HistoryFilter { toolkit: toolkit.map(String::from), ..HistoryFilter::default() };
        let new = || LatestLines { reader: self.unread.clone(), lines: Vec::new() };
        let list = self.lists.entry(filter.toolkit.clone()).or_insert_with(new);
        list.catch_up(&filter)?;
        calls.add_latest(project, list.lines.iter().cloned());

        for reader in [&mut self.counting, &mut list.reader] {
            self.damage.extend(reader.take_damage().iter().map(Diagnostic::to_string));
        }
        calls.problems.extend(self.damage.iter().cloned());
        Ok(())
    }
}

impl LatestLines {
    fn catch_up(&mut self, filter: &HistoryFilter) -> Result<(), Diagnostic> {
        // A line is copied, since it would otherwise keep its whole segment in memory.
        let new = self.reader.newest(filter, LATEST)?.lines;
        self.lines.extend(new.iter().map(|line| Bytes::copy_from_slice(line)));
        self.lines.sort_by_cached_key(|line| AuditLine::parse(line).map(|line| line.time));
        self.lines.drain(..self.lines.len().saturating_sub(LATEST));
        Ok(())
    }
}

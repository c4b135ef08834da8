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
    /// A reader that has read nothing, from which the others are cloned.
    unread: HistoryReader,
    counting: HistoryReader,
    counts: RecentCalls,
    /// The list of all calls, and that of each toolkit that has been chosen on the page.
    lists: HashMap<Option<String>, LatestLines>,
    /// The damage that its readers have met, each of which they tell of only once.
    damage: BTreeSet<String>,
    first_read: Instant,
}

/// It has a reader of its own, since the latest calls may be of any age.
struct LatestLines {
    reader: HistoryReader,
    /// Oldest first.
    lines: Vec<Bytes>,
}

impl RecordedCalls {
    /// For the hosts that run the harnesses `roots`, alone or with a project.
    pub fn new(dirs: &Dirs, roots: &[PathBuf]) -> Self {
        Self { dirs: dirs.clone(), roots: roots.into(), folders: HashMap::new() }
    }

    /// Reads what has been written since the last time. The latest calls are those of `toolkit`.
    /// `projects` has the harnesses of the projects that are known by their paths.
    pub fn read(&mut self, toolkit: Option<&str>, projects: &HashSet<PathBuf>) -> Calls {
        let mut calls = Calls::default();
        for (path, project) in self.folders_and_projects(projects) {
            let new = || Folder::new(HistoryReader::of_folder(&self.dirs, path.clone()));
            let folder = self.folders.entry(path.clone()).or_insert_with(new);
            if let Err(why) = folder.read(project.as_deref(), toolkit, &mut calls) {
                calls.problems.push(why.to_string());
                // Its readers have passed over what they could not read, so they start again.
                self.folders.remove(&path);
            } else if !folder.damage.is_empty() && folder.first_read.elapsed() > BETWEEN_CHECKS {
                self.folders.remove(&path);
            }
        }
        calls
    }

    /// Each folder of the history, with its project unless that is the dashboard's own.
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

/// What the page calls the project whose harness is at `root`: the folder that holds it.
pub fn project_name(root: &Path) -> String {
    root.parent().unwrap_or(root).to_string_lossy().into_owned()
}

/// The history has only a digest of a project's path, with which its folder's name ends.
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

//! Compares files with what has been seen, asks git about those that differ, and notes what passes.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::origin::{PartHistory, WaitReason, split_blobs, versions_by_blob};
use super::part::LINK;
use super::record::Trust;
use super::seen::{Seen, SeenTexts, Sightings};
use super::stricter::{is_harmless_entry, is_harmless_option};
use super::version::{ENTRY, FileKind, OPTION, PartName, Parts, Version};
use super::waiting::{Pending, WaitingChange};
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::git::{CommitHistory, Repository};
use crate::harness::location::real_path;
use crate::harness::{Location, read_json};
use crate::platform::path_syntax::with_slashes;

/// Linux follows no more links than this in one path.
const MOST_LINKS: usize = 40;
const SHORT_ID: usize = 7;

/// A file to be judged.
pub struct JudgedFile {
    pub path: PathBuf,
    pub kind: FileKind,
    /// The file's parts as the plan has read them. If this is `None`, the judge reads the file
    /// itself.
    pub parts: Option<Parts>,
    /// If this is true, a part that was seen and is not among `parts` has been removed.
    pub is_whole: bool,
}

impl JudgedFile {
    pub fn on_disk(path: PathBuf, kind: FileKind) -> Self {
        Self { path, kind, parts: None, is_whole: true }
    }
}

/// The parts of one file that are not as they were last seen.
struct Differing {
    kind: FileKind,
    path: PathBuf,
    /// The file's path from the top of its work tree, with links followed.
    in_tree: PathBuf,
    parts: Vec<(PartName, Version)>,
}

/// Judges the files of one project at one moment, and gathers what passes and what waits.
pub struct ChangeJudge {
    trust: Trust,
    pub project: Location,
    /// At a first use, all that is there counts as seen.
    is_first_use: bool,
    seen: Seen,
    texts: OnceCell<SeenTexts>,
    sightings: Sightings,
    /// The repository around each real folder that has been looked at.
    repositories: HashMap<PathBuf, Result<Option<Repository>, Diagnostic>>,
    /// The work trees that are seen for the first time, and count as seen as they are.
    new_work_trees: BTreeSet<PathBuf>,
    histories: HashMap<PathBuf, Result<CommitHistory, Diagnostic>>,
    pub changes: BTreeMap<PartName, WaitingChange>,
    /// The folder of each toolkit that has a git source, by its name.
    pub checkouts: HashMap<String, PathBuf>,
}

impl ChangeJudge {
    pub fn new(trust: Trust, project: &Location, is_first_use: bool) -> Self {
        let seen = Seen::load(&trust.file(&project.base));
        let is_gone = |work_tree: &&PathBuf| {
            !project.base.starts_with(work_tree) && !work_tree.join(".git").exists()
        };
        let gone = seen.commits.keys().filter(is_gone).cloned().collect();
        Self {
            trust,
            project: project.clone(),
            is_first_use,
            seen,
            texts: OnceCell::new(),
            sightings: Sightings { gone, ..Sightings::default() },
            repositories: HashMap::new(),
            new_work_trees: BTreeSet::new(),
            histories: HashMap::new(),
            changes: BTreeMap::new(),
            checkouts: HashMap::new(),
        }
    }

    /// Returns the names of the parts that wait, and adds those to `changes`.
    pub fn judge(&mut self, subjects: Vec<JudgedFile>) -> BTreeSet<PartName> {
        let mut waiting = BTreeSet::new();
        let mut by_work_tree: BTreeMap<PathBuf, (Repository, Vec<Differing>)> = BTreeMap::new();
        for subject in subjects {
            let (links, real) = match subject.kind {
                FileKind::Link => (Vec::new(), subject.path.clone()),
                _ => follow_links(&subject.path),
            };
            let links = links.into_iter().map(|link| JudgedFile::on_disk(link, FileKind::Link));
            let waiting_links = self.judge(links.collect());
            let repository = self.repository_around(real.parent().unwrap_or(&real));
            if waiting_links.is_empty() && repository == Ok(None) && real == subject.path {
                continue;
            }

            let kind = subject.kind;
            let path = subject.path.clone();
            let parts = self.differing_parts(subject);
            waiting.extend(parts.iter().map(|(name, _)| name.clone()));
            match repository {
                _ if !waiting_links.is_empty() => {
                    self.hold(kind, parts, "is behind a link that git has changed");
                }
                _ if parts.is_empty() => {}
                Ok(Some(repository)) if !self.takes_as_seen(&repository) => {
                    let in_tree = real.strip_prefix(&repository.work_tree).unwrap_or(&real).into();
                    let slot = by_work_tree.entry(repository.work_tree.clone());
                    let (_, files) = slot.or_insert_with(|| (repository, Vec::new()));
                    files.push(Differing { kind, path, in_tree, parts });
                }
                Err(fault) if !self.is_first_use => self.hold(kind, parts, &cannot_tell(&fault)),
                _ => self.sightings.parts.extend(parts),
            }
            waiting.extend(waiting_links);
        }
        for (repository, files) in by_work_tree.into_values() {
            self.ask_git(&repository, files);
        }
        waiting.retain(|name| self.changes.contains_key(name));
        waiting
    }

    /// Lists the files under a folder that were there when they were last seen.
    pub fn seen_under(&self, folder: &Path) -> Vec<PathBuf> {
        let files = self.seen.present_files().map(|file| self.project.base.join(file));
        files.filter(|file| file.starts_with(folder)).collect()
    }

    /// Finds the repository around a real folder, and remembers the answer.
    pub fn repository_around(&mut self, folder: &Path) -> Result<Option<Repository>, Diagnostic> {
        let slot = self.repositories.entry(folder.to_owned());
        slot.or_insert_with(|| Repository::around(folder)).clone()
    }

    /// Lists the index of each repository that was met. git writes its index whenever it changes
    /// the files, so a host watches it.
    pub fn indexes(&self) -> BTreeSet<PathBuf> {
        let repositories = self.repositories.values().flatten().flatten();
        repositories.map(|repository| repository.git_dir.join("index")).collect()
    }

    /// Lets a change pass that turns out to bear on nothing.
    pub fn let_pass(&mut self, name: &PartName) {
        if let Some(change) = self.changes.remove(name) {
            self.sightings.parts.insert(change.name, change.now);
        }
    }

    /// Keeps a file's parts from being noted as seen. This is for a file that cannot be read, whose
    /// parts are only its last good content.
    pub fn disregard(&mut self, file: &Path) {
        let file = self.name_of(file);
        self.sightings.parts.retain(|name, _| name.file != file);
    }

    /// Notes what has passed, and returns what waits. It also returns the fault if the note could
    /// not be written.
    pub fn finish(mut self) -> (Pending, Option<Diagnostic>) {
        if self.is_first_use
            && let Ok(Some(repository)) = self.repository_around(&self.project.base.clone())
        {
            self.takes_as_seen(&repository);
        }
        let mut fault = None;
        if self.is_first_use || !self.sightings.is_empty() {
            fault = self.trust.note(&self.project.base, &self.sightings).err();
        }
        let mut pending = Pending::default();
        pending.changes.extend(self.changes.into_values());
        for (work_tree, history) in self.histories {
            if let Ok(history) = history {
                pending.heads.insert(work_tree, history.heads);
            }
        }
        // With no repository there is nothing that the record would have to remember.
        let has_repository = self.repositories.values().any(|found| *found != Ok(None));
        (pending, if has_repository { fault } else { None })
    }

    pub fn name_of(&self, file: &Path) -> String {
        with_slashes(file.strip_prefix(&self.project.base).unwrap_or(file))
    }

    fn differing_parts(&self, subject: JudgedFile) -> Vec<(PartName, Version)> {
        let JudgedFile { path, kind, parts, is_whole } = subject;
        let file = self.name_of(&path);
        let mut parts = parts.unwrap_or_else(|| kind.read(&path, &self.project));
        if is_whole && kind != FileKind::Link {
            for removed in self.seen.parts_of(&file).filter(|part| *part != LINK) {
                parts.entry(removed.clone()).or_default();
            }
        }
        let name = |(part, version)| (PartName { file: file.clone(), part }, version);
        let mut parts: Vec<_> = parts.into_iter().map(name).collect();
        parts.retain(|(name, version)| {
            let noted = self.sightings.parts.get(name);
            let is_noted = noted.is_some_and(|noted| noted.digest == version.digest);
            !is_noted && !self.seen.is_last(name, version)
        });
        parts
    }

    /// Tells whether the repository counts as seen in its present state, and notes its commits if
    /// so. That is the case at a first use, and for a clone that has newly been put into the
    /// project. git cannot bring such a clone. It can only bring a submodule, whose `.git` is a
    /// file.
    fn takes_as_seen(&mut self, repository: &Repository) -> bool {
        let work_tree = &repository.work_tree;
        if self.new_work_trees.contains(work_tree) {
            return true;
        }
        let is_put_there = !self.project.base.starts_with(work_tree)
            && (work_tree.join(".git").is_dir() || self.is_in_new_clone(work_tree));
        let is_new = is_put_there && !self.seen.commits.contains_key(work_tree);
        if !self.is_first_use && !is_new {
            return false;
        }
        self.new_work_trees.insert(work_tree.clone());
        self.sightings.commits.insert(work_tree.clone(), repository.heads().unwrap_or_default());
        true
    }

    fn is_in_new_clone(&mut self, work_tree: &Path) -> bool {
        match work_tree.parent().map(|parent| self.repository_around(parent)) {
            Some(Ok(Some(outer))) => self.takes_as_seen(&outer),
            // A linked work tree that is in no other repository was made by the user.
            Some(Ok(None)) => true,
            _ => false,
        }
    }

    fn ask_git(&mut self, repository: &Repository, files: Vec<Differing>) {
        let work_tree = &repository.work_tree;
        let history = self.histories.remove(work_tree).unwrap_or_else(|| {
            CommitHistory::read(
                repository,
                self.seen.commits.get(work_tree).map_or(&[], Vec::as_slice),
            )
        });
        let origins = match &history {
            Ok(history) => self.origins(history, &files),
            Err(fault) => Err(fault.clone()),
        };
        let is_settled = history.as_ref().is_ok_and(|history| !history.is_checking_out);
        for Differing { kind, parts, .. } in files {
            for (name, version) in parts {
                match origins.as_ref().map(|origins| origins.get(&name)) {
                    Ok(Some(origin)) => self.hold(kind, vec![(name, version)], &describe(origin)),
                    Err(fault) => self.hold(kind, vec![(name, version)], &cannot_tell(fault)),
                    Ok(None) if is_settled => {
                        self.sightings.parts.insert(name, version);
                    }
                    Ok(None) => {}
                }
            }
        }
        self.histories.insert(work_tree.clone(), history);
    }

    /// Gives the reason for each of these parts that has to wait.
    fn origins(
        &self,
        history: &CommitHistory,
        differing: &[Differing],
    ) -> Result<BTreeMap<PartName, WaitReason>, Diagnostic> {
        let paths = differing.iter().map(|file| file.in_tree.clone()).collect();
        let files = history.versions(&paths)?;
        let mut origins = BTreeMap::new();
        for file in differing {
            let blobs = split_blobs(&files, &file.in_tree, file.kind, &self.project);
            for (name, version) in &file.parts {
                let beneath = self.beneath(name);
                let is_harmless =
                    |old: &str, new: &str| self.is_harmless(file, name, &beneath, [old, new]);
                let part = PartHistory {
                    history,
                    files: &files,
                    path: &file.in_tree,
                    versions: versions_by_blob(&blobs, &name.part),
                    seen: self.seen.part(name),
                    last_text: self.texts().of(name),
                    is_harmless: &is_harmless,
                };
                let reason = part.reason_to_wait(version).or_else(|| {
                    part.reason_to_wait(&file.kind.before_checkout(&file.path, version)?)
                });
                origins.extend(reason.map(|origin| (name.clone(), origin)));
            }
        }
        Ok(origins)
    }

    /// Reads the `toolkit.json` that an entry configures, or gives null.
    fn beneath(&self, name: &PartName) -> Value {
        let Some(toolkit) = name.part.strip_prefix(ENTRY) else { return Value::Null };
        let checkout = self.checkouts.get(toolkit).cloned();
        let folder = checkout.or_else(|| self.project.toolkit_folder(toolkit));
        let keys = folder.map(|folder| read_json(&folder.join(TOOLKIT_FILE)));
        keys.filter(Value::is_object).unwrap_or_default()
    }

    fn is_harmless(
        &self,
        file: &Differing,
        name: &PartName,
        beneath: &Value,
        [old, new]: [&str; 2],
    ) -> bool {
        match file.kind {
            // A new `toolkit.json` makes a toolkit of its folder.
            FileKind::ToolkitJson => !old.is_empty() && is_harmless_entry(old, new, &Value::Null),
            // Only the shared settings can change harmlessly. A key of the local settings replaces
            // a shared one, which may be stricter.
            FileKind::Settings if file.path == self.project.settings => {
                match name.part.strip_prefix(OPTION) {
                    Some(option) => is_harmless_option(option, old, new),
                    None => is_harmless_entry(old, new, beneath),
                }
            }
            _ => false,
        }
    }

    fn hold(&mut self, kind: FileKind, parts: Vec<(PartName, Version)>, origin: &str) {
        for (name, now) in parts {
            let text = self.texts().of(&name).into();
            let before = Version { digest: self.seen.part(&name).last, text };
            let change = WaitingChange {
                name: name.clone(),
                kind,
                before,
                now,
                origin: origin.to_owned(),
                toolkits: BTreeSet::new(),
            };
            self.changes.entry(name).or_insert(change);
        }
    }

    fn texts(&self) -> &SeenTexts {
        self.texts.get_or_init(|| SeenTexts::load(&self.trust.file(&self.project.base)))
    }
}

fn describe(origin: &WaitReason) -> String {
    match origin {
        WaitReason::Commit(id) => {
            let id = id.get(..SHORT_ID).unwrap_or(id);
            format!(
                "was changed by commit {id}, which is not known to have been made in this clone"
            )
        }
        WaitReason::UnseenPast => {
            "goes back to an older commit, in a form that was not seen".into()
        }
        WaitReason::Unsettled => {
            "has changed while git is at work, or has left its index.lock".into()
        }
    }
}

fn cannot_tell(fault: &Diagnostic) -> String {
    let fault = fault.to_string();
    let reason: Vec<&str> = fault.lines().take(2).map(str::trim).collect();
    format!("has changed, and kitbag cannot tell how: {}", reason.join("; "))
}

/// Gives the links on the way to a file, and the file's real path.
fn follow_links(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let real = real_path(path);
    let mut links = Vec::new();
    let mut rest = path.to_owned();
    while rest != real && links.len() < MOST_LINKS {
        let ancestors: Vec<&Path> = rest.ancestors().collect();
        let Some(link) = ancestors.into_iter().rfind(|it| it.is_symlink()) else { break };
        let folder = real_path(link.parent().unwrap_or(link));
        let target = folder.join(fs::read_link(link).unwrap_or_default());
        links.push(folder.join(link.file_name().unwrap_or_default()));
        rest =
            target.components().chain(rest.components().skip(link.components().count())).collect();
    }
    (links, real)
}

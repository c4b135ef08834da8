//! Keeps the changes that wait for trust out of a plan.
//!
//! An option that waits keeps the value that was seen, and a variable that waits has none. A
//! toolkit that waits is broken, so a version that runs goes on and no other starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::judge::{ChangeJudge, JudgedFile};
use super::named_files::{self, NamedFiles};
use super::part;
use super::record::{Standing, Trust, TrustGrant};
use super::version::{ENTRY, FileKind, OPTION, PartName, Parts};
use super::waiting::{Waiting, WaitingChange, explain};
use crate::Diagnostic;
use crate::harness::contents::{Contents, LastRead};
use crate::harness::discovery::candidates;
use crate::harness::entry::candidate::Candidate;
use crate::harness::entry::expand::expand_editor_variables;
use crate::harness::entry::fields::Fields;
use crate::harness::file_names::{ENV_FILE, LOCAL_ENV_FILE, TOOLKIT_FILE};
use crate::harness::git_source::Checkouts;
use crate::harness::location::real_path;
use crate::harness::secrets::dotenv::Dotenv;
use crate::harness::settings::SettingsFile;
use crate::harness::settings::json::{self, Node, Value};
use crate::harness::text::read_text_lossy;
use crate::harness::{Entry, Location, Lockfile, Plan, Scope, Spec, Verdict};
use crate::platform::path_syntax::is_on_share;
use crate::util::dirs::Dirs;

const TOOLKIT_WAITS: &str = "git has brought an untrusted change to the toolkit";
const VARIABLE_WAITS: &str = "came with git, and waits for `kitbag trust`";
const SECRETS: &str = "kitbag.secrets.";

/// One reading of a trusted project.
pub struct TrustReview<'a> {
    judge: ChangeJudge,
    dirs: &'a Dirs,
    /// The parts of the settings and of the harness's `.env` files that wait.
    waiting: BTreeSet<PartName>,
    /// The names of the core toolkits for which the project's seen limits were put back, because a
    /// change to them waits.
    restored_limits: Vec<String>,
}

impl<'a> TrustReview<'a> {
    /// Begins a review, or gives `None` if all of the project's changes are trusted.
    pub fn begin(project: &Location, standing: Standing, dirs: &'a Dirs) -> Option<Self> {
        if standing.grant == TrustGrant::Always {
            return None;
        }
        let judge = ChangeJudge::new(Trust::new(dirs), project, standing.is_first_use);
        Some(Self { judge, dirs, waiting: BTreeSet::new(), restored_limits: Vec::new() })
    }

    /// Judges the settings and `.env` files, and returns them without what may not be used yet. At
    /// this point `plan` has only core's toolkits.
    pub fn hold_back(&mut self, contents: &Contents, plan: &mut Plan) -> Contents {
        let mut contents = contents.clone();
        let project = contents.location.clone();
        self.find_checkouts(&contents.shared.content);
        self.hold_back_settings(&project.settings, &mut contents.shared, plan);
        self.hold_back_folder_limits(&mut contents.shared.content, plan);
        if let Some(file) = project.local_settings() {
            self.hold_back_settings(&file, &mut contents.local, plan);
        }
        if let Some(file) = project.env() {
            self.hold_back_variables(&file, &mut contents.dotenv);
        }
        if let Some(file) = project.local_env() {
            self.hold_back_variables(&file, &mut contents.local_dotenv);
        }
        contents
    }

    /// Tells the judge where each git source has its `toolkit.json`, since a new key in the entry
    /// may replace a stricter one there.
    fn find_checkouts(&mut self, settings: &SettingsFile) {
        for entry in &settings.entries {
            if let Some(node) = entry.get("source")
                && let Ok(source) =
                    Checkouts::new(self.dirs).find(&self.judge.project, &entry.key, node)
                && let Some(top) = &source.checkout
            {
                self.judge.checkouts.insert(entry.key.clone(), source.folder_in(top));
            }
        }
    }

    fn hold_back_settings(
        &mut self,
        file: &Path,
        read: &mut LastRead<SettingsFile>,
        plan: &mut Plan,
    ) {
        let parts = part::of_settings(&read.content);
        for name in self.judge_as_read(file, FileKind::Settings, parts, read.fault.is_some()) {
            let change = &self.judge.changes[&name];
            let seen = |key: &str| seen_node(change, key, file, &self.judge.project.base);
            if let Some(option) = name.part.strip_prefix(OPTION) {
                let keys: Vec<&str> = option.splitn(2, '.').collect();
                let empty = || json::parse("", file, &self.judge.project.base).ok();
                read.content.options = read.content.options.take().or_else(empty);
                if let Some(options) = &mut read.content.options {
                    replace(options, &keys, seen(keys[keys.len() - 1]));
                }
                let summary = "an option that git has changed is untrusted, so its old value holds";
                plan.warnings.push(explain(summary, &[change]).to_string());
            } else if let Some(toolkit) = name.part.strip_prefix(ENTRY)
                && plan.entries.iter().any(|entry| entry.name == toolkit)
                && let Some(entry) = seen(toolkit)
            {
                self.restore_limits(&name, entry, &mut read.content, plan);
            }
        }
    }

    /// A project's folder that has a core toolkit's name limits that toolkit by its `toolkit.json`.
    fn hold_back_folder_limits(&mut self, settings: &mut SettingsFile, plan: &mut Plan) {
        let in_core: Vec<String> = plan.entries.iter().map(|entry| entry.name.clone()).collect();
        for toolkit in in_core {
            let Some(folder) = self.judge.project.toolkit_folder(&toolkit) else { continue };
            let moved = self.waiting_link_file(&toolkit);
            let folder = moved.as_ref().map_or(folder, |(_, former)| former.clone());
            let file = folder.join(TOOLKIT_FILE);
            let subject = JudgedFile::on_disk(file.clone(), FileKind::ToolkitJson);
            let waiting = self.judge.judge(vec![subject]);
            for name in &waiting {
                if let Some(entry) = seen_node(&self.judge.changes[name], &toolkit, &file, &folder)
                {
                    self.restore_limits(name, entry, settings, plan);
                }
            }
            if let Some((link, _)) = moved.filter(|_| waiting.is_empty())
                && let Ok(text) = read_text_lossy(&file)
                && let Ok(limits) = json::parse_required(&text, &file, &folder)
            {
                self.restore_limits(&link, Node { key: toolkit, ..limits }, settings, plan);
            }
        }
    }

    /// Tells whether a change to the toolkit's link file waits, and gives the folder to which the
    /// link led when it was last seen.
    fn waiting_link_file(&mut self, toolkit: &str) -> Option<(PartName, PathBuf)> {
        let toolkits = self.judge.project.toolkits()?;
        let subject = JudgedFile::on_disk(toolkits.join(toolkit), FileKind::Source);
        let name = self.judge.judge(vec![subject]).into_iter().find(|it| it.part == part::WHOLE)?;
        let former = &*self.judge.changes[&name].before.text;
        if former.is_empty() || is_on_share(former) {
            return None;
        }
        let former = real_path(&toolkits.join(former));
        Some((name, former))
    }

    /// Adds the entry that was seen beside the new one, so the limits of both hold for the core
    /// toolkit.
    fn restore_limits(
        &mut self,
        name: &PartName,
        seen: Node,
        settings: &mut SettingsFile,
        plan: &mut Plan,
    ) {
        self.restored_limits.push(seen.key.clone());
        settings.entries.push(seen);
        let summary = "a change to the limits on a core toolkit is untrusted, so the old ones hold";
        plan.warnings.push(explain(summary, &[&self.judge.changes[name]]).to_string());
    }

    /// A variable that waits is like one whose line is damaged: nothing may stand in for its value.
    fn hold_back_variables(&mut self, file: &Path, read: &mut LastRead<Dotenv>) {
        let parts = part::of_variables(&read.content);
        for name in self.judge_as_read(file, FileKind::Variables, parts, read.fault.is_some()) {
            let text = read_text_lossy(file).unwrap_or_default();
            let line = text.lines().position(|line| line.contains(&name.part)).unwrap_or_default();
            read.content.variables.remove(&name.part);
            read.content.damaged.insert(name.part, (line + 1, VARIABLE_WAITS));
        }
    }

    fn judge_as_read(
        &mut self,
        file: &Path,
        kind: FileKind,
        parts: Parts,
        is_unreadable: bool,
    ) -> BTreeSet<PartName> {
        let subject = JudgedFile { path: file.into(), kind, parts: Some(parts), is_whole: true };
        let waiting = self.judge.judge(vec![subject]);
        if is_unreadable {
            self.judge.disregard(file);
        }
        self.waiting.extend(waiting.clone());
        waiting
    }

    /// Judges each of the project's toolkits, and breaks those that wait. `settings` are those from
    /// which `plan` was made.
    pub fn finish(
        mut self,
        settings: &SettingsFile,
        folder_names: &BTreeSet<String>,
        plan: &mut Plan,
    ) {
        for name in &self.restored_limits {
            let is_own = |entry: &Entry| entry.scope == Scope::Project && entry.name == *name;
            if plan.entries.iter().filter(|entry| is_own(entry)).count() > 1
                && let Some(last) = plan.entries.iter().rposition(is_own)
            {
                plan.entries.remove(last);
            }
        }
        let project = self.judge.project.clone();
        let mut toolkits = BTreeMap::new();
        for candidate in candidates(&project, folder_names, &settings.entries, &mut Plan::default())
        {
            let is_own = |it: &&mut Entry| it.scope == Scope::Project && it.name == candidate.name;
            let Some(entry) = plan.entries.iter_mut().find(is_own) else { continue };
            if !toolkits.contains_key(&entry.name)
                && let Some(waiting) = self.judge_toolkit(&candidate, entry, settings)
            {
                entry.verdict = Verdict::Broken(waiting.why.clone());
                toolkits.insert(entry.name.clone(), Arc::new(waiting));
            }
        }
        self.let_removals_pass(plan);

        plan.inputs.extend(self.judge.indexes());
        plan.inputs.extend(self.judge.changes.keys().map(|name| project.base.join(&name.file)));
        let (pending, fault) = self.judge.finish();
        plan.pending = pending;
        plan.pending.toolkits = toolkits;
        plan.warnings.extend(fault.map(|fault| fault.to_string()));
    }

    /// Tells why the toolkit waits, or gives `None` if no change holds it back.
    fn judge_toolkit(
        &mut self,
        candidate: &Candidate,
        entry: &Entry,
        settings: &SettingsFile,
    ) -> Option<Waiting> {
        let spec = match &entry.verdict {
            Verdict::Run(spec) => Some(spec.clone()),
            _ => None,
        };
        let folder = candidate.folder.as_ref().map(|folder| folder.path.as_path());
        let project = self.judge.project.clone();
        if !is_near_git(&mut self.judge, folder) {
            return None;
        }
        let fields = candidate.fields().unwrap_or_default();

        let mut waiting = judge_folder(&mut self.judge, folder);
        if let Some(link) = candidate.folder.as_ref().and_then(|folder| folder.link_file.clone()) {
            waiting.extend(self.judge.judge(vec![JudgedFile::on_disk(link, FileKind::Source)]));
        }
        let scripts = spec.as_deref().map(|spec| judge_named(&mut self.judge, spec));
        let mut scripts = scripts.unwrap_or_default();
        scripts.retain(|name| !waiting.contains(name));
        let has_changed_script = !scripts.is_empty();
        waiting.extend(scripts);
        waiting.extend(self.judge_variable_files(&fields, folder));
        waiting.extend(self.waiting_settings_of(&entry.name, &fields, settings));
        if let Some(spec) = &spec {
            let path = Lockfile::path(&project, self.dirs);
            let parts = Some(part::one(&spec.name, part::of_trees(&spec.name, &spec.trees())));
            let lock = JudgedFile { path, kind: FileKind::Lock, parts, is_whole: false };
            waiting.extend(self.judge.judge(vec![lock]));
        }

        for name in &waiting {
            if let Some(change) = self.judge.changes.get_mut(name) {
                change.toolkits.insert(entry.name.clone());
            }
        }
        if waiting.is_empty() || !matches!(entry.verdict, Verdict::Run(_) | Verdict::Broken(_)) {
            return None;
        }
        let why = toolkit_fault(&self.judge, &waiting);
        Some(Waiting { why, wanted: spec, has_changed_script })
    }

    /// Judges the files under `envFile` and `valuesFile`. Of a `valuesFile`, only the variables
    /// that the entry uses count, since only those reach the toolkit.
    fn judge_variable_files(&mut self, fields: &Fields, folder: Option<&Path>) -> Vec<PartName> {
        let subjects = |key: &str| -> Vec<JudgedFile> {
            let nodes = fields.get(key).map_or(&[][..], Node::items);
            let files = nodes.iter().filter_map(|node| self.locate(node, folder));
            files.map(|file| JudgedFile::on_disk(file, FileKind::Variables)).collect()
        };
        let env_files = subjects("envFile");
        let values_files = subjects("valuesFile");
        let used = fields.variables();
        let mut waiting = self.judge.judge(values_files);
        waiting.retain(|name| used.contains(&name.part) || name.part == part::LINK);
        waiting.into_iter().chain(self.judge.judge(env_files)).collect()
    }

    /// Gives the file that a value of the settings names, if that is in the project or in the
    /// toolkit's folder.
    fn locate(&self, node: &Node, folder: Option<&Path>) -> Option<PathBuf> {
        let root = &self.judge.project.base;
        let text = expand_editor_variables(&node.text().ok()?, root, &self.dirs.home);
        let file = node.locate(&text, &self.dirs.home);
        let is_in_folder = folder.is_some_and(|folder| file.starts_with(folder));
        if !file.starts_with(root) && !is_in_folder {
            return None;
        }
        Some(file.components().collect())
    }

    /// Lists the waiting parts that bear on a toolkit: its entry, and the variables and secrets
    /// that it uses.
    fn waiting_settings_of(
        &self,
        name: &str,
        fields: &Fields,
        settings: &SettingsFile,
    ) -> Vec<PartName> {
        let mut used = fields.variables();
        let secrets = settings.options.as_ref().and_then(|options| options.get("secrets"));
        for secret in used.clone().iter().filter_map(|name| secrets?.get(name)) {
            let mut command = Fields::default();
            if command.overlay(secret).is_ok() {
                used.extend(command.variables());
            }
        }
        let bears_on_it = |part: &&PartName| match self.judge.changes[*part].kind {
            FileKind::Variables => used.contains(&part.part),
            _ => {
                part.part.strip_prefix(ENTRY) == Some(name)
                    || part.part.strip_prefix(SECRETS).is_some_and(|secret| used.contains(secret))
            }
        };
        self.waiting.iter().filter(bears_on_it).cloned().collect()
    }

    /// Lets the removal of an entry pass if it leaves no toolkit of that name, since that runs
    /// nothing and loosens nothing.
    fn let_removals_pass(&mut self, plan: &Plan) {
        for name in &self.waiting {
            if let Some(toolkit) = name.part.strip_prefix(ENTRY)
                && self.judge.changes[name].now.digest.is_empty()
                && plan.faults.is_empty()
                && !plan.entries.iter().any(|entry| entry.name == toolkit)
            {
                self.judge.let_pass(name);
            }
        }
    }
}

/// Fails if a toolkit's files have changed, in a way that waits, since its spec was read. A host
/// does not watch all source, and a crash may come at any moment, so each start asks this.
pub fn check_start(spec: &Spec, dirs: &Dirs) -> Result<(), Diagnostic> {
    let project = &spec.harness;
    if !project.is_project() {
        return Ok(());
    }
    let trust = Trust::new(dirs);
    let mut judge = match trust.standing(&project.base)? {
        Standing { grant: TrustGrant::Revoked, .. } => {
            let why = Diagnostic::new("its project is untrusted");
            return Err(why.hint("the user must run `kitbag trust` in that project"));
        }
        Standing { grant: TrustGrant::Always, .. } | Standing { is_first_use: true, .. } => {
            return Ok(());
        }
        _ => ChangeJudge::new(trust, project, false),
    };
    // The files of a git source are fixed by its entry and its lock, which the plan has judged.
    let folder = spec.folder.as_deref().filter(|_| spec.source.is_none());
    if !is_near_git(&mut judge, folder) {
        return Ok(());
    }
    let mut waiting = judge_folder(&mut judge, folder);
    waiting.extend(judge_named(&mut judge, spec));
    if !waiting.is_empty() {
        return Err(toolkit_fault(&judge, &waiting));
    }
    // A failure to note what has passed only means that git is asked again.
    judge.finish();
    Ok(())
}

/// Tells whether git could have brought any of a toolkit's files. If not, none of them needs to be
/// read.
fn is_near_git(judge: &mut ChangeJudge, folder: Option<&Path>) -> bool {
    let project = &judge.project;
    let places = [Some(project.base.clone()), Some(project.root()), folder.map(real_path)];
    places.iter().flatten().any(|place| judge.repository_around(place) != Ok(None))
}

fn judge_folder(judge: &mut ChangeJudge, folder: Option<&Path>) -> BTreeSet<PartName> {
    let Some(folder) = folder else { return BTreeSet::new() };
    let variable_files = [folder.join(ENV_FILE), folder.join(LOCAL_ENV_FILE)];
    let mut files = named_files::in_folder(folder, &judge.project);
    files.extend(judge.seen_under(folder));
    files.extend(variable_files);
    let subjects = files.into_iter().map(|file| subject_of(file, folder));
    judge.judge(subjects.collect())
}

fn judge_named(judge: &mut ChangeJudge, spec: &Spec) -> BTreeSet<PartName> {
    let NamedFiles { files, folders, .. } = NamedFiles::by(spec);
    let folder = spec.folder.as_deref().unwrap_or(Path::new(""));
    let mut waiting = judge.judge(files.into_iter().map(|file| subject_of(file, folder)).collect());
    for folder in folders {
        waiting.extend(judge_folder(judge, Some(&folder)));
    }
    waiting
}

fn subject_of(file: PathBuf, folder: &Path) -> JudgedFile {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let kind = if file == folder.join(TOOLKIT_FILE) {
        FileKind::ToolkitJson
    } else if name == ".env" || name.starts_with(".env.") || name.ends_with(".env") {
        FileKind::Variables
    } else {
        FileKind::Source
    };
    JudgedFile::on_disk(file, kind)
}

fn toolkit_fault(judge: &ChangeJudge, waiting: &BTreeSet<PartName>) -> Diagnostic {
    let changes: Vec<&WaitingChange> =
        waiting.iter().filter_map(|name| judge.changes.get(name)).collect();
    explain(TOOLKIT_WAITS, &changes)
}

/// Gives the value that a part of the settings had when it was last seen, as a node under `key`.
fn seen_node(change: &WaitingChange, key: &str, file: &Path, base: &Path) -> Option<Node> {
    let text = format!("{{{}: {}}}", serde_json::Value::from(key), change.before.text);
    json::parse(&text, file, base).ok()?.get(key).cloned()
}

/// Puts `new`, or nothing, in place of what `keys` lead to.
fn replace(object: &mut Node, keys: &[&str], new: Option<Node>) {
    let [key, deeper @ ..] = keys else { return };
    let mut inner = object.get(key).cloned();
    if deeper.is_empty() {
        inner = new;
    } else {
        let empty = || Node { key: (*key).to_owned(), ..object.with(Value::Object(Vec::new())) };
        replace(inner.get_or_insert_with(empty), deeper, new);
    }
    let mut members = object.members().unwrap_or_default().to_vec();
    members.retain(|member| member.key != *key);
    members.extend(inner);
    object.value = Value::Object(members);
}

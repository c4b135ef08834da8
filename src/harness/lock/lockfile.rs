//! `kitbag.lock`: the exact packages of each toolkit.
//!
//! It is TOML with a line for each package, so that a change or a merge conflict stays within one
//! toolkit's lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::tree::{Ecosystem, Tree, Trees};
use crate::Diagnostic;
use crate::harness::file_names::LOCK_FILE;
use crate::harness::text::read_optional;
use crate::harness::{Entry, Location, Program, Spec, Verdict};
use crate::util::diagnostic::line_of;
use crate::util::dirs::Dirs;
use crate::util::files::digest;

/// The newest format, which adds git sources. A lock that has none is written in the first, so that
/// a teammate's older kitbag goes on reading it.
const FORMAT: u64 = 2;
const FIRST_FORMAT: u64 = 1;
const HEADER: &str = "# Written by `kitbag lock`. Commit this file.\n";

#[derive(Default)]
pub struct Lockfile {
    pub toolkits: BTreeMap<String, Trees>,
}

/// The key that every format of the file has. A file without it is empty, or has been cut short.
#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    #[serde(rename = "version")]
    _version: u64,
    #[serde(default)]
    toolkits: BTreeMap<String, Trees>,
}

impl Lockfile {
    /// Gives the path of a harness's lock, which is beside its settings. A lone settings file is
    /// often another program's, so its lock is in the state folder.
    pub fn path(location: &Location, dirs: &Dirs) -> PathBuf {
        let in_state = || {
            let name = digest([location.root().as_os_str().as_encoded_bytes()]);
            dirs.state.join("locks").join(&name[..16])
        };
        location.folder.clone().unwrap_or_else(in_state).join(LOCK_FILE)
    }

    /// A file that is not there is an empty lock.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        match read_optional(path)? {
            Some(text) => Self::parse(&text, path),
            None => Ok(Self::default()),
        }
    }

    /// Gives one toolkit's trees, or none if they cannot be read, which [`Self::apply`] reports.
    pub fn trees_of(path: &Path, toolkit: &str) -> Trees {
        let text = read_optional(path).ok().flatten().unwrap_or_default();
        let (_, rest) = without_conflicts(&text, path);
        let mut lock = Self::parse_toml(&rest, path).unwrap_or_default();
        lock.toolkits.remove(toolkit).unwrap_or_default()
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, Diagnostic> {
        let (conflicts, _) = without_conflicts(text, path);
        match conflicts.into_values().next() {
            Some(conflict) => Err(conflict),
            None => Self::parse_toml(text, path),
        }
    }

    fn parse_toml(text: &str, path: &Path) -> Result<Self, Diagnostic> {
        let file = path.display();
        let hint = "restore the file from git, or delete it and run `kitbag lock`";
        if text.trim().is_empty() {
            return Err(Diagnostic::new(format!("{file} is empty")).hint(hint));
        }
        let invalid = |error: toml::de::Error| {
            let line = line_of(text, error.span());
            Diagnostic::new(format!("{file}:{line}: this is not a valid lock"))
                .cause(error.message())
                .hint(hint)
        };
        let Header { version } = toml::from_str(text).map_err(invalid)?;
        if version > FORMAT {
            return Err(Diagnostic::new(format!("{file} was written by a newer kitbag"))
                .cause(format!("its format is version {version}, and this kitbag reads {FORMAT}"))
                .hint("upgrade kitbag"));
        }
        let Body { toolkits, .. } = toml::from_str(text).map_err(invalid)?;
        Ok(Self { toolkits })
    }

    pub fn to_text(&self) -> String {
        let has_source = self.toolkits.values().any(|trees| trees.contains_key(&Ecosystem::Git));
        let version = if has_source { FORMAT } else { FIRST_FORMAT };
        let mut text = format!("{HEADER}version = {version}\n");
        for (name, trees) in &self.toolkits {
            for (ecosystem, tree) in trees {
                let ecosystem = format!("{ecosystem:?}").to_lowercase();
                text += &tree.to_text(&format!("toolkits.{}.{ecosystem}", key(name)));
            }
        }
        text
    }

    /// Gives each of a harness's toolkits its locked packages. A toolkit whose lines may be among
    /// those that cannot be read becomes broken, since it would otherwise install whatever is
    /// newest. A fault that no toolkit reports is returned.
    pub fn apply(path: &Path, entries: &mut [Entry]) -> Option<Diagnostic> {
        let text = read_optional(path).transpose()?;
        let (mut conflicts, rest) = without_conflicts(text.as_deref().unwrap_or_default(), path);
        let mut lock = text.and_then(|_| Self::parse_toml(&rest, path));
        if let (Err(fault), Some(conflict)) = (&mut lock, conflicts.values().next()) {
            // What is left without a conflict's lines need not be valid by itself.
            *fault = conflict.clone();
        }
        let mut is_reported = false;
        for entry in entries {
            let Verdict::Run(spec) = &mut entry.verdict else { continue };
            let trees = match (conflicts.remove(&entry.name), &mut lock) {
                (Some(conflict), _) => Err(conflict),
                (None, Ok(lock)) => Ok(lock.toolkits.remove(&entry.name).unwrap_or_default()),
                (None, Err(fault)) if installs(spec) => Err(fault.clone()),
                (None, Err(_)) => continue,
            };
            match trees {
                Ok(trees) => *spec = spec.with_trees(trees),
                Err(fault) => {
                    entry.verdict = Verdict::Broken(fault);
                    is_reported = true;
                }
            }
        }
        let unreported = if is_reported { None } else { lock.err() };
        conflicts.into_values().next().or(unreported)
    }
}

impl Tree {
    /// Gives a digest that is equal for equal packages, whether they were just resolved or read
    /// from the file.
    pub fn digest(&self) -> String {
        digest(self.packages.iter().flat_map(|(name, entry)| [name.clone(), inline(entry)]))
    }

    fn to_text(&self, table: &str) -> String {
        let mut text = format!("\n[{table}]\nrequested = [\n");
        for line in &self.requested {
            text += &format!("  {},\n", inline(&line.as_str().into()));
        }
        text += "]\n";
        for (name, value) in [("requires-python", &self.requires_python), ("as-of", &self.as_of)] {
            if let Some(value) = value {
                text += &format!("{name} = {}\n", inline(&value.as_str().into()));
            }
        }
        text += &format!("\n[{table}.packages]\n");
        for (name, entry) in &self.packages {
            text += &format!("{} = {}\n", key(name), inline(entry));
        }
        text
    }
}

impl Spec {
    /// Gives this spec with other locked packages.
    pub fn with_trees(&self, trees: Trees) -> Arc<Self> {
        let mut spec = self.clone();
        let trees = Arc::new(trees);
        if let Some(source) = &mut spec.source {
            source.locked = trees.clone();
        }
        if let Some(launch) = &mut spec.launch {
            launch.locked = trees;
        }
        Arc::new(spec)
    }

    pub fn trees(&self) -> Arc<Trees> {
        let of_source = self.source.as_ref().map(|source| &source.locked);
        self.launch.as_ref().map(|launch| &launch.locked).or(of_source).cloned().unwrap_or_default()
    }
}

/// Tells whether a toolkit is of a kind that has packages to lock.
fn installs(spec: &Spec) -> bool {
    if spec.source.is_some() {
        return true;
    }
    spec.launch.as_ref().is_some_and(|launch| match &launch.program {
        Program::Command(name) if spec.folder.is_none() => {
            ["npx", "uvx", "uv"].iter().any(|runner| Path::new(name).ends_with(runner))
        }
        _ => true,
    })
}

fn key(name: &str) -> String {
    toml_edit::Key::new(name).to_string()
}

/// Writes a value as TOML on one line. The members are sorted, and `null`, which TOML lacks, is
/// left out.
fn inline(value: &Value) -> String {
    match value {
        Value::Object(members) if members.is_empty() => "{}".into(),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().filter(|(_, it)| !it.is_null()).collect();
            members.sort_by_key(|(name, _)| (*name != "version", *name));
            let members =
                members.iter().map(|(name, it)| format!("{} = {}", key(name), inline(it)));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        Value::Array(items) => {
            let items = items.iter().filter(|it| !it.is_null()).map(inline);
            format!("[{}]", items.collect::<Vec<_>>().join(", "))
        }
        // JSON's strings, numbers and flags are TOML's too.
        other => other.to_string(),
    }
}

/// Gives the toolkit whose table this line opens.
fn toolkit_of(line: &str) -> Option<String> {
    if !line.starts_with("[toolkits.") {
        return None;
    }
    let table: toml::Table = line.parse().ok()?;
    table["toolkits"].as_table()?.keys().next().cloned()
}

/// Finds the merge conflicts, by toolkit. It also gives the text with the markers and those
/// toolkits' lines made blank, so that the other lines keep their numbers.
fn without_conflicts(text: &str, path: &Path) -> (BTreeMap<String, Diagnostic>, String) {
    let is_marker = |line: &str| {
        ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].iter().any(|it| line.starts_with(it))
    };
    if !text.lines().any(is_marker) {
        return (BTreeMap::new(), text.into());
    }
    let mut found: BTreeMap<String, Conflict> = BTreeMap::new();
    // The lines before the first table belong to the empty name.
    let mut toolkit = String::new();
    let mut opened_at = None;
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        toolkit = toolkit_of(line).unwrap_or(toolkit);
        if line.starts_with(">>>>>>>") {
            opened_at = None;
        } else if is_marker(line) {
            opened_at.get_or_insert(index + 1);
        } else if let Some(number) = opened_at
            && !line.trim().is_empty()
        {
            let conflict =
                found.entry(toolkit.clone()).or_insert(Conflict { line: number, package: None });
            let quoted_key = line.trim().strip_prefix('"').and_then(|rest| rest.split('"').next());
            conflict.package = conflict.package.or(quoted_key);
        }
        lines.push((toolkit.clone(), line));
    }
    if found.is_empty() {
        found.insert(String::new(), Conflict { line: 1, package: None });
    }
    let is_kept = |toolkit: &String, line| !found.contains_key(toolkit) && !is_marker(line);
    let rest = lines.iter().map(|(toolkit, line)| if is_kept(toolkit, line) { *line } else { "" });
    let rest = rest.collect::<Vec<_>>().join("\n");
    let faults =
        found.iter().map(|(toolkit, conflict)| (toolkit.clone(), conflict.fault(toolkit, path)));
    (faults.collect(), rest)
}

/// The first merge conflict in one toolkit's lines.
struct Conflict<'a> {
    /// The number of the line with the opening marker.
    line: usize,
    /// The first package that is in conflict.
    package: Option<&'a str>,
}

impl Conflict<'_> {
    fn fault(&self, toolkit: &str, path: &Path) -> Diagnostic {
        let mut summary =
            format!("{}:{}: a merge conflict is unresolved", path.display(), self.line);
        if !toolkit.is_empty() {
            summary += &format!(" in the lines of `{toolkit}`");
        }
        if let Some(package) = self.package {
            summary += &format!(", at {}", package.trim_start_matches("node_modules/"));
        }
        Diagnostic::new(summary).hint(format!(
            "keep one side, as with `git checkout --ours {LOCK_FILE}`, then run `kitbag lock`"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lock() -> Lockfile {
        let tree = |package: &str| Tree {
            requested: vec!["a \"b\"".into()],
            as_of: Some("2026-01-01".into()),
            packages: [(package.into(), json!({"version": "1", "bin": {"é.": "a\\b"}}))].into(),
            ..Tree::default()
        };
        let npm = Trees::from([(Ecosystem::Npm, tree("node_modules/dep"))]);
        let python = Trees::from([(Ecosystem::Python, tree("dep==1 ; os_name == 'nt'"))]);
        Lockfile { toolkits: [("a.b/c d".into(), npm), ("z".into(), python)].into() }
    }

    #[test]
    fn any_name_is_read_back() {
        let read = Lockfile::parse(&lock().to_text(), Path::new(LOCK_FILE)).unwrap();
        assert_eq!(read.toolkits, lock().toolkits);
    }

    #[test]
    fn a_conflict_costs_only_its_own_toolkit() {
        let text =
            lock().to_text().replace("\n\"node_modules", "\n<<<<<<< HEAD\n=======\n\"node_modules");
        let text =
            text.replace("\n\n[toolkits.z.python]\n", "\n>>>>>>> other\n\n[toolkits.z.python]\n");
        let (conflicts, rest) = without_conflicts(&text, Path::new(LOCK_FILE));
        assert_eq!(conflicts.len(), 1);
        assert!(conflicts["a.b/c d"].to_string().contains("`a.b/c d`, at dep"), "{conflicts:?}");
        let rest = Lockfile::parse(&rest, Path::new(LOCK_FILE)).unwrap();
        assert_eq!(rest.toolkits.keys().collect::<Vec<_>>(), ["z"]);
    }
}

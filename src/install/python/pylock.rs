//! Converts between a [`Tree`] and the `pylock.toml` (PEP 751) that uv resolves to.
//!
//! A tree's key is a requirement line, which pip reads as well as uv does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};
use toml::Table;

use crate::harness::{Tree, real_path};
use crate::install::packages::addresses::PrivateAddresses;
use crate::platform::path_syntax::with_slashes;

/// What uv resolved.
#[derive(Clone, Default)]
pub(super) struct Pylock {
    pub tree: Tree,
    /// Each package from an index: its name, its version, and the date of its first file.
    pub dates: Vec<(String, String, Option<SystemTime>)>,
    /// The files of those packages, by their keys in the tree.
    files: BTreeMap<String, Vec<File>>,
}

/// One wheel or source package of a release.
#[derive(Clone)]
struct File {
    hash: Option<String>,
    date: Option<SystemTime>,
    /// The Python, ABI and platform that a wheel is for. A source package has none.
    tags: Option<String>,
}

impl File {
    fn parse(file: &toml::Value) -> Self {
        let date = file.get("upload-time").and_then(|it| it.as_datetime());
        let name = ["name", "url", "path"].iter().find_map(|key| field(file, key));
        let stem = name.and_then(|name| name.split_once(".whl")).map(|(stem, _)| stem);
        Self {
            hash: file
                .get("hashes")
                .and_then(|it| field(it, "sha256"))
                .map(|it| format!("sha256:{it}")),
            date: date.and_then(|date| humantime::parse_rfc3339(&date.to_string()).ok()),
            tags: stem.map(|stem| stem.rsplit('-').take(3).collect::<Vec<_>>().join(" ")),
        }
    }

    /// Tells whether this file can be installed wherever `other` can.
    fn stands_in_for(&self, other: &Self) -> bool {
        self.tags == other.tags || self.tags.as_ref().is_none_or(|it| it.starts_with("any none"))
    }
}

impl Pylock {
    /// Parses a `pylock.toml`. Its paths are relative to `from`, and those in the tree to the
    /// toolkit's `folder`.
    pub fn parse(
        toml: &str,
        from: &Path,
        folder: &Path,
        addresses: &PrivateAddresses,
    ) -> Option<Self> {
        let lock: Table = toml.parse().ok()?;
        let mut read = Self::default();
        for package in lock.get("packages").and_then(|it| it.as_array()).into_iter().flatten() {
            let wheels = package.get("wheels").and_then(|it| it.as_array()).into_iter().flatten();
            let files = wheels.chain(package.get("sdist")).chain(package.get("archive"));
            let files: Vec<_> = files.map(File::parse).collect();
            let hashes: BTreeSet<_> = files.iter().filter_map(|it| it.hash.as_ref()).collect();
            let mut entry = if hashes.is_empty() { json!({}) } else { json!({"hashes": hashes}) };

            let name = field(package, "name")?;
            let source = ["vcs", "archive", "directory"].iter().find_map(|kind| package.get(kind));
            let requirement = if let Some(source) = source {
                if let Some(revision) = field(source, "requested-revision") {
                    entry["revision"] = revision.into();
                }
                if source.get("editable").and_then(|it| it.as_bool()) == Some(true) {
                    entry["editable"] = true.into();
                }
                addresses.hide(&format!("{name} @ {}", address(source, from, folder)?))
            } else {
                let version = field(package, "version")?;
                let date = files.iter().filter_map(|file| file.date).min();
                read.dates.push((name.into(), version.into(), date));
                format!("{name}=={version}")
            };
            let marker = field(package, "marker").map(|marker| format!(" ; {marker}"));
            let key = requirement + &marker.unwrap_or_default();
            read.files.insert(key.clone(), files);
            read.tree.packages.insert(key, entry);
        }
        Some(read)
    }

    /// Returns the newest version of a package and its date. A lock may have several, for different
    /// Pythons.
    pub fn newest_of(&self, name: &str) -> Option<(&str, Option<SystemTime>)> {
        let all = self.dates.iter().filter(|(own, ..)| own == name);
        let newest = all.max_by_key(|(_, version, _)| version.parse::<pep440_rs::Version>().ok());
        newest.map(|(_, version, date)| (version.as_str(), *date))
    }

    /// Returns the tree without the hashes of files that an old release has gained after `cutoff`,
    /// which keeps installers from taking them. A file stays if no older one can take its place.
    pub fn without_files_after(mut self, cutoff: SystemTime) -> Tree {
        for (key, files) in &self.files {
            let (young, old): (Vec<_>, Vec<_>) =
                files.iter().partition(|file| file.date.is_some_and(|date| date > cutoff));
            let needed = young.iter().filter(|file| !old.iter().any(|it| it.stands_in_for(file)));
            let hashes: BTreeSet<_> =
                old.iter().chain(needed).filter_map(|file| file.hash.as_ref()).collect();
            if !hashes.is_empty() {
                self.tree.packages.entry(key.clone()).or_default()["hashes"] = json!(hashes);
            }
        }
        self.tree
    }

    /// Writes `tree` as the `pylock.toml` for uv to start from. uv keeps the versions and commits
    /// that it finds in its output file, where they still fit.
    pub fn preferences(tree: Option<&Tree>, addresses: &PrivateAddresses) -> String {
        let package = |(key, entry): (&String, &Value)| {
            let requirement = addresses.restore(key.split(" ;").next()?);
            if let Some((name, address)) = requirement.split_once(" @ git+") {
                let (url, commit) = address.split('#').next()?.rsplit_once('@')?;
                let mut vcs = json!({"type": "git", "url": url, "commit-id": commit});
                if let Some(revision) = entry.get("revision") {
                    vcs["requested-revision"] = revision.clone();
                }
                return Some(json!({"name": name, "vcs": vcs}));
            }
            if requirement.contains('@') {
                return None;
            }
            let (name, version) = requirement.split_once("==")?;
            Some(json!({"name": name, "version": version}))
        };
        let packages: Vec<_> =
            tree.iter().flat_map(|tree| &tree.packages).filter_map(package).collect();
        let lock = json!({"lock-version": "1.0", "created-by": "kitbag", "packages": packages});
        toml::to_string(&lock).unwrap_or_default()
    }
}

/// Writes a tree's package as a line of a requirements file.
pub(super) fn requirement_line(key: &str, entry: &Value, addresses: &PrivateAddresses) -> String {
    let line = match key.split_once(" @ ").filter(|(_, path)| path.starts_with('.')) {
        Some((_, path)) if entry["editable"] == true => {
            format!("-e {}", path.split(" ;").next().unwrap_or(path))
        }
        Some((_, path)) => path.into(),
        None => addresses.restore(key),
    };
    let hashes = entry["hashes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    hashes.fold(line, |line, hash| format!("{line} --hash={hash}"))
}

fn field<'a>(table: &'a toml::Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

/// Returns the address or path of a package that is not from an index.
fn address(source: &toml::Value, from: &Path, folder: &Path) -> Option<String> {
    let place = match (field(source, "url"), field(source, "commit-id")) {
        (Some(url), Some(commit)) => format!("git+{url}@{commit}"),
        (Some(url), None) => url.into(),
        (None, _) => with_slashes(relative(&real_path(&from.join(field(source, "path")?)), folder)),
    };
    let inside = field(source, "subdirectory").map(|inside| format!("#subdirectory={inside}"));
    Some(place + &inside.unwrap_or_default())
}

fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.iter().zip(base).take_while(|(one, other)| one == other).count();
    // No relative path leads to another drive.
    if shared == 0 {
        return path.into();
    }
    let up = base.iter().skip(shared).map(|_| "..".as_ref());
    [".".as_ref()].into_iter().chain(up).chain(path.iter().skip(shared)).collect::<PathBuf>()
}

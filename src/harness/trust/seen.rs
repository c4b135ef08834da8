//! What the user has seen of one project. It is kept in two files beside the trust record.
//!
//! If they are lost or damaged, nothing counts as seen, so more changes wait and none slips
//! through.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::version::{PartName, Version};
use crate::util::files::{load, store};

const FORMAT: u32 = 1;
const MOST_VERSIONS: usize = 50;
const MOST_COMMITS: usize = 200;

/// A map by file, and then by the part's name within that file.
type ByPart<T> = BTreeMap<String, BTreeMap<String, T>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    version: u32,
    /// For each work tree, the commits at which the user has trusted it.
    pub commits: BTreeMap<PathBuf, Vec<String>>,
    parts: ByPart<SeenPart>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeenPart {
    /// The digest of the version that was there when the part last passed.
    pub last: String,
    /// The digests of all its versions that have passed, in the order in which they first did.
    pub all: Vec<String>,
}

/// The text of each part's last version. The texts are kept apart from the digests, since they are
/// seldom read.
#[derive(Default, Serialize, Deserialize)]
pub struct SeenTexts {
    version: u32,
    parts: ByPart<String>,
}

/// What is to be added to what has been seen.
#[derive(Default)]
pub struct Sightings {
    pub parts: BTreeMap<PartName, Version>,
    pub commits: BTreeMap<PathBuf, Vec<String>>,
    /// The work trees that are no repositories any more.
    pub gone: Vec<PathBuf>,
}

impl Sightings {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.commits.is_empty() && self.gone.is_empty()
    }
}

impl Seen {
    /// Gives the file of digests and the file of texts that belong to a trust record.
    pub fn files(record: &Path) -> [PathBuf; 2] {
        [record.with_extension("seen"), record.with_extension("texts")]
    }

    pub fn exists(record: &Path) -> bool {
        let [file, _] = Self::files(record);
        file.exists()
    }

    pub fn load(record: &Path) -> Self {
        let [file, _] = Self::files(record);
        load(&file).filter(|seen: &Self| seen.version == FORMAT).unwrap_or_default()
    }

    /// A part that was never seen counts as last seen absent.
    pub fn part(&self, name: &PartName) -> SeenPart {
        get(&self.parts, name).cloned().unwrap_or_default()
    }

    pub fn is_last(&self, name: &PartName, version: &Version) -> bool {
        get(&self.parts, name).map_or("", |part| &part.last) == version.digest
    }

    /// Lists the names of the parts that a file has had.
    pub fn parts_of(&self, file: &str) -> impl Iterator<Item = &String> {
        self.parts.get(file).into_iter().flat_map(BTreeMap::keys)
    }

    /// Lists the files that were there when they were last seen.
    pub fn present_files(&self) -> impl Iterator<Item = &String> {
        let is_present =
            |parts: &BTreeMap<String, SeenPart>| parts.values().any(|part| !part.last.is_empty());
        self.parts.iter().filter(move |(_, parts)| is_present(parts)).map(|(file, _)| file)
    }

    /// Adds the sightings to the stored files. The caller must hold the lock of the trust records.
    pub fn update(record: &Path, sightings: &Sightings) -> io::Result<()> {
        if sightings.is_empty() {
            return Ok(());
        }
        let mut seen = Self::load(record);
        let mut texts = SeenTexts::load(record);
        for (name, version) in &sightings.parts {
            let parts = seen.parts.entry(name.file.clone()).or_default();
            let part = parts.entry(name.part.clone()).or_default();
            part.last.clone_from(&version.digest);
            push_new(&mut part.all, &version.digest, MOST_VERSIONS);
            let parts = texts.parts.entry(name.file.clone()).or_default();
            parts.insert(name.part.clone(), version.text.to_string());
        }
        for work_tree in &sightings.gone {
            seen.commits.remove(work_tree);
        }
        for (work_tree, commits) in &sightings.commits {
            let known = seen.commits.entry(work_tree.clone()).or_default();
            for commit in commits {
                push_new(known, commit, MOST_COMMITS);
            }
        }
        seen.version = FORMAT;
        texts.version = FORMAT;
        let [digests_file, texts_file] = Self::files(record);
        store(&texts_file, &texts)?;
        store(&digests_file, &seen)
    }
}

impl SeenTexts {
    pub fn load(record: &Path) -> Self {
        let [_, file] = Seen::files(record);
        load(&file).filter(|texts: &Self| texts.version == FORMAT).unwrap_or_default()
    }

    pub fn of(&self, name: &PartName) -> &str {
        get(&self.parts, name).map_or("", String::as_str)
    }
}

fn get<'a, T>(parts: &'a ByPart<T>, name: &PartName) -> Option<&'a T> {
    parts.get(&name.file)?.get(&name.part)
}

/// Adds an item that is not there yet, and drops the oldest one if there are then too many.
fn push_new(list: &mut Vec<String>, item: &String, most: usize) {
    if !list.contains(item) {
        list.push(item.clone());
    }
    if list.len() > most {
        list.remove(0);
    }
}

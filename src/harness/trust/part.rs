//! Splits a file into the parts that are judged one by one, so that a change to one toolkit's entry
//! or locked packages does not hold back another toolkit.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::version::{ENTRY, FileKind, MOST_TEXT_BYTES, OPTION, Parts, Version};
use crate::harness::folder::source::file_digest;
use crate::harness::lock::lockfile::Lockfile;
use crate::harness::secrets::dotenv::Dotenv;
use crate::harness::settings::SettingsFile;
use crate::harness::settings::json::{self, Node};
use crate::harness::text::text_from;
use crate::harness::{Location, Trees};
use crate::util::files::digest;

/// The name of the one part of a file that is not split.
pub const WHOLE: &str = "";
/// The name of the part that says where a link leads.
pub const LINK: &str = "(link)";

impl FileKind {
    /// Reads the parts of a file on disk. A file that cannot be read has none.
    pub fn read(self, file: &Path, project: &Location) -> Parts {
        if self == Self::Link {
            let target = fs::read_link(file).unwrap_or_default();
            return one(LINK, Version::of(target.as_os_str().as_encoded_bytes()));
        }
        let Ok(metadata) = fs::metadata(file) else { return Parts::new() };
        if !metadata.is_file() {
            return Parts::new();
        }
        if self == Self::Source && metadata.len() > MOST_TEXT_BYTES as u64 {
            return one(WHOLE, Version { digest: file_digest(file), text: "".into() });
        }
        let bytes = fs::read(file).ok();
        bytes.and_then(|bytes| self.split(&bytes, project)).unwrap_or_default()
    }

    /// Gives the version that a file had before git wrote it with CRLF, if that differs from `now`.
    /// It does only for a file that is too large or not UTF-8, whose digest covers its line ends.
    pub fn before_checkout(self, file: &Path, now: &Version) -> Option<Version> {
        if self != Self::Source || !now.text.is_empty() {
            return None;
        }
        let bytes = fs::read(file).ok()?;
        let mut plain = Vec::with_capacity(bytes.len());
        for byte in &bytes {
            if *byte == b'\n' && plain.last() == Some(&b'\r') {
                plain.pop();
            }
            plain.push(*byte);
        }
        if plain.len() == bytes.len() { None } else { Some(Version::of(&plain)) }
    }

    /// Splits a file's content into parts, or gives `None` if it is not valid for this kind of
    /// file.
    pub fn split(self, bytes: &[u8], project: &Location) -> Option<Parts> {
        let text = || text_from(bytes).ok();
        let file = &project.settings;
        Some(match self {
            Self::Source => one(WHOLE, Version::of(bytes)),
            Self::Link => one(LINK, Version::of(bytes)),
            Self::ToolkitJson => {
                let node = text().and_then(|it| json::parse_required(&it, file, file).ok());
                let version = node.map(|node| Version::of_json(&node.to_json()));
                one(WHOLE, version.unwrap_or_else(|| Version::of(bytes)))
            }
            Self::Settings => of_settings(&SettingsFile::parse(&text()?, file, project).ok()?),
            Self::Lock => {
                let toolkits = Lockfile::parse(&text()?, file).ok()?.toolkits;
                toolkits.iter().map(|(name, trees)| (name.clone(), of_trees(name, trees))).collect()
            }
            Self::Variables => of_variables(&Dotenv::parse(&text()?)),
        })
    }
}

pub fn of_settings(settings: &SettingsFile) -> Parts {
    let mut entries: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for entry in &settings.entries {
        entries.entry(&entry.key).or_default().push(entry.to_json());
    }
    let mut parts = Parts::new();
    for (name, mut namesakes) in entries {
        let value = if namesakes.len() == 1 { namesakes.remove(0) } else { namesakes.into() };
        parts.insert(format!("{ENTRY}{name}"), Version::of_json(&value));
    }
    for group in settings.options.iter().flat_map(members) {
        if group.members().is_err() {
            parts.insert(format!("{OPTION}{}", group.key), Version::of_json(&group.to_json()));
        }
        for option in members(group) {
            let name = format!("{OPTION}{}.{}", group.key, option.key);
            parts.insert(name, Version::of_json(&option.to_json()));
        }
    }
    parts
}

pub fn of_trees(toolkit: &str, trees: &Trees) -> Version {
    if trees.is_empty() {
        return Version::default();
    }
    let lock = Lockfile { toolkits: [(toolkit.to_owned(), trees.clone())].into() };
    let text = lock.to_text();
    let (_header, tables) = text.split_once("\n\n").unwrap_or_default();
    Version::of(tables.as_bytes())
}

/// A value may be a secret, so only its digest is kept.
pub fn of_variables(dotenv: &Dotenv) -> Parts {
    let version = |(name, value): (&String, &String)| {
        (name.clone(), Version { digest: digest([name, value]), text: "".into() })
    };
    dotenv.variables.iter().map(version).collect()
}

fn members(node: &Node) -> impl Iterator<Item = &Node> {
    node.members().unwrap_or_default().iter().filter(|member| !member.is_note())
}

pub fn one(name: &str, version: Version) -> Parts {
    Parts::from([(name.to_owned(), version)])
}

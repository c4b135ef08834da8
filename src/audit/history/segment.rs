//! Where the history's files lie, and how they are named.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::util::dirs::Dirs;
use crate::util::files::digest;

const SUFFIX: &str = ".jsonl";

pub struct Segment {
    pub path: PathBuf,
    /// In UTC, as `2026-12-25`.
    pub day: String,
    /// Counts the segments of that day.
    pub number: u32,
    pub bytes: u64,
    /// No line in it is of a later time.
    pub modified: SystemTime,
}

impl Segment {
    pub fn path(folder: &Path, day: &str, number: u32) -> PathBuf {
        folder.join(format!("{day}-{number:06}{SUFFIX}"))
    }

    /// The segments in a folder, oldest first. Any other file there is not kitbag's.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut segments: Vec<_> = entries.filter_map(|entry| Self::of(&entry)).collect();
        segments.sort_by(|a, b| (&a.day, a.number).cmp(&(&b.day, b.number)));
        segments
    }

    fn of(entry: &fs::DirEntry) -> Option<Self> {
        let name = entry.file_name();
        let (day, number) = name.to_str()?.strip_suffix(SUFFIX)?.rsplit_once('-')?;
        humantime::parse_rfc3339(&format!("{day}T00:00:00Z")).ok()?;
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            path: entry.path(),
            day: day.into(),
            number: number.parse().ok()?,
            bytes: metadata.len(),
            modified: metadata.modified().ok()?,
        })
    }
}

/// The folder of the hosts that run exactly the harnesses `roots`.
pub fn folder(dirs: &Dirs, roots: &[PathBuf]) -> PathBuf {
    base(dirs).join(tags(roots))
}

/// The folders of the hosts that run `roots`, alone or with a further harness.
pub fn folders(dirs: &Dirs, roots: &[PathBuf]) -> Vec<PathBuf> {
    let (entries, wanted) = (fs::read_dir(base(dirs)).into_iter().flatten().flatten(), tags(roots));
    let matching = entries.filter(|it| it.file_name().to_string_lossy().starts_with(&wanted));
    matching.map(|entry| entry.path()).collect()
}

pub fn base(dirs: &Dirs) -> PathBuf {
    dirs.state.join("history/v1")
}

fn tags(roots: &[PathBuf]) -> String {
    let tag = |root: &PathBuf| digest([root.as_os_str().as_encoded_bytes()])[..12].to_owned();
    roots.iter().map(tag).collect::<Vec<_>>().join("-")
}

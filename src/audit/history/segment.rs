//! Where the history's files lie, and how they are named.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::util::dirs::Dirs;
use crate::util::files::digest;

const SUFFIX: &str = ".jsonl";

/// One file of the history.
pub struct HistorySegment {
    pub path: PathBuf,
    /// The day on which it was begun, in UTC, written as `2026-12-25`.
    pub day: String,
    /// Its number among the segments of that day, from 0.
    pub number: u32,
    pub bytes: u64,
    /// The time of the last write. No line in the segment has a later time.
    pub modified: SystemTime,
}

impl HistorySegment {
    pub fn path(folder: &Path, day: &str, number: u32) -> PathBuf {
        folder.join(format!("{day}-{number:06}{SUFFIX}"))
    }

    /// Lists the segments in a folder, oldest first. Files with other names are ignored.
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

/// Returns the folder of the hosts that run exactly the harnesses `roots`.
pub fn folder(dirs: &Dirs, roots: &[PathBuf]) -> PathBuf {
    base(dirs).join(tags(roots))
}

/// Lists the folders of the hosts that run the harnesses `roots`, alone or with a further one.
pub fn folders(dirs: &Dirs, roots: &[PathBuf]) -> Vec<PathBuf> {
    let entries = fs::read_dir(base(dirs)).into_iter().flatten().flatten();
    let wanted = tags(roots);
    let matching = entries.filter(|it| it.file_name().to_string_lossy().starts_with(&wanted));
    matching.map(|entry| entry.path()).collect()
}

pub fn base(dirs: &Dirs) -> PathBuf {
    dirs.state.join("history/v1")
}

/// Names a folder by a digest of each root. A project's tag follows core's, so the name of core's
/// folder is a prefix of every project's.
fn tags(roots: &[PathBuf]) -> String {
    let tag = |root: &PathBuf| digest([root.as_os_str().as_encoded_bytes()])[..12].to_owned();
    roots.iter().map(tag).collect::<Vec<_>>().join("-")
}

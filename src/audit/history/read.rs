//! Finding calls in the history, and following it as it grows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::begun;
use super::segment::{self, HistorySegment};
use crate::Diagnostic;
use crate::audit::line::AuditLine;
use crate::util::dirs::Dirs;

/// Some file systems round a file's modification time down by up to this much.
const FILE_TIME_SLACK: Duration = Duration::from_secs(2);
/// An unfinished last line that has not grown in this time is no longer being written.
const WRITE_WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct HistoryFilter {
    pub toolkit: Option<String>,
    pub since: Option<SystemTime>,
    pub only_failed: bool,
    /// Makes [`HistoryReader::newest`] include the slow calls that have begun and not ended.
    pub with_begun: bool,
}

impl HistoryFilter {
    fn matches(&self, line: &AuditLine<'_>) -> bool {
        self.since.is_none_or(|since| line.time >= since)
            && (self.toolkit.is_none() || self.toolkit.as_deref() == line.toolkit.as_deref())
            && (!self.only_failed || line.has_failed())
    }

    fn may_match(&self, segment: &HistorySegment) -> bool {
        self.since.is_none_or(|since| segment.modified + FILE_TIME_SLACK >= since)
    }
}

pub struct FoundLines {
    /// The lines, oldest first.
    pub lines: Vec<Bytes>,
    /// This is true if the limit may have left out earlier lines.
    pub is_cut: bool,
}

/// Reads the history, and returns each line only once. A second reading has only what has been
/// written since the first.
#[derive(Clone)]
pub struct HistoryReader {
    dirs: Dirs,
    roots: Vec<PathBuf>,
    /// If this is set, the other folders of `roots` are not read.
    only_folder: Option<PathBuf>,
    /// The offset up to which each segment has been read or skipped.
    offsets: HashMap<PathBuf, u64>,
    /// What is wrong with each file or folder that could not be read whole.
    damage: BTreeMap<PathBuf, Diagnostic>,
}

impl HistoryReader {
    /// Makes a reader for the hosts that run the harnesses `roots`, alone or with a further one.
    pub fn new(dirs: &Dirs, roots: &[PathBuf]) -> Self {
        Self {
            dirs: dirs.clone(),
            roots: roots.into(),
            only_folder: None,
            offsets: HashMap::new(),
            damage: BTreeMap::new(),
        }
    }

    /// Makes a reader for one folder, which has the calls of one project or of core alone.
    pub fn of_folder(dirs: &Dirs, folder: PathBuf) -> Self {
        Self { only_folder: Some(folder), ..Self::new(dirs, &[]) }
    }

    /// Returns the newest `limit` lines that match.
    pub fn newest(
        &mut self,
        filter: &HistoryFilter,
        limit: usize,
    ) -> Result<FoundLines, Diagnostic> {
        let mut found = Vec::<(SystemTime, Bytes)>::new();
        let mut is_cut = false;
        for (segment, offset) in self.unread(filter).into_iter().rev() {
            if is_cut && found.last().is_none_or(|(oldest, _)| segment.modified <= *oldest) {
                break;
            }
            let bytes = self.read(&segment, offset)?;
            let matching = self
                .parse(&segment.path, offset, &bytes)
                .into_iter()
                .filter(|line| filter.matches(line));
            let start = found.len();
            found.extend(matching.map(|line| (line.time, bytes.slice_ref(line.text.as_bytes()))));
            // The stable sort below puts the newest first. Reversing the lines beforehand keeps
            // calls of the same millisecond in their order.
            found[start..].reverse();
            if found.len() > limit {
                found.sort_by_key(|(time, _)| Reverse(*time));
                found.truncate(limit);
                is_cut = true;
            }
        }
        if filter.with_begun {
            found.extend(self.begun(filter)?);
        }
        found.sort_by_key(|(time, _)| Reverse(*time));
        is_cut |= found.len() > limit;
        found.truncate(limit);
        Ok(FoundLines { lines: found.into_iter().rev().map(|(_, line)| line).collect(), is_cut })
    }

    /// Visits the lines that match, in about the order of their times, a segment at a time.
    pub fn visit(
        &mut self,
        filter: &HistoryFilter,
        mut visit: impl FnMut(AuditLine<'_>),
    ) -> Result<(), Diagnostic> {
        for (segment, offset) in self.unread(filter) {
            let bytes = self.read(&segment, offset)?;
            for line in self.parse(&segment.path, offset, &bytes) {
                if filter.matches(&line) {
                    visit(line);
                }
            }
        }
        Ok(())
    }

    /// Returns the damage that has been found since this was last called.
    pub fn take_damage(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.damage).into_values().collect()
    }

    /// Reads the lines of the calls that have begun and not ended, each with its time.
    fn begun(&mut self, filter: &HistoryFilter) -> Result<Vec<(SystemTime, Bytes)>, Diagnostic> {
        let mut found = Vec::new();
        for file in self.folders().iter().flat_map(|folder| begun::all_in(folder)) {
            let bytes = read_lines(&file, 0)?;
            let matching = self.parse(&file, 0, &bytes).into_iter().filter(|it| filter.matches(it));
            found.extend(matching.map(|line| (line.time, bytes.slice_ref(line.text.as_bytes()))));
        }
        Ok(found)
    }

    /// Parses `bytes`, which were read from `offset` on. Lines that cannot be parsed are noted as
    /// damage.
    fn parse<'a>(&mut self, file: &Path, offset: u64, bytes: &'a [u8]) -> Vec<AuditLine<'a>> {
        let mut lines = Vec::new();
        let mut damaged = Vec::new();
        for (text, number) in bytes.split(|byte| *byte == b'\n').zip(1_usize..) {
            if let Some(line) = AuditLine::parse(text) {
                lines.push(line);
            } else if let Some((before, last)) = AuditLine::split_glued(text) {
                match AuditLine::parse(before) {
                    Some(first) => lines.push(first),
                    None => damaged.push(number),
                }
                lines.push(last);
            } else if !text.trim_ascii().is_empty() {
                damaged.push(number);
            }
        }
        if let Some(first) = damaged.first() {
            // A line's number is known only if the file was read from its start.
            let place = if offset == 0 { format!(":{first}") } else { String::new() };
            let what = match damaged.len() {
                1 => "a line of the history is damaged".to_owned(),
                count => format!("{count} lines of the history are damaged"),
            };
            let why = Diagnostic::new(format!("{}{place}: {what}", file.display()))
                .cause("calls may be missing from what is shown")
                .hint("delete the damaged lines, or the file");
            self.damage.insert(file.into(), why);
        }
        lines
    }

    /// Returns the folders to read, and notes as damage any that cannot be listed.
    fn folders(&mut self) -> Vec<PathBuf> {
        let folders = match &self.only_folder {
            Some(folder) => vec![folder.clone()],
            None => segment::folders(&self.dirs, &self.roots),
        };
        for folder in folders.iter().chain([&segment::base(&self.dirs)]) {
            if let Err(error) = fs::read_dir(folder)
                && error.kind() != io::ErrorKind::NotFound
            {
                self.damage.insert(folder.clone(), unreadable(folder, error));
            }
        }
        folders
    }

    /// Returns the segments that have grown and may match, oldest first, each with the offset to go
    /// on from. Every segment then counts as read to its end, even if the caller skips it.
    fn unread(&mut self, filter: &HistoryFilter) -> Vec<(HistorySegment, u64)> {
        let folders = self.folders();
        let mut segments: Vec<_> =
            folders.iter().flat_map(|it| HistorySegment::all_in(it)).collect();
        segments.sort_by_key(|segment| segment.modified);
        let ends = segments.iter().map(|it| (it.path.clone(), it.bytes)).collect();
        let offsets = std::mem::replace(&mut self.offsets, ends);
        let mut unread = Vec::new();
        for segment in segments {
            let offset = match offsets.get(&segment.path) {
                Some(&offset) if offset <= segment.bytes => offset,
                // The segment is new, or it has shrunk because it was deleted and begun anew.
                _ => 0,
            };
            if offset < segment.bytes && filter.may_match(&segment) {
                unread.push((segment, offset));
            }
        }
        unread
    }

    fn read(&mut self, segment: &HistorySegment, offset: u64) -> Result<Bytes, Diagnostic> {
        let bytes = read_lines(&segment.path, offset)?;
        self.offsets.insert(segment.path.clone(), offset + bytes.len() as u64);
        Ok(bytes)
    }
}

/// Reads a file from `offset` on. A last line that is still being written is left for the next
/// reading. A file that has been deleted reads as empty.
fn read_lines(path: &Path, offset: u64) -> Result<Bytes, Diagnostic> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.read_to_end(&mut bytes)?;
        if bytes.last().is_some_and(|last| *last != b'\n') {
            std::thread::sleep(WRITE_WAIT);
            if file.read_to_end(&mut bytes)? > 0 {
                bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |at| at + 1));
            }
        }
        Ok(())
    });
    match read {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unreadable(path, error)),
        _ => Ok(bytes.into()),
    }
}

fn unreadable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("{} could not be read", path.display()))
        .cause(error)
        .hint("give it back to its owner, or delete it")
}

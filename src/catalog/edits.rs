//! Tells the user's edits of a toolkit's source from the code that its server writes. The source is
//! that of its folder, and the local code that its command names.
//!
//! The system does not say who wrote a file, so this goes by when. A change is the server's if it
//! was made while the server was starting, or was being stopped. It is also the server's if it was
//! made shortly after a start, to a file that is new or that the server has written before. The file
//! that the server runs from is never taken for its own, since people save that one at any moment.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::harness::{Launch, Program, PythonEntry, Spec, file_digest, named_code, source_files};
use crate::platform::file_status::FileStatus;

/// A server may still be setting itself up for this long after it has listed its tools.
pub const WARM_UP: Duration = Duration::from_secs(10);
/// A stop is taken to last this long if its end is never recorded, as when kitbag is killed.
const LONGEST_STOP: Duration = Duration::from_secs(10);
/// Files are stamped by a coarse clock, which can be this far behind the one that kitbag reads.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);
/// The names that count as an entry point even if no command names them, in the folder or in its
/// `src`.
const USUAL_ENTRY_POINTS: [&str; 3] = ["server", "index", "main"];

/// A toolkit's source, read when its server has just listed its tools for the first time.
pub struct SourceAtStart {
    /// When the start began, before any install or build.
    began: SystemTime,
    pub ended: SystemTime,
    /// The files by their paths in the toolkit's folder. A file outside it goes by its path from
    /// the harness's base.
    files: BTreeMap<String, SourceFile>,
}

struct SourceFile {
    digest: String,
    changed_at: SystemTime,
    is_entry_point: bool,
    is_outside: bool,
}

/// Where the user has edited a toolkit's source.
#[derive(Default)]
pub struct Edits {
    pub in_folder: bool,
    /// Whether the edit is in code that the toolkit's command names outside its folder.
    pub outside: bool,
}

/// What is remembered of a folder's source from one start to the next.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceRecord {
    files: BTreeMap<String, FileRecord>,
    start_ended: SystemTime,
    /// When the server had warmed up, or had exited if that was sooner.
    warm_up_ended: SystemTime,
    /// The times since that start at which a process of the server was being stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stops: Vec<Stop>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stop {
    began: SystemTime,
    ended: SystemTime,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FileRecord {
    digest: String,
    /// Whether the server, and not the user, made the file's last change.
    is_generated: bool,
    /// Whether the file lies outside the toolkit's folder.
    #[serde(default)]
    is_outside: bool,
}

impl SourceAtStart {
    /// Reads the source of a toolkit whose start began at `began`. Returns `None` if it has no
    /// source on this machine.
    pub fn read(spec: &Spec, began: SystemTime) -> Option<Self> {
        let launch = spec.launch.as_ref()?;
        let ended = SystemTime::now();
        let folder = spec.folder.as_deref();
        let mut paths = named_code(spec);
        paths.retain(|path| folder.is_none_or(|folder| !path.starts_with(folder)));
        if folder.is_none() && paths.is_empty() {
            return None;
        }
        paths.extend(folder.map(source_files).unwrap_or_default());
        let mut files = BTreeMap::new();
        for path in paths {
            let in_folder = folder.and_then(|folder| path.strip_prefix(folder).ok());
            // The leading dot keeps an outside file's name apart from that of a file in the folder.
            let from_base =
                Path::new(".").join(path.strip_prefix(&spec.harness.base).unwrap_or(&path));
            let name = in_folder.unwrap_or(&from_base);
            let is_argument = launch.args.iter().any(|word| launch.cwd.join(word) == path);
            // The time is read last, so that a write in between is not given an earlier one.
            let file = SourceFile {
                digest: file_digest(&path),
                changed_at: changed_at(&path).unwrap_or(ended),
                is_entry_point: is_argument || is_entry_point(name, launch),
                is_outside: in_folder.is_none(),
            };
            files.insert(name.to_string_lossy().into_owned(), file);
        }
        Some(Self { began, ended, files })
    }

    /// Says whether any of the folder's files was written during this start.
    pub fn has_written(&self) -> bool {
        self.files.values().any(|file| !file.is_outside && file.changed_at >= self.began)
    }

    /// Returns the record to keep, and where the user has edited the source since the `last` one.
    pub fn compare(&self, last: Option<&SourceRecord>) -> (SourceRecord, Edits) {
        let mut files = BTreeMap::new();
        let mut edits = Edits::default();
        for (name, SourceFile { digest, changed_at, is_entry_point, is_outside }) in &self.files {
            let known = last.and_then(|last| last.files.get(name));
            let is_generated = match known {
                Some(known) if *changed_at >= self.began && *is_entry_point => {
                    // The old record is kept, so the change counts as an edit at the next start,
                    // unless that start writes the file too.
                    files.insert(name.clone(), known.clone());
                    continue;
                }
                _ if *changed_at >= self.began => !is_entry_point,
                Some(known) if known.digest == *digest => known.is_generated,
                _ => {
                    let is_from_warm_up = known.is_none_or(|known| known.is_generated)
                        && last.is_some_and(|last| last.was_warming_up(*changed_at));
                    let is_from_stop =
                        !is_entry_point && last.is_some_and(|last| last.was_stopping(*changed_at));
                    let is_servers = is_from_warm_up || is_from_stop;
                    if *is_outside {
                        // An unknown file is no edit, since the command may name another file by
                        // itself, as when a variable has a new value.
                        edits.outside |= !is_servers && known.is_some();
                    } else {
                        edits.in_folder |= !is_servers;
                    }
                    is_servers
                }
            };
            files.insert(
                name.clone(),
                FileRecord { digest: digest.clone(), is_generated, is_outside: *is_outside },
            );
        }
        for (name, known) in last.iter().flat_map(|last| &last.files) {
            edits.in_folder |=
                !known.is_outside && !known.is_generated && !files.contains_key(name);
        }
        // An older process may still be stopping, and write what this start has not seen.
        let mut stops = last.map(|last| last.stops.clone()).unwrap_or_default();
        stops.retain(|stop| stop.ended >= self.ended);
        let warm_up_ended = self.ended + WARM_UP;
        let record = SourceRecord { files, start_ended: self.ended, warm_up_ended, stops };
        (record, edits)
    }
}

impl SourceRecord {
    /// Notes that the server whose start ended at `start_ended` has exited, and writes no more.
    pub fn note_exit(&mut self, start_ended: SystemTime, exited: SystemTime) {
        if self.start_ended == start_ended {
            self.warm_up_ended = self.warm_up_ended.min(exited);
        }
    }

    /// Records that kitbag began to stop a process. It is called again with `exited` once the
    /// process is gone.
    pub fn note_stop(&mut self, began: SystemTime, exited: Option<SystemTime>) {
        self.stops.retain(|stop| stop.began != began);
        self.stops.push(Stop { began, ended: exited.unwrap_or(began + LONGEST_STOP) });
    }

    fn was_stopping(&self, changed_at: SystemTime) -> bool {
        let covers =
            |stop: &Stop| changed_at + FILE_CLOCK_LAG >= stop.began && changed_at <= stop.ended;
        self.stops.iter().any(covers)
    }

    /// Only the end of the warm-up is checked, since any change that the record has not seen came
    /// after its start.
    fn was_warming_up(&self, changed_at: SystemTime) -> bool {
        changed_at <= self.warm_up_ended
    }
}

/// Says whether the server runs from this file. `name` is the file's path in the toolkit's folder.
fn is_entry_point(name: &Path, launch: &Launch) -> bool {
    let is_named = match &launch.program {
        Program::Python(PythonEntry::File(file) | PythonEntry::Object(file, _)) => file == name,
        Program::Command(command) => {
            launch.args.iter().chain([command]).any(|word| Path::new(word).ends_with(name))
        }
        Program::Python(PythonEntry::Script(_)) | Program::Node => false,
    };
    let stem = name.strip_prefix("src").unwrap_or(name).with_extension("");
    is_named || USUAL_ENTRY_POINTS.iter().any(|usual| stem == Path::new(usual))
}

/// Returns when the file's inode last changed. A program can set a file's modification time, but
/// not this one.
fn changed_at(file: &Path) -> Option<SystemTime> {
    FileStatus::of(file).ok()?.changed_at()
}

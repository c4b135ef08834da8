//! Appending to the history, and keeping it within its bounds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::begun;
use super::segment::{self, HistorySegment};
use crate::audit::append;
use crate::platform::owner::inherit_owner;
use crate::util::dirs::Dirs;

/// A new segment is begun once the current one has reached this size.
const SEGMENT_BYTES: u64 = 1 << 20;
/// The most that is kept in each folder, which is room for more than a million calls.
const KEPT_BYTES: u64 = 256 << 20;
const KEPT_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A disk that is nearly full takes some batches and not others, and must not flood stderr.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct HistoryWriter {
    /// The day and the path of the segment that was last written.
    current: Option<(String, PathBuf)>,
    /// The file of each call that is recorded as begun, by its number.
    begun: HashMap<u64, PathBuf>,
    warned: Option<Instant>,
}

impl HistoryWriter {
    /// Appends lines to the newest segment. If they cannot be written, they are left out with a
    /// warning.
    pub fn append(&mut self, dirs: &Dirs, roots: &[PathBuf], lines: &[u8]) {
        let folder = segment::folder(dirs, roots);
        let written = self.open(dirs, &folder).and_then(|file| append::write(&file, lines));
        self.warn_if_failed(written, &folder);
    }

    /// Records a slow call, until [`Self::remove_begun`] is called with its number.
    pub fn add_begun(&mut self, dirs: &Dirs, roots: &[PathBuf], number: u64, line: &[u8]) {
        let folder = segment::folder(dirs, roots);
        let path = begun::new_path(&folder);
        let written = append::open(&path).and_then(|file| append::write(&file, line));
        self.warn_if_failed(written.and_then(|()| inherit_owner(&path, &folder)), &folder);
        self.begun.insert(number, path);
    }

    pub fn remove_begun(&mut self, number: u64) {
        if let Some(path) = self.begun.remove(&number) {
            let _ = fs::remove_file(path);
        }
    }

    fn warn_if_failed(&mut self, written: io::Result<()>, folder: &Path) {
        if let Err(error) = written
            && self.warned.is_none_or(|at| at.elapsed() > BETWEEN_WARNINGS)
        {
            self.warned = Some(Instant::now());
            tracing::warn!(
                "calls are left out of the history until it can be written: {}: {error}",
                folder.display()
            );
        }
    }

    /// Opens the segment to append to. It is opened anew for each write, since another host may
    /// have filled it, or the user may have deleted it.
    fn open(&mut self, dirs: &Dirs, folder: &Path) -> io::Result<File> {
        let today = &*jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
        if let Some((day, path)) = &self.current
            && day == today
            && path.parent() == Some(folder)
            && let Ok(file) = File::options().append(true).open(path)
            && file.metadata()?.len() < SEGMENT_BYTES
        {
            return Ok(file);
        }
        let newest = HistorySegment::all_in(folder).into_iter().rfind(|it| it.day == today);
        let number = match newest {
            Some(full) if full.bytes >= SEGMENT_BYTES => full.number.saturating_add(1),
            Some(newest) => newest.number,
            None => 0,
        };
        let path = HistorySegment::path(folder, today, number);
        if !path.exists() {
            prune(dirs, folder);
        }
        let file = append::open(&path)?;
        inherit_owner(&path, folder)?;
        self.current = Some((today.into(), path));
        Ok(file)
    }
}

/// Deletes segments to make room for a new one in the folder `own`. It also deletes what is too old
/// in all other folders, since a harness that is no longer used has no host to do that.
fn prune(dirs: &Dirs, own: &Path) {
    for folder in segment::folders(dirs, &[]) {
        let mut bytes = if folder == own { SEGMENT_BYTES } else { 0 };
        for segment in HistorySegment::all_in(&folder).into_iter().rev() {
            bytes += segment.bytes;
            if bytes > KEPT_BYTES || segment.modified.elapsed().is_ok_and(|age| age > KEPT_AGE) {
                let _ = fs::remove_file(segment.path);
            }
        }
        for file in begun::all_in(&folder) {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_AGE)) {
                let _ = fs::remove_file(file);
            }
        }
    }
}

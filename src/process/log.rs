//! One toolkit's log: plain text, masked, and capped in size and rate.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::harness::{Limits, Spec};
use crate::platform::LockedFile;
use crate::platform::paths::NULL_DEVICE;
use crate::platform::permissions::{Writing, open_private};
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;
use crate::util::secrets::Secrets;
use crate::util::text::cut;

const LONGEST_LINE: usize = 8 << 10;
/// How much of a line is searched for secrets. It is more than is shown, so that cutting the line
/// cannot expose the start of one.
pub(super) const LONGEST_INPUT: usize = 2 * LONGEST_LINE;
/// Lines are dropped while this many bytes wait for the disk.
const MOST_PENDING: usize = 4 << 20;

#[derive(Clone)]
pub struct Log(Arc<Inner>);

struct Inner {
    writer: Arc<Writer>,
    secrets: Secrets,
    lines_per_second: u32,
    /// When the current second began, and how many lines were offered in it.
    second: Mutex<(Instant, u64)>,
}

/// Writes away from the runtime's thread, so that a slow disk holds up no call.
struct Writer {
    path: PathBuf,
    rotate_at: u64,
    pending: Mutex<String>,
    /// This is held while writing, which keeps the lines in order.
    turn: Mutex<()>,
}

impl Log {
    pub fn new(dirs: &Dirs, spec: &Spec, limits: &Limits) -> Self {
        Self::at(Self::path(dirs, &spec.key), spec.secrets.clone(), limits)
    }

    /// A log that discards everything, for a process whose stderr must not be kept.
    pub fn nowhere() -> Self {
        Self::at(NULL_DEVICE.into(), Secrets::default(), &Limits::default())
    }

    pub fn at(path: PathBuf, secrets: Secrets, limits: &Limits) -> Self {
        let writer = Writer {
            path,
            rotate_at: limits.log_bytes,
            pending: Mutex::default(),
            turn: Mutex::default(),
        };
        Self(Arc::new(Inner {
            writer: Arc::new(writer),
            secrets,
            lines_per_second: limits.log_lines_per_second,
            second: Mutex::new((Instant::now(), 0)),
        }))
    }

    /// A toolkit's log file, which several hosts may append to. When full it is renamed to `PATH.1`.
    pub fn path(dirs: &Dirs, key: &str) -> PathBuf {
        dirs.state.join("logs").join(format!("{key}.log"))
    }

    pub(super) fn file(&self) -> &Path {
        &self.0.writer.path
    }

    /// Appends a line. Errors are ignored, since a full disk is no reason to fail a toolkit.
    pub fn line(&self, bytes: &[u8]) {
        let limit = u64::from(self.0.lines_per_second);
        let text = match self.count_line() {
            count if count <= limit => cut(&self.clean(bytes), LONGEST_LINE),
            count if count == limit + 1 => format!(
                "kitbag: dropping lines beyond {limit} a second (kitbag.limits.logLinesPerSecond)"
            ),
            _ => return,
        };
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let mut pending = self.0.writer.pending.lock();
        let is_first = pending.is_empty();
        if pending.len() < MOST_PENDING {
            *pending += &format!("{time} {text}\n");
        }
        drop(pending);
        if Handle::try_current().is_err() {
            self.0.writer.flush();
        } else if is_first {
            // This one task also writes the lines that are added before it runs.
            self.flush();
        }
    }

    /// Starts writing the pending lines. The returned task ends once they are in the file.
    pub(super) fn flush(&self) -> JoinHandle<()> {
        let writer = self.0.writer.clone();
        spawn_blocking(move || writer.flush())
    }

    /// Reads the last lines of a log, oldest first. If the file has too few, the rest come from the
    /// rotated one.
    pub fn tail(path: &Path, lines: usize) -> Vec<String> {
        let newer = last_lines(path, lines).unwrap_or_default();
        let older = last_lines(&rotated(path), lines - newer.len()).unwrap_or_default();
        [older, newer].concat()
    }

    /// Makes a line safe to show, by masking secrets and removing whatever a terminal would obey.
    pub(super) fn clean(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_INPUT)]);
        let plain = anstream::adapter::strip_str(&text).to_string();
        let plain = plain.replace(|c: char| c.is_control() && c != '\t', " ");
        self.0.secrets.mask(&plain).trim_end().to_owned()
    }

    /// Counts one more line, and returns how many there have been in the current second.
    fn count_line(&self) -> u64 {
        let (began, count) = &mut *self.0.second.lock();
        if began.elapsed() >= Duration::from_secs(1) {
            *began = Instant::now();
            *count = 0;
        }
        *count += 1;
        *count
    }
}

/// Writes the last lines at once, since a command that is about to exit does not wait for
/// background work.
impl Drop for Inner {
    fn drop(&mut self) {
        self.writer.flush();
    }
}

impl Writer {
    fn flush(&self) {
        let _turn = self.turn.lock();
        let lines = std::mem::take(&mut *self.pending.lock());
        for line in lines.split_inclusive('\n') {
            let _ = self.append(line);
        }
    }

    /// Opens the file anew for each line. That way no descriptor is held, and a rotation by another
    /// host is followed.
    fn append(&self, line: &str) -> io::Result<()> {
        let Self { path, rotate_at, .. } = self;
        let open = || open_private(path, Writing::Append);
        let mut file = open().or_else(|error| {
            create_private_dir(path.parent().ok_or(error)?)?;
            open()
        })?;
        file.write_all(line.as_bytes())?;
        // The size is checked again under the lock, since another host may just have rotated the
        // file.
        if file.stream_position()? >= *rotate_at
            && let Some(_lock) = LockedFile::if_unused(file)
            && fs::metadata(path)?.len() >= *rotate_at
        {
            fs::rename(path, rotated(path))?;
            open()?;
        }
        Ok(())
    }
}

fn rotated(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

fn last_lines(path: &Path, count: usize) -> io::Result<Vec<String>> {
    let mut file = File::open(path)?;
    let enough = (count as u64).saturating_mul(LONGEST_INPUT as u64);
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(enough)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.lines().rev().take(count).map(str::to_owned).collect();
    lines.reverse();
    Ok(lines)
}

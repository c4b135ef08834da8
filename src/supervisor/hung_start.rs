//! Remembers, from one host to the next, that a toolkit's last start hung. A list does not wait
//! for such a toolkit. The record is written early, since a host often ends before `startTimeout`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::catalog::launch_digest;
use crate::harness::Spec;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::{digest, write_atomically};

/// A start that has taken this long counts as hung, unless it goes on to succeed.
const LONGEST_START: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct HungStart {
    file: PathBuf,
    /// A digest of the spec and the source, so that a mended toolkit is waited for again.
    version: String,
    limit: Duration,
}

impl HungStart {
    pub fn of(dirs: &Dirs, spec: &Spec, source: &str) -> Self {
        let file = dirs.cache.join("hung-starts").join(format!("{}.v1", spec.key));
        let limit = LONGEST_START.min(spec.lifecycle.start_timeout / 2);
        Self { file, version: digest([&launch_digest(spec), source]), limit }
    }

    pub async fn is_recorded(&self) -> bool {
        let Self { file, version, .. } = self.clone();
        unblock(move || fs::read_to_string(file).is_ok_and(|recorded| recorded == version)).await
    }

    /// Runs `start`, and records it as hung once it is overdue. The record is removed only if the
    /// start succeeds.
    pub async fn watch<T, E>(self, start: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let mut start = std::pin::pin!(start);
        let outcome = match tokio::time::timeout(self.limit, &mut start).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let Self { file, version, .. } = self.clone();
                tokio::join!(start, unblock(move || write_atomically(&file, version.as_bytes()))).0
            }
        };
        if outcome.is_ok() {
            tokio::task::spawn_blocking(move || fs::remove_file(self.file));
        }
        outcome
    }
}

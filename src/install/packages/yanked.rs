//! Remembers which of a toolkit's releases their authors have yanked, so that `status` can warn of
//! them without asking the index. A lock installs such a release all the same.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lockable::releases;
use crate::harness::{Ecosystem, Spec};
use crate::install::job::Job;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::{load, store};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct YankedReleases {
    version: u32,
    /// Each release as `NAME==VERSION`.
    releases: Vec<String>,
}

/// Returns the releases that uv's or pip's `output` calls yanked, each as `NAME==VERSION`.
pub fn named_in(output: &str) -> Vec<String> {
    let by_uv = |line: &str| {
        let (before, _) = line.split_once("` is yanked")?;
        Some(before.rsplit('`').next()?.to_owned())
    };
    let by_pip = |line: &str| {
        let (_, rest) = line.split_once("is a yanked version: '")?;
        let (name, rest) = rest.split_once("' candidate (version ")?;
        let name = name.to_lowercase().replace(['_', '.'], "-");
        Some(format!("{name}=={}", rest.split(' ').next()?))
    };
    output.lines().filter_map(|line| by_uv(line).or_else(|| by_pip(line))).collect()
}

/// Adds to what is known of the job's toolkit.
pub async fn add(job: &Job<'_>, mut releases: Vec<String>) {
    if !releases.is_empty() {
        releases.extend(read(job.dirs, job.spec));
        releases.sort();
        releases.dedup();
        replace(job, releases).await;
    }
}

/// Replaces what is known of the job's toolkit. A failure only costs the warning.
pub async fn replace(job: &Job<'_>, releases: Vec<String>) {
    let file = record_file(job.dirs, job.spec);
    let _ = unblock(move || store(&file, &YankedReleases { version: FORMAT, releases })).await;
}

/// Returns the warning about the `yanked` releases that the toolkit's lock has.
pub fn warning(spec: &Spec, yanked: &[String]) -> Option<String> {
    let trees = spec.trees();
    let mut locked = releases(Ecosystem::Python, trees.get(&Ecosystem::Python)?);
    locked.retain(|it| yanked.contains(&format!("{}=={}", it.name, it.version)));
    if locked.is_empty() {
        return None;
    }
    let named: Vec<_> = locked.iter().map(|it| format!("{} {}", it.name, it.version)).collect();
    Some(format!(
        "kitbag.lock has {}, which the index has yanked; run `kitbag update {}`",
        named.join(", "),
        spec.name
    ))
}

/// Returns the releases that were last known to be yanked.
pub fn read(dirs: &Dirs, spec: &Spec) -> Vec<String> {
    let record = load::<YankedReleases>(&record_file(dirs, spec));
    record.filter(|it| it.version == FORMAT).map(|it| it.releases).unwrap_or_default()
}

fn record_file(dirs: &Dirs, spec: &Spec) -> PathBuf {
    dirs.cache.join("yanked").join(format!("{}.json", spec.key))
}

//! Follows the files that a plan came from. Whatever has changed, the whole plan is read again, and
//! each toolkit's machine works out what that means for it.

pub mod file_watcher;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::directory::ActivePlan;
use super::machine::ReloadTrigger;
use super::reconcile::Reconciler;
use super::review;
use super::toolkit::Toolkit;
use crate::catalog::Accepted;
use crate::harness::{Harnesses, Plan, Verdict, real_path, source_inputs};
use crate::upstream::oauth::Credentials;
use crate::util::dirs::Dirs;
use file_watcher::{FileWatcher, QUIET};

/// If something could not be read, it is read again after this pause even if no file changes. The
/// pause then doubles.
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest such pause while a settings file cannot be read. It is short, since that holds back
/// a whole harness.
const LONGEST_FOR_SETTINGS: Duration = Duration::from_secs(2);
/// The longest such pause while only entries are broken. It is long, since mending one most often
/// takes an edit, which is noticed anyway.
const LONGEST_FOR_ENTRIES: Duration = Duration::from_secs(300);

/// Applies the plan whenever a file changes. With `all_sources`, an edit to any toolkit's source
/// reloads it; otherwise only an edit to a failed one's does.
pub async fn follow(reconciler: Reconciler, all_sources: bool) {
    let mut watcher = FileWatcher::new();
    let mut trigger = ReloadTrigger::Outdated;
    let directory = &reconciler.context.directory;
    let mut changes = directory.changes();
    let mut retry = None;
    loop {
        reconciler.apply(&trigger, Harnesses::read).await;
        review::unmark_accepted(&reconciler.context).await;
        trigger = if all_sources { ReloadTrigger::Outdated } else { ReloadTrigger::FileEvent };

        let plan = directory.plan();
        let dirs = reconciler.context.dirs.clone();
        let waiting = waiting_toolkits(&plan);
        let pause = retry_pause(&plan.plan, retry);
        let watching = move || (watcher.watch(inputs(&plan, &dirs, all_sources)), watcher);
        let Ok((watches_more, returned)) = spawn_blocking(watching).await else { return };
        watcher = returned;
        if watches_more {
            // A file that changed before it was watched gave no event, so the plan is read once
            // more.
            continue;
        }
        let new_waiting = changes.wait_for(|()| waiting_toolkits(&directory.plan()) != waiting);
        retry = pause;
        tokio::select! {
            () = watcher.changed() => retry = None,
            () = sleep(retry.unwrap_or_default()), if retry.is_some() => {}
            () = new_waiting.map(|_| ()) => sleep(QUIET).await,
        }
        watcher.settled().await;
    }
}

/// Returns how long to wait before reading again, if anything could not be read. No file changes
/// when a descriptor comes free or a disk comes back, so there may be no event.
fn retry_pause(plan: &Plan, last_pause: Option<Duration>) -> Option<Duration> {
    let longest = if !plan.faults.is_empty() {
        LONGEST_FOR_SETTINGS
    } else if plan.entries.iter().any(|entry| matches!(entry.verdict, Verdict::Broken(_))) {
        LONGEST_FOR_ENTRIES
    } else {
        return None;
    };
    Some(last_pause.map_or(FIRST_RETRY, |pause| longest.min(pause * 2)))
}

/// Returns the names of the toolkits that have failed, and of those that wait for a review. More
/// files are watched for these, so the watches are renewed when either list changes.
fn waiting_toolkits(plan: &ActivePlan) -> [Vec<String>; 2] {
    [Toolkit::has_failed, Toolkit::has_marks].map(|is_waiting| {
        plan.toolkits.values().filter(|it| is_waiting(it)).map(|it| it.name.clone()).collect()
    })
}

fn inputs(plan: &ActivePlan, dirs: &Dirs, all_sources: bool) -> BTreeSet<PathBuf> {
    let mut inputs = plan.plan.inputs.clone();
    for toolkit in plan.toolkits.values() {
        let Some(spec) = toolkit.spec() else { continue };
        if toolkit.has_marks() {
            inputs.push(Accepted::file(dirs, &spec.key));
        }
        if !all_sources && !toolkit.has_failed() {
            continue;
        }
        inputs.extend(spec.folder.iter().flat_map(|folder| source_inputs(folder)));
        inputs.extend(Credentials::files(dirs, &spec));
    }
    // A symbolic link is watched both where it stands and where it leads, since either can change.
    let both = |path: &PathBuf| {
        [
            path.parent().zip(path.file_name()).map(|(up, name)| real_path(up).join(name)),
            Some(real_path(path)),
        ]
    };
    inputs.iter().flat_map(both).flatten().collect()
}

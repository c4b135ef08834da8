//! Follows the files that a plan came from. An event only says "read the plan again".

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures_util::FutureExt;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::directory::ActivePlan;
use super::file_watcher::{FileWatcher, QUIET};
use super::machine::ReloadTrigger;
use super::reconcile::Reconciler;
use super::review;
use super::toolkit::Toolkit;
use crate::catalog::Accepted;
use crate::harness::{Harnesses, real_path, source_inputs};
use crate::upstream::oauth::Credentials;
use crate::util::dirs::Dirs;

/// Applies the plan whenever a file changes. `all_sources` also reloads on an edit to a source.
pub async fn follow(reconciler: Reconciler, all_sources: bool) {
    let (mut watcher, mut trigger) = (FileWatcher::new(), ReloadTrigger::Outdated);
    let directory = &reconciler.context.directory;
    let mut changes = directory.changes();
    loop {
        reconciler.apply(&trigger, Harnesses::read).await;
        review::unmark_accepted(&reconciler.context).await;
        trigger = if all_sources { ReloadTrigger::Outdated } else { ReloadTrigger::FileEvent };

        let (plan, dirs) = (directory.plan(), reconciler.context.dirs.clone());
        let waiting = waiting_toolkits(&plan);
        let watching = move || (watcher.watch(inputs(&plan, &dirs, all_sources)), watcher);
        let Ok((watches_more, returned)) = spawn_blocking(watching).await else { return };
        watcher = returned;
        if watches_more {
            // What changed before it was watched gave no event.
            continue;
        }
        let new_waiting = changes.wait_for(|()| waiting_toolkits(&directory.plan()) != waiting);
        tokio::select! {
            () = watcher.changed() => {}
            () = new_waiting.map(drop) => sleep(QUIET).await,
        }
        watcher.settled().await;
    }
}

/// The toolkits for which an edit or a login means another try, and those that wait for a review.
fn waiting_toolkits(plan: &ActivePlan) -> [Vec<String>; 2] {
    [Toolkit::has_failed, Toolkit::has_marked_tools].map(|is_waiting| {
        plan.toolkits.values().filter(|it| is_waiting(it)).map(|it| it.name.clone()).collect()
    })
}

fn inputs(plan: &ActivePlan, dirs: &Dirs, all_sources: bool) -> BTreeSet<PathBuf> {
    let mut inputs = plan.plan.inputs.clone();
    for toolkit in plan.toolkits.values() {
        let marked = toolkit.spec().filter(|_| toolkit.has_marked_tools());
        inputs.extend(marked.map(|spec| Accepted::file(dirs, &spec.key)));
        let Some(spec) = toolkit.spec().filter(|_| all_sources || toolkit.has_failed()) else {
            continue;
        };
        inputs.extend(spec.folder.iter().flat_map(|folder| source_inputs(folder)));
        inputs.extend(Credentials::files(dirs, &spec));
    }
    // A link matters both where it stands and where it leads.
    let both = |path: &PathBuf| {
        [
            path.parent().zip(path.file_name()).map(|(up, name)| real_path(up).join(name)),
            Some(real_path(path)),
        ]
    };
    inputs.iter().flat_map(both).flatten().collect()
}

//! Locks a toolkit that a running host has made at an agent's request.

use crate::Diagnostic;
use crate::harness::Harnesses;
use crate::install::Installer;
use crate::process::Watchdog;
use crate::setup::edit::Transaction;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

use super::HarnessLock;

/// Records the packages of the new toolkit `name`, as `kitbag new` does, so that the project's lock
/// stays whole.
pub async fn lock_new_toolkit(
    mut harnesses: Harnesses,
    dirs: &Dirs,
    name: &str,
) -> Result<(), Diagnostic> {
    let location = harnesses.peek_target(false)?;
    let (plan, lock) = unblock({
        let dirs = dirs.clone();
        let location = location.clone();
        move || {
            let plan = harnesses.read();
            HarnessLock::open(&harnesses, &plan, &location, &dirs).map(|lock| (plan, lock))
        }
    })
    .await?;
    let installer = Installer::new(dirs, &Watchdog::new());
    let installer = installer.with_minimum_age(plan.options.minimum_release_age);
    // Any lines under this name are those of an earlier toolkit.
    let spec = lock.toolkit(name)?.spec.with_trees(Default::default());
    let trees = installer.lock(&spec, true).await?.trees;

    let dirs = dirs.clone();
    unblock(move || {
        let mut transaction = Transaction::begin(&dirs, &location, &format!("lock {}", spec.name))?;
        HarnessLock::write(&lock.path, &spec.name, &trees, &mut transaction)?;
        transaction.commit()?;
        Ok(())
    })
    .await
}

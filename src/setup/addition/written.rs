//! An approved toolkit that is in the harness on trial.

use std::sync::Arc;

use parking_lot::Mutex;

use super::harnesses::HarnessesAsRead;
use super::offer::Addition;
use crate::Diagnostic;
use crate::harness::{Location, Lockfile, Spec, Trees, toolkit_key};
use crate::install::{Healer, Installer};
use crate::process::Watchdog;
use crate::setup::Editor;
use crate::setup::edit::Transaction;
use crate::setup::versions::HarnessLock;
use crate::upstream::oauth::withhold_old_login;
use crate::util::blocking::{in_background, unblock};

/// Dropping this takes the toolkit out again, unless it has been [kept](Self::keep).
pub struct WrittenAddition {
    harnesses: HarnessesAsRead,
    harness: Location,
    name: String,
    /// Each step of a transaction may wait for a lock, so all are taken on other threads.
    transaction: Arc<Mutex<Option<Transaction>>>,
    /// The toolkit's spec with its locked packages, once it has any.
    locked: Option<Arc<Spec>>,
}

impl WrittenAddition {
    /// Writes the toolkit. The harnesses are judged again first, since an approval takes time.
    pub fn write(before: HarnessesAsRead, addition: Addition) -> Result<Self, Diagnostic> {
        let Addition { harness, draft, server, .. } = addition;
        let name = draft.name.clone();
        let mut transaction = Transaction::begin(&before.dirs, &harness, &format!("add {name}"))?;
        let harnesses = HarnessesAsRead::read(before.harnesses, before.dirs);
        harnesses.check_usable()?;
        harnesses.check_free(&name, &harness)?;
        server.check_new(&harnesses)?;
        if harness.is_project() && harness.root().symlink_metadata().is_err() {
            transaction.make_project(&harness)?;
        }
        if let Some(url) = draft.entry.get("url").and_then(|url| url.as_str()) {
            withhold_old_login(&harnesses.dirs, &name, &toolkit_key(&name, &harness.root()), url)?;
        }
        Editor { location: harness.clone() }.add(vec![draft], &mut transaction)?;
        transaction.unlock();
        let harnesses = HarnessesAsRead::read(harnesses.harnesses, harnesses.dirs);
        let transaction = Arc::new(Mutex::new(Some(transaction)));
        Ok(Self { harnesses, harness, name, transaction, locked: None })
    }

    /// Records the toolkit's packages in the lock.
    pub async fn lock(&mut self) -> Result<(), Diagnostic> {
        let HarnessesAsRead { harnesses, plan, dirs } = self.harnesses.clone();
        let harness = self.harness.clone();
        let lock = unblock(move || HarnessLock::open(&harnesses, &plan, &harness, &dirs)).await?;
        let spec = lock.toolkit(&self.name)?.spec.with_trees(Trees::new());
        let mut resolved = Ok(Trees::new());
        if spec.launch.is_some() {
            resolved = self.installer().lock(&spec, true).await.map(|it| it.trees);
        }
        // The lock is written even if resolving has failed, to remove any lines that an earlier
        // toolkit of this name has left.
        self.write_lock(resolved.clone().unwrap_or_default()).await?;
        let trees = resolved?;
        if !trees.is_empty() {
            self.locked = Some(spec.with_trees(trees));
        }
        Ok(())
    }

    /// Gives a source of earlier dependencies, if the toolkit is locked and `failure` is that of an
    /// import.
    pub fn healer(&self, failure: &Diagnostic) -> Option<Healer> {
        Healer::new(&self.installer(), self.locked.as_ref()?, failure)
    }

    pub async fn write_lock(&self, trees: Trees) -> Result<(), Diagnostic> {
        let path = Lockfile::path(&self.harness, &self.harnesses.dirs);
        let name = self.name.clone();
        let transaction = self.transaction.clone();
        unblock(move || match &mut *transaction.lock() {
            Some(transaction) => HarnessLock::write(&path, &name, &trees, transaction),
            None => Ok(()),
        })
        .await
    }

    pub async fn keep(self) -> Result<(), Diagnostic> {
        unblock(move || self.transaction.lock().take().map_or(Ok(()), Transaction::commit)).await
    }

    /// Takes the toolkit out again, and returns once it is gone.
    pub async fn undo(self) {
        unblock(move || drop(self.transaction.lock().take())).await;
    }

    fn installer(&self) -> Installer {
        let HarnessesAsRead { plan, dirs, .. } = &self.harnesses;
        Installer::new(dirs, &Watchdog::new()).with_minimum_age(plan.options.minimum_release_age)
    }
}

impl Drop for WrittenAddition {
    fn drop(&mut self) {
        let transaction = self.transaction.clone();
        in_background(move || drop(transaction.lock().take()));
    }
}

//! What the supervisor publishes: the toolkits, their merged catalogue, and notice of changes.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::sync::{broadcast, watch};

use super::instance::InstanceUid;
use super::machine::InstanceKey;
use super::merger::Merger;
use super::owner::Owners;
use super::toolkit::Toolkit;
use crate::Diagnostic;
use crate::harness::{Options, Plan, Scope, Verdict};
use crate::mcp::Notification;
use crate::mcp::listing::Listing;
use crate::util::latest::Latest;

/// A client that falls this many notices behind misses the oldest.
const NOTICE_BACKLOG: usize = 256;

#[derive(Default)]
pub struct ActivePlan {
    pub plan: Plan,
    /// The folders of the harnesses that the plan was read from, core first.
    pub roots: Vec<std::path::PathBuf>,
    /// The toolkits that have an actor, in the order in which they were discovered.
    pub toolkits: IndexMap<String, Arc<Toolkit>, foldhash::fast::RandomState>,
}

impl ActivePlan {
    /// Returns the toolkits by harness and name, since a namesake in the other harness is another
    /// toolkit.
    pub(super) fn by_scope(&self) -> HashMap<(Scope, String), Arc<Toolkit>> {
        let entries = self.plan.entries.iter();
        entries
            .filter(|entry| matches!(entry.verdict, Verdict::Run(_) | Verdict::Broken(_)))
            .filter_map(|it| {
                Some(((it.scope, it.name.clone()), self.toolkits.get(&it.name)?.clone()))
            })
            .collect()
    }

    /// Explains why no toolkit runs under `name`, and names the remedy.
    pub fn why_not_running(&self, name: &str) -> Diagnostic {
        let entry = self.plan.entries.iter().find(|entry| entry.name == name);
        match entry.map(|entry| &entry.verdict) {
            Some(Verdict::Disabled) => Diagnostic::new(format!("toolkit `{name}` is disabled"))
                .hint(format!("run `kitbag enable {}`", shell_words::quote(name))),
            Some(Verdict::Untrusted) => {
                Diagnostic::new(format!("toolkit `{name}` is in a project that is untrusted"))
                    .hint("the user must run `kitbag trust` in that project")
            }
            _ => no_such_toolkit(name),
        }
    }
}

pub fn no_such_toolkit(name: &str) -> Diagnostic {
    Diagnostic::new(format!("there is no toolkit `{name}`")).hint("`kitbag status` lists them")
}

/// A notification that a toolkit sent for whoever has subscribed: a resource's update, or a task's
/// status.
pub struct Notice {
    pub toolkit: String,
    /// The sender's key. A subscription goes by this, since it is renewed on each instance with
    /// that key.
    pub key: InstanceKey,
    /// The sender. A task goes by this, since each instance may number its tasks from 1.
    pub instance: InstanceUid,
    pub notification: Notification,
}

pub struct ToolkitDirectory {
    plan: Latest<ActivePlan>,
    /// Keeps the catalogue of the shared lists.
    pub(super) merger: Merger,
    pub(super) owners: Owners,
    changes: watch::Sender<()>,
    notices: broadcast::Sender<Arc<Notice>>,
}

impl Default for ToolkitDirectory {
    fn default() -> Self {
        Self {
            plan: Latest::default(),
            merger: Merger::default(),
            owners: Owners::default(),
            changes: watch::Sender::new(()),
            notices: broadcast::Sender::new(NOTICE_BACKLOG),
        }
    }
}

impl ToolkitDirectory {
    pub fn plan(&self) -> Arc<ActivePlan> {
        self.plan.load()
    }

    pub fn options(&self) -> Arc<Options> {
        self.plan.load().plan.options.clone()
    }

    pub fn toolkit(&self, name: &str) -> Option<Arc<Toolkit>> {
        self.plan.load().toolkits.get(name).cloned()
    }

    /// Returns a receiver that fires whenever the plan, a toolkit's state or any list changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn notices(&self) -> broadcast::Receiver<Arc<Notice>> {
        self.notices.subscribe()
    }

    pub(super) fn publish(&self, plan: ActivePlan) {
        let old = self.plan.store(Arc::new(plan));
        let identities =
            |plan: &ActivePlan| plan.toolkits.values().map(Arc::as_ptr).collect::<Vec<_>>();
        if identities(&old) == identities(&self.plan.load()) {
            self.notify()
        } else {
            self.invalidate_catalog()
        }
    }

    /// Puts `listing` in place of the lists that the instance under `key` provides. Returns whether
    /// that has changed them.
    pub(super) fn replace_listing(
        &self,
        toolkit: &Toolkit,
        key: InstanceKey,
        listing: Arc<Listing>,
    ) -> bool {
        if key.owner().is_none() {
            let has_changed = toolkit.set_listing(listing);
            if has_changed {
                self.invalidate_catalog();
            }
            return has_changed;
        }
        let Some(instance) = toolkit.instance(key) else { return false };
        let Some(own) = &instance.own else { return false };
        if own.listing.load() == listing {
            return false;
        }
        own.listing.store(listing);
        own.owner.invalidate_catalog();
        self.notify();
        true
    }

    /// Marks every catalogue as outdated, since the shared lists are part of each owner's too.
    pub(super) fn invalidate_catalog(&self) {
        self.merger.invalidate();
        for owner in self.owners.all() {
            owner.invalidate_catalog();
        }
        self.notify();
    }

    pub(super) fn notify(&self) {
        self.changes.send_replace(());
    }

    pub(super) fn announce(&self, notice: Notice) {
        let _ = self.notices.send(Arc::new(notice));
    }
}

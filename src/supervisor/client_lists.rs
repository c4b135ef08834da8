//! The toolkits' lists as one client gets them: those of its own instances, and for every other
//! toolkit the shared ones. What one client's instance lists never reaches another client.

use std::sync::Arc;
use std::time::Duration;

use super::directory::ToolkitDirectory;
use super::instance::Instance;
use super::machine::{InstanceKey, OwnerId};
use super::merger::Merger;
use super::owner::InstanceOwner;
use super::toolkit::Toolkit;
use crate::catalog::{Catalog, ListedToolkit};
use crate::harness::Prefix;
use crate::mcp::caller::Client;
use crate::mcp::listing::Kind;

#[derive(Clone, Copy)]
pub struct ClientLists<'a> {
    directory: &'a ToolkitDirectory,
    /// The key of the client's own instances, or `Main` for the shared lists alone.
    key: InstanceKey,
}

impl ToolkitDirectory {
    pub fn lists_for(&self, client: &Client) -> ClientLists<'_> {
        ClientLists { directory: self, key: InstanceKey::Own(OwnerId::of(client)) }
    }

    /// Returns the lists of a client that has no instance of its own.
    pub fn shared_lists(&self) -> ClientLists<'_> {
        ClientLists { directory: self, key: InstanceKey::Main }
    }

    /// Returns the catalogue of the shared lists. What is shown to a client goes through
    /// [`Self::lists_for`] instead.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.shared_lists().catalog()
    }

    pub async fn merged(&self) {
        self.shared_lists().merged().await;
    }

    pub async fn wait_while(&self, limit: Duration, awaited: impl Fn(&Toolkit) -> bool) {
        self.shared_lists().wait_while(limit, awaited).await;
    }
}

impl<'a> ClientLists<'a> {
    /// Returns the current catalogue. A caller that can wait calls [`Self::merged`] first, since
    /// any merge that is still due is otherwise made on the thread that serves calls.
    pub fn catalog(self) -> Arc<Catalog> {
        let merged = self.merged_lists();
        merged.merger().current(|| merged.sources())
    }

    /// Waits until the changes so far are in the catalogue. Calls go on meanwhile.
    pub async fn merged(self) {
        let merged = self.merged_lists();
        merged.merger().catch_up(|| merged.sources()).await;
    }

    /// Returns the catalogue in which a call looks up `name`. That is the last one if the changes
    /// since then do not bear on the name, and otherwise the current one.
    pub fn catalog_for(self, kind: Kind, name: &str) -> Arc<Catalog> {
        self.merged_lists().last_catalog_for(kind, name).unwrap_or_else(|| self.catalog())
    }

    /// Tells whether [`Self::catalog_for`] would have to merge first.
    pub fn needs_merge_for(self, kind: Kind, name: &str) -> bool {
        self.merged_lists().last_catalog_for(kind, name).is_none()
    }

    /// Waits, for at most `limit`, until no toolkit is `awaited`, and then for their lists to be merged.
    pub async fn wait_while(self, limit: Duration, awaited: impl Fn(&Toolkit) -> bool) {
        let mut changes = self.directory.changes();
        let settled =
            changes.wait_for(|()| !self.directory.plan().toolkits.values().any(|it| awaited(it)));
        let _ = tokio::time::timeout(limit, settled).await;
        self.merged().await;
    }

    /// Returns the toolkit's spec and lists, or `None` if it has not listed yet.
    pub fn source(self, toolkit: &Toolkit) -> Option<ListedToolkit> {
        toolkit.source_for(self.key)
    }

    /// Tells whether a list should wait for `toolkit`, because its first or changed lists are about
    /// to come.
    pub fn holds_up_lists(self, toolkit: &Toolkit, limit: Duration) -> bool {
        if toolkit.is_pending() {
            return toolkit.is_worth_waiting_for(limit);
        }
        self.is_relisting(toolkit, limit)
    }

    /// Tells whether the lists of `toolkit` went stale less than `limit` ago, and are being read
    /// again.
    pub fn is_relisting(self, toolkit: &Toolkit, limit: Duration) -> bool {
        self.lister(toolkit).is_some_and(|instance| instance.staleness.is_recent(limit))
    }

    /// Makes `toolkit` list again, if it runs.
    pub fn recheck_lists(self, toolkit: &Toolkit) {
        if let Some(instance) = self.lister(toolkit) {
            instance.staleness.mark();
        }
    }

    /// Makes `toolkit` list again, if it runs and does not announce changes of its resources.
    pub fn recheck_resources(self, toolkit: &Toolkit) {
        if let Some(instance) = self.lister(toolkit)
            && instance.connection.capabilities.has("resources")
            && !instance.connection.capabilities.declares("resources", "listChanged")
        {
            instance.staleness.mark();
        }
    }

    /// Makes `toolkit` list again, if it runs and the `ttlMs` of one of its lists has passed.
    pub fn recheck_expired_lists(self, toolkit: &Toolkit) {
        if let Some(instance) = self.lister(toolkit)
            && instance.connection.has_expired_list()
        {
            instance.staleness.mark();
        }
    }

    /// Returns the running instance whose lists the client gets.
    fn lister(self, toolkit: &Toolkit) -> Option<Arc<Instance>> {
        toolkit.instance(self.key).or_else(|| toolkit.instance(InstanceKey::Main))
    }

    /// Chooses the catalogue for this client. Most instances list just what their toolkit does, and
    /// their owners then share one catalogue, which saves a merge for each.
    fn merged_lists(self) -> MergedLists<'a> {
        let directory = self.directory;
        let owner = self.key.owner().and_then(|id| directory.owners.get(id));
        let differs = || directory.plan().toolkits.values().any(|it| it.lists_differ_for(self.key));
        let owner = owner.filter(|owner| *owner.has_own_lists.lock().get_or_insert_with(differs));
        MergedLists { directory, owner }
    }
}

/// The lists that go into one catalogue: an owner's, or else the shared one.
struct MergedLists<'a> {
    directory: &'a ToolkitDirectory,
    owner: Option<Arc<InstanceOwner>>,
}

impl MergedLists<'_> {
    fn merger(&self) -> &Merger {
        self.owner.as_ref().map_or(&self.directory.merger, |owner| &owner.merger)
    }

    fn source(&self, toolkit: &Toolkit) -> Option<ListedToolkit> {
        match &self.owner {
            Some(owner) => toolkit.source_for(InstanceKey::Own(owner.id)),
            None => toolkit.source(),
        }
    }

    fn sources(&self) -> Vec<ListedToolkit> {
        self.directory.plan().toolkits.values().filter_map(|it| self.source(it)).collect()
    }

    /// Returns the last catalogue that was merged, unless a change since then may bear on `name`.
    fn last_catalog_for(&self, kind: Kind, name: &str) -> Option<Arc<Catalog>> {
        let (catalog, is_current) = self.merger().last(|| self.sources());
        if is_current {
            return Some(catalog);
        }
        let spec = &catalog.find(kind, name)?.source.spec;
        let plan = self.directory.plan();
        let (position, _, toolkit) = plan.toolkits.get_full(&spec.name)?;
        if !catalog.has_merged(&self.source(toolkit)?) {
            return None;
        }
        // A name that does not begin with its toolkit's goes to the first toolkit that lists it.
        let is_named =
            matches!(kind, Kind::Tool | Kind::Prompt) && spec.exposure.prefix == Prefix::Name;
        let mut earlier = plan.toolkits.values().take(position).filter_map(|it| self.source(it));
        let is_uncontested = is_named || earlier.all(|source| catalog.has_merged(&source));
        is_uncontested.then_some(catalog)
    }
}

//! Tracks changed definitions in a running host.
//!
//! Each new list is compared with the accepted definitions before anyone sees it, and what has
//! changed or is new gets a mark. The marks go into the cache with the list, so neither a call nor
//! a start from cached lists has to read the accepted definitions.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::connect::{self, Connector};
use super::context::{PrimaryClient, SupervisorContext};
use super::instance::Instance;
use super::machine::{InstanceId, InstanceKey, StartPolicy};
use super::toolkit::Toolkit;
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::catalog::changes::{self, NewList, ToolkitChanges};
use crate::catalog::edits::{SourceAtStart, SourceRecord, WARM_UP};
use crate::catalog::{Accepted, ListedToolkit, unmarked};
use crate::harness::{OnChange, Spec};
use crate::install::harness_id;
use crate::mcp::Json;
use crate::mcp::apps;
use crate::mcp::listing::Listing;
use crate::mcp::parts::{ByPart, Part};
use crate::upstream::ClientIdentity;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

impl Toolkit {
    /// Tells whether the toolkit has `"onChange": "hold"`.
    pub fn holds_changes(&self) -> bool {
        let snapshot = self.snapshot.load();
        snapshot.spec.as_ref().is_some_and(|spec| spec.exposure.on_change == OnChange::Hold)
    }

    pub(super) fn has_marks(&self) -> bool {
        !self.marked_sources().is_empty()
    }

    /// Returns the lists that have marks, each with the key of the instance that provides it. The
    /// shared lists come first.
    fn marked_sources(&self) -> Vec<(InstanceKey, ListedToolkit)> {
        let snapshot = self.snapshot.load();
        let owned = snapshot.instances.iter().filter(|it| it.own.is_some()).map(|it| it.key);
        let keys = std::iter::once(InstanceKey::Main).chain(owned);
        let sources = keys.filter_map(|key| Some((key, self.source_for(key)?)));
        sources.filter(|(_, source)| !source.listing.marks.is_empty()).collect()
    }
}

/// Marks the list of an instance that has just been started.
pub async fn mark_first(connector: &Connector<'_>, listing: Arc<Listing>) -> Arc<Listing> {
    let Connector { context, toolkit, version, client, .. } = connector;
    let dirs = context.dirs.clone();
    let spec = version.spec.clone();
    let harness = unblock(move || follow_harness(&dirs, &spec)).await;
    let list = NewList {
        capabilities: client.identity.capabilities.text().into(),
        source: Some(version.source.clone()),
        harness,
        for_this_client: items_for_this_client(connector, &listing).await,
        served: toolkit.source().map(|source| source.listing),
    };
    let start = read_source(connector).await;
    let start_ended = start.as_ref().map(|start| start.ended);
    let listing = mark(context, version, list, Arc::unwrap_or_clone(listing), start).await;
    let listing = warn_of_marks(version, listing);
    if let Some(start_ended) = start_ended {
        note_early_exit(connector, start_ended);
    }
    listing
}

/// Returns the id of the toolkit's harness, and brings its accepted definitions along if that
/// harness has been moved. A harness that can have no id stays known by its path.
pub(super) fn follow_harness(dirs: &Dirs, spec: &Spec) -> Option<String> {
    let id = harness_id(dirs, &spec.harness)?;
    if let Err(error) = Accepted::follow_move(dirs, spec, &id) {
        tracing::warn!("the accepted definitions of `{}` could not be moved: {error}", spec.name);
    }
    Some(id)
}

/// Reads the state of the toolkit's source, by which the user's edits are told from the server's
/// own writes. Returns `None` for a toolkit that has no source on this machine.
async fn read_source(connector: &Connector<'_>) -> Option<SourceAtStart> {
    let spec = connector.version.spec.clone();
    let began = SystemTime::now() - connector.began.elapsed();
    unblock(move || SourceAtStart::read(&spec, began)).await
}

/// Records the server's exit if it comes while the server may still be warming up. What changes in
/// its folder after the exit is certainly not its own doing.
fn note_early_exit(connector: &Connector<'_>, start_ended: SystemTime) {
    let dirs = connector.context.dirs.clone();
    let spec = connector.version.spec.clone();
    let processes = connector.processes.clone();
    connector.context.finish_later(async move {
        if timeout(WARM_UP, processes.wait()).await.is_err() {
            return;
        }
        let exited = SystemTime::now();
        edit_record(&dirs, &spec, move |record| record.note_exit(start_ended, exited)).await;
    });
}

/// Records when the stop of an instance's `processes` begins, which is now, and when it ends. What
/// is written in the toolkit's source in between counts as the server's, not as an edit.
pub fn note_stop(context: &SupervisorContext, spec: &Arc<Spec>, processes: &TaskTracker) {
    if spec.launch.is_none() {
        return;
    }
    let began = SystemTime::now();
    let dirs = context.dirs.clone();
    let spec = spec.clone();
    let processes = processes.clone();
    context.finish_later(async move {
        // The beginning is recorded at once, since a client may kill a host that is slow to leave.
        let beginning = edit_record(&dirs, &spec, move |record| record.note_stop(began, None));
        let exit = async {
            processes.wait().await;
            SystemTime::now()
        };
        let ((), exited) = tokio::join!(beginning, exit);
        edit_record(&dirs, &spec, move |record| record.note_stop(began, Some(exited))).await;
    });
}

/// Changes the record of a toolkit's source, if there is one.
async fn edit_record(
    dirs: &Dirs,
    spec: &Arc<Spec>,
    change: impl Fn(&mut SourceRecord) + Send + 'static,
) {
    let dirs = dirs.clone();
    let spec = spec.clone();
    unblock(move || {
        // `kitbag remove` may have deleted the record, which must not come back.
        if Accepted::file(&dirs, &spec.key).exists() {
            // A failure is ignored here, since the toolkit's next start warns of a record that
            // cannot be written.
            let _ = Accepted::edit(&dirs, &spec, |accepted, _| {
                if let Some(record) = &mut accepted.files {
                    change(record);
                }
            });
        }
    })
    .await;
}

/// Marks a list that a running instance has given again. `first` is the list that it started with.
///
/// What a local process changes while it runs is excused: it is served without a review, for as
/// long as that process lives.
pub async fn mark_again(
    context: &SupervisorContext,
    toolkit: &Toolkit,
    instance: &Instance,
    first: &Listing,
    listing: Listing,
) -> Arc<Listing> {
    let served = toolkit.source_for(instance.key).map(|source| source.listing);
    if let Some(served) = served.as_ref().filter(|it| it.has_same_definitions(&listing)) {
        return Arc::new(Listing { marks: served.marks.clone(), ..listing });
    }
    let list = NewList { capabilities: context.capabilities(), served, ..NewList::default() };
    let mut listing = mark(context, &instance.version, list, listing, None).await;
    if instance.version.spec.launch.is_some() {
        for (part, key, mark) in listing.marks.iter_mut() {
            // A change that has waited for a review since the start is not excused by being listed
            // again.
            let has_waited =
                first.marks.get(part, key).is_some_and(|it| it.accepted == mark.accepted);
            if !has_waited {
                mark.excused_for = Some(instance.id);
            }
        }
    }
    warn_of_marks(&instance.version, listing)
}

/// Ends the excuses of the instance `id`, which has stopped. What it changed while it ran now waits
/// for a review.
pub fn end_excuses(context: &SupervisorContext, toolkit: &Toolkit, id: InstanceId) {
    let Some(ListedToolkit { listing, .. }) = toolkit.source() else { return };
    if listing.marks.iter().all(|(_, _, mark)| mark.excused_for != Some(id)) {
        return;
    }
    let mut listing = Listing::clone(&listing);
    for (_, _, mark) in listing.marks.iter_mut() {
        mark.excused_for = None;
    }
    toolkit.set_listing(Arc::new(listing));
    context.directory.invalidate_catalog();
}

pub async fn changes(context: &SupervisorContext) -> Vec<ToolkitChanges> {
    unmark_accepted(context).await;
    let dirs = context.dirs.clone();
    let capabilities = context.capabilities();
    let plan = context.directory.plan();
    let marked = plan.toolkits.values().flat_map(|toolkit| toolkit.marked_sources());
    let sources: Vec<_> = marked.map(|(_, source)| source).collect();
    if sources.is_empty() {
        return Vec::new();
    }
    let show = move |source: ListedToolkit| changes::show(&dirs, &source, &capabilities);
    let mut shown: Vec<_> = unblock(move || sources.into_iter().filter_map(show).collect()).await;
    // Several instances of a `perClient` toolkit most often have the same changes.
    let mut seen = HashSet::new();
    shown.retain(|changes| seen.insert((changes.name.clone(), changes.digest.clone())));
    shown
}

pub async fn accept(
    context: &SupervisorContext,
    name: &str,
    digest: &str,
) -> Result<(), Diagnostic> {
    let toolkit = context.directory.toolkit(name);
    let shared = toolkit.as_ref().and_then(|toolkit| toolkit.source());
    let (Some(toolkit), Some(shared)) = (toolkit, shared) else {
        return Err(context.directory.plan().why_not_running(name));
    };
    let marked = toolkit.marked_sources();
    let dirs = context.dirs.clone();
    let capabilities = context.capabilities();
    let digest = digest.to_owned();
    unblock(move || {
        // If no lists have the changes that were shown, any with other changes lead to the refusal.
        let mut chosen = shared;
        for (_, source) in marked {
            let Some(shown) = changes::show(&dirs, &source, &capabilities) else { continue };
            chosen = source;
            if shown.digest == digest {
                break;
            }
        }
        changes::accept(&dirs, &chosen, &capabilities, &digest)
    })
    .await?;
    unmark_accepted(context).await;
    Ok(())
}

/// Takes the marks off whatever has been accepted meanwhile, through this host or another.
pub async fn unmark_accepted(context: &SupervisorContext) {
    for toolkit in context.directory.plan().toolkits.values() {
        for (key, source) in toolkit.marked_sources() {
            let dirs = context.dirs.clone();
            let old = source.listing.clone();
            let new = unblock(move || unmarked(&dirs, &source.spec, &source.listing)).await;
            let is_current =
                toolkit.source_for(key).is_some_and(|it| Arc::ptr_eq(&it.listing, &old));
            if is_current && let Some(new) = new {
                context.directory.replace_listing(toolkit, key, Arc::new(new));
            }
        }
    }
}

async fn mark(
    context: &SupervisorContext,
    version: &InstalledVersion,
    list: NewList,
    mut listing: Listing,
    start: Option<SourceAtStart>,
) -> Listing {
    let dirs = context.dirs.clone();
    let spec = version.spec.clone();
    unblock(move || {
        list.mark(&dirs, &spec, &mut listing, start.as_ref());
        listing
    })
    .await
}

fn warn_of_marks(version: &InstalledVersion, listing: Listing) -> Arc<Listing> {
    let source = ListedToolkit { spec: version.spec.clone(), listing: Arc::new(listing) };
    if let Some(warning) = changes::warning(&source) {
        version.note(&warning);
        tracing::warn!("{}: {warning}", source.spec.name);
    }
    source.listing
}

/// Finds the items that are new only because this client can do more than earlier ones, such as
/// give its roots. To tell those from items that are new for everyone, the toolkit is started once
/// more, as an earlier client. A tool that has its app's page only for some clients is found in the
/// same way.
async fn items_for_this_client(connector: &Connector<'_>, listing: &Listing) -> ByPart<()> {
    let dirs = connector.context.dirs.clone();
    let spec = connector.version.spec.clone();
    let is_needless = spec.capabilities.is_some() || spec.exposure.on_change == OnChange::Allow;
    if is_needless || StartPolicy::of(&spec).exclusive {
        return ByPart::default();
    }
    let PrimaryClient { era, identity, .. } = connector.client;
    let accepted = unblock(move || Accepted::load(&dirs, &spec)).await.unwrap_or_default();
    let is_new_client = accepted.capabilities().all(|known| known != identity.capabilities.text());
    if !is_new_client {
        return ByPart::default();
    }
    let earlier = accepted.capabilities().next();
    let Some(Ok(capabilities)) = earlier.map(serde_json::from_str::<Json>) else {
        return ByPart::default();
    };
    let mut new = changes::new_items(&accepted, listing);
    if apps::is_declared_in(&capabilities) != apps::is_declared_in(&identity.capabilities) {
        for tool in listing.tools.iter().filter(|tool| accepted.differs_in_page(tool)) {
            new.insert(Part::Tool, &tool.key, ());
        }
    }
    if !new.is_empty() {
        let identity = ClientIdentity { capabilities, ..identity.clone() };
        let client = &PrimaryClient { era: *era, identity, owner: None };
        match connect::connect(&Connector { client, ..*connector }).await {
            Ok(other) => {
                let mut for_everyone = changes::new_items(&accepted, &other.listing);
                for tool in other.listing.tools.iter().filter(|tool| !accepted.has(&tool.json)) {
                    for_everyone.insert(Part::Tool, &tool.key, ());
                }
                new.retain(|part, key| !for_everyone.has(part, key));
            }
            Err(_) => return ByPart::default(),
        }
    }
    new
}

//! Learning toolkits' tools for `connect`: from the cache, or by starting those that never ran.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::catalog::cache::Cached;
use crate::catalog::{Catalog, ListedToolkit, rule_for};
use crate::cli::context::CommandFailure;
use crate::cli::editing::target::TargetHarness;
use crate::cli::host_access::access::HostAccess;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::Policy;
use crate::mcp::listing::Kind;
use crate::setup::clients::{ListedTool, ToolLists};
use crate::supervisor::{InstanceKey, State, Supervisor, Toolkit};

/// A toolkit gets this long to start, not counting its install. Agents give up on a server sooner
/// than kitbag's own `startTimeout` would.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 8;

/// Says whether any toolkit has no cached lists, and so would have to be started.
pub fn has_unknown(target: &TargetHarness) -> bool {
    target.plan.specs().any(|spec| Cached::load(&target.context.dirs, spec).best("").is_none())
}

/// Starts those of `names` whose lists are not cached. Returns the cause of each failure, by
/// toolkit.
pub async fn try_unknown(
    target: &TargetHarness<'_>,
    mut names: Vec<String>,
) -> Result<HashMap<String, String>, CommandFailure> {
    let known = sources(target);
    names.retain(|name| known.iter().all(|source| source.spec.name != *name));
    if names.is_empty() {
        return Ok(HashMap::new());
    }
    output::note(&format!("Starting {} for the first time.", names.join(", ")));
    let mut interrupts = Interrupts::all()?;
    let access = HostAccess::own(target.context, target.harnesses.clone()).await;
    let mut failures = Ok(HashMap::new());
    if let Some(supervisor) = access.own_supervisor() {
        failures = interrupts.unless(access.showing_progress(start_each(supervisor, names))).await;
    }
    access.close().await;
    Ok(failures?)
}

/// Returns the cached lists of every served toolkit that has run.
pub fn sources(target: &TargetHarness) -> Vec<ListedToolkit> {
    let sources = target.plan.served(target.editor.location.scope).filter_map(|(spec, _)| {
        let listing = Cached::load(&target.context.dirs, spec).best("")?.listing.clone();
        Some(ListedToolkit { spec: spec.clone(), listing })
    });
    sources.collect()
}

/// Returns the tools of every toolkit that has run, under the names that a host would give them.
pub fn cached(target: &TargetHarness, failures: HashMap<String, String>) -> ToolLists {
    let sources = sources(target);
    let catalog = Catalog::new(sources.clone());
    let list = |ListedToolkit { spec, listing }: &ListedToolkit| {
        let exposed: HashMap<_, _> =
            catalog.tools_of(&spec.name).map(|it| (&it.item.key, it.exposed)).collect();
        let tools = listing.items(Kind::Tool).iter().map(|item| ListedTool {
            own: item.key.to_string(),
            exposed: exposed.get(&item.key).map(ToString::to_string),
            asks: rule_for(spec, &item.key).is_some_and(|rule| rule.policy() == Policy::Ask),
        });
        (spec.name.clone(), Ok(tools.collect()))
    };
    let failures = failures.into_iter().map(|(name, why)| (name, Err(why)));
    sources.iter().map(list).chain(failures).collect()
}

/// Starts and stops these toolkits, a few at a time. Returns the cause of each failure, by toolkit.
async fn start_each(supervisor: &Supervisor, names: Vec<String>) -> HashMap<String, String> {
    let tries = stream::iter(names).map(async |name| {
        let Some(toolkit) = supervisor.directory().toolkit(&name) else {
            let why = supervisor.directory().plan().why_not_running(&name);
            return Some((name, why.to_string()));
        };
        let failure = start(&toolkit).await;
        toolkit.retire();
        Some((name, failure?))
    });
    let failures: Vec<_> = tries.buffer_unordered(AT_ONCE).collect().await;
    failures.into_iter().flatten().collect()
}

/// Starts a toolkit, and returns the cause if that fails.
async fn start(toolkit: &Toolkit) -> Option<String> {
    let hang = async {
        let mut starting = Duration::ZERO;
        while starting < START_TIMEOUT {
            tokio::time::sleep(POLL).await;
            if toolkit.state() == State::Starting {
                starting += POLL;
            }
        }
    };
    tokio::select! {
        lease = toolkit.lease(InstanceKey::Main) => lease.err().map(|why| why.to_string()),
        () = hang => Some(format!("it gave no answer in 30 s; see `kitbag sync {}`", toolkit.name)),
    }
}

//! Finds the toolkit behind the exposed name of a tool or prompt.

use std::sync::Arc;

use futures_util::future::join_all;

use super::authorize::held;
use super::authorize::spelling::loosely;
use super::builtin::definitions::{BUILT_IN, Builtin};
use super::call::CallFailure;
use super::toolkits::{LIST_WAIT, Toolkits};
use crate::Diagnostic;
use crate::catalog::{
    CallTerms, ListedToolkit, VisibleCatalog, could_expose, denied_by_name, rule_for,
};
use crate::harness::{Policy, Prefix, Spec, ToolRule};
use crate::mcp::caller::Client;
use crate::mcp::listing::Kind;
use crate::mcp::{ArgumentNames, Json, RpcError};
use crate::supervisor::{ClientLists, Toolkit};

/// The toolkit that a call goes to, and the settings by which the call is judged.
pub struct Route {
    pub toolkit: Arc<Toolkit>,
    /// The toolkit's latest settings. The process that serves the call may run an older version.
    pub spec: Arc<Spec>,
    /// The name or URI as the toolkit knows it.
    pub own_name: Json,
    /// The tool's rule, if the route leads to a tool that has one.
    pub rule: Option<Arc<ToolRule>>,
    /// The arguments that clients know by another name than the toolkit does.
    pub argument_names: Option<Arc<ArgumentNames>>,
}

impl Route {
    /// Makes a route with no rule, as anything but a tool has.
    pub fn to(toolkits: &Toolkits, source: &ListedToolkit, own_name: &str) -> Option<Self> {
        let toolkit = toolkits.directory().toolkit(&source.spec.name)?;
        let spec = source.spec.clone();
        Some(Self { toolkit, spec, own_name: own_name.into(), rule: None, argument_names: None })
    }

    /// Updates the route to the toolkit's new settings. It fails if they filter the tool out.
    pub fn follow(
        &mut self,
        spec: Arc<Spec>,
        kind: Option<Kind>,
        lists: ClientLists<'_>,
    ) -> Result<(), String> {
        self.spec = spec.clone();
        if kind != Some(Kind::Tool) {
            return Ok(());
        }
        let listing =
            lists.source(&self.toolkit).ok_or("meanwhile its toolkit was replaced")?.listing;
        let source = ListedToolkit { spec, listing };
        let name = self.own_name.as_str().unwrap_or_default();
        let listed = source.listing.tools.iter().find(|tool| *tool.key == *name);
        self.rule = match listed {
            Some(tool) => CallTerms::of(&source.spec, tool).rule,
            None => rule_for_unlisted(&source.spec, &name),
        };
        let is_offered = if listed.is_some() {
            source.exposes(&name)
        } else {
            may_take(&source, Kind::Tool, &name)
        };
        // A denial is left to the rule, so that the refusal names it.
        if is_offered || self.rule.as_ref().is_some_and(|rule| rule.policy() == Policy::Deny) {
            return Ok(());
        }
        Err("meanwhile its toolkit's settings have filtered it out".into())
    }
}

/// Returns the route to an item that the client's lists have under the name `exposed`.
pub fn listed(toolkits: &Toolkits, kind: Kind, exposed: &str, client: &Client) -> Option<Route> {
    let catalog = toolkits.lists(client).catalog_for(kind, exposed);
    let options = toolkits.options();
    let entry = VisibleCatalog::new(&catalog, &options, &client.view).find(kind, exposed)?;
    let toolkit = toolkits.directory().toolkit(&entry.source.spec.name)?;
    let spec = entry.source.spec.clone();
    let CallTerms { rule, argument_names } = catalog.terms(&entry);
    Some(Route { toolkit, spec, own_name: entry.own_name(), rule, argument_names })
}

/// Returns the toolkits that have yet to list, and that would take `name` from the route's toolkit
/// if they turned out to have it too, since they were discovered first.
pub fn rivals(toolkits: &Toolkits, kind: Kind, name: &str, route: &Route) -> Vec<Arc<Toolkit>> {
    let own_prefix = &route.spec.exposure.prefix;
    if kind != Kind::Resource && *own_prefix == Prefix::Name {
        return Vec::new();
    }
    let could_have = |toolkit: &Toolkit| match prefix(toolkit) {
        _ if kind == Kind::Resource => true,
        Prefix::None => *own_prefix == Prefix::None,
        prefix => could_expose(&toolkit.name, &prefix, name),
    };
    let active = toolkits.directory().plan();
    let earlier = active.toolkits.values().take_while(|it| it.name != route.toolkit.name);
    earlier.filter(|it| it.is_pending() && could_have(it)).cloned().collect()
}

/// Waits for the lists of [`rivals`], so that a name does not go to whichever toolkit starts faster.
pub async fn await_lists_of(toolkits: &Toolkits, rivals: &[Arc<Toolkit>], client: &Client) {
    if toolkits.supervisor.is_serving() {
        // The wait is as long as a list's. After it, clients are given a list without these
        // toolkits, and calls go by that list.
        let lists = toolkits.lists(client);
        let is_rival = |toolkit: &Toolkit| rivals.iter().any(|it| it.name == toolkit.name);
        let is_awaited = |it: &Toolkit| is_rival(it) && lists.holds_up_lists(it, LIST_WAIT);
        lists.wait_while(LIST_WAIT, is_awaited).await;
    } else {
        join_all(rivals.iter().map(|toolkit| toolkits.supervisor.start_for(toolkit, client))).await;
    }
}

/// Finds the route for a name that no list has. The toolkits that could have it are started first,
/// since they may still be starting, have failed, or have changed since their lists were cached.
pub async fn unlisted(
    toolkits: &Toolkits,
    kind: Kind,
    name: &str,
    client: &Client,
) -> Result<Route, CallFailure> {
    let directory = toolkits.directory();
    let listed = || listed(toolkits, kind, name, client);
    let lists = toolkits.lists(client);
    let is_visible = |toolkit: &Toolkit| toolkits.knows_of(&toolkit.name, client);
    let could_have = |toolkit: &&Arc<Toolkit>| {
        could_expose(&toolkit.name, &prefix(toolkit), name)
            && (lists.source(toolkit).is_none() || is_visible(toolkit))
    };
    let active = directory.plan();
    let (prefixed, unprefixed): (Vec<_>, Vec<_>) =
        active.toolkits.values().filter(could_have).partition(|it| prefix(it) != Prefix::None);
    let candidates = if prefixed.is_empty() { unprefixed } else { prefixed };
    let denied = || {
        if kind != Kind::Tool {
            return None;
        }
        let mut visible = candidates.iter().filter(|it| is_visible(it));
        visible.find_map(|toolkit| denied(toolkit, lists, name, candidates.len() == 1))
    };
    if let Some(route) = denied() {
        return Ok(route);
    }

    let starts = join_all(candidates.iter().map(|toolkit| async {
        let failure = toolkits.supervisor.start_for(toolkit, client).await.err()?;
        if is_visible(toolkit) { Some(failure) } else { None }
    }));
    let mut changes = directory.changes();
    let is_listed = async {
        lists.merged().await;
        while listed().is_none() && changes.changed().await.is_ok() {
            lists.merged().await;
        }
    };
    let failures = tokio::select! {
        failures = starts => failures,
        () = is_listed => Vec::new(),
    };
    lists.merged().await;
    if listed().is_none() {
        // Some servers switch a tool on during a call, and do not say that their list has changed.
        // So before a name is refused, the lists are read again.
        let would_be_refused = passed_on(toolkits, kind, name, client).is_none();
        for toolkit in &candidates {
            if would_be_refused {
                lists.recheck_lists(toolkit);
            } else {
                lists.recheck_expired_lists(toolkit);
            }
        }
        let is_candidate = |toolkit: &Toolkit| candidates.iter().any(|it| it.name == toolkit.name);
        let is_awaited =
            |toolkit: &Toolkit| is_candidate(toolkit) && lists.is_relisting(toolkit, LIST_WAIT);
        lists.wait_while(LIST_WAIT, is_awaited).await;
    }
    if let Some(route) = listed().or_else(denied) {
        return Ok(route);
    }
    if kind == Kind::Tool {
        held::check_unlisted(toolkits, name, client)?;
    }
    if let Some(why) = failures.into_iter().flatten().next() {
        return Err(why.into());
    }
    let unknown = || RpcError::invalid_params(explain_unknown(toolkits, kind, name, client)).into();
    passed_on(toolkits, kind, name, client).ok_or_else(unknown)
}

/// Routes an unlisted name to a toolkit that is served alone, since some servers take names that
/// they do not list.
fn passed_on(toolkits: &Toolkits, kind: Kind, name: &str, client: &Client) -> Option<Route> {
    let mut route = sole(toolkits, name, client)?;
    if toolkits.visible(client, |visible| visible.searches()) {
        return None;
    }
    let source = toolkits.lists(client).source(&route.toolkit)?;
    if !may_take(&source, kind, name) {
        return None;
    }
    if kind == Kind::Tool {
        route.rule = rule_for_unlisted(&source.spec, name);
    }
    Some(route)
}

/// Returns the stricter of two rules: the one for the name as it is, and the one for the name as a
/// lenient server would read it.
fn rule_for_unlisted(spec: &Spec, name: &str) -> Option<Arc<ToolRule>> {
    let spellings = [name, &name.trim().to_lowercase()];
    let rules = spellings.iter().filter_map(|name| rule_for(spec, name));
    rules.max_by_key(|rule| (rule.policy(), rule.argument_rules().count()))
}

/// Returns the route to a tool that is unlisted because a rule denies it. With this route the
/// refusal can name the rule, and no toolkit has to start.
fn denied(
    toolkit: &Arc<Toolkit>,
    lists: ClientLists<'_>,
    name: &str,
    is_only_candidate: bool,
) -> Option<Route> {
    let spec = toolkit.spec()?;
    let source = lists.source(toolkit);
    let in_list =
        source.iter().flat_map(ListedToolkit::denied_tools).find(|(exposed, _)| exposed == name);
    let own = match in_list {
        Some((_, own)) => own,
        None if is_only_candidate => denied_by_name(&spec, name)?,
        None => return None,
    };
    let rule = rule_for(&spec, own);
    Some(Route { toolkit: toolkit.clone(), spec, own_name: own.into(), rule, argument_names: None })
}

/// Says whether an unlisted name may be passed on to the toolkit. If the toolkit has rules, a name
/// is held back that a lenient server could take for a listed tool's, since it would evade that
/// tool's rule.
fn may_take(source: &ListedToolkit, kind: Kind, name: &str) -> bool {
    let has_rules = kind == Kind::Tool && source.spec.exposure.has_rules();
    let is_listed = |own: &str| own == name || has_rules && loosely(own) == loosely(name);
    source.exposes(name) && !source.listing.items(kind).iter().any(|it| is_listed(&it.key))
}

/// Returns the route to the only toolkit, if the client sees just one and kitbag serves it without
/// a prefix.
pub fn sole(toolkits: &Toolkits, name: &str, client: &Client) -> Option<Route> {
    toolkits.visible(client, |visible| {
        let mut sources = visible.sources();
        let (Some(only), None) = (sources.next(), sources.next()) else { return None };
        let is_bare =
            only.spec.exposure.prefix == Prefix::None && visible.allows_unlisted(&only.spec.name);
        let is_hidden = visible.hides_tool(&only.spec.name, name);
        if !is_bare || is_hidden {
            return None;
        }
        Route::to(toolkits, only, name)
    })
}

/// Names the toolkit that a call is counted under while it has no route. A toolkit that cannot
/// start has no list, so this also goes by the name's prefix.
pub fn likely_owner(
    toolkits: &Toolkits,
    kind: Kind,
    name: &str,
    client: &Client,
) -> Option<String> {
    if Builtin::named(kind, name).is_some() {
        return Some(BUILT_IN.to_owned());
    }
    if let Some(entry) = toolkits.lists(client).catalog_for(kind, name).find(kind, name) {
        return Some(entry.source.spec.name.clone());
    }
    let active = toolkits.directory().plan();
    let owner = active.toolkits.values().find(|toolkit| match prefix(toolkit) {
        Prefix::None => active.toolkits.len() == 1,
        prefix => kind != Kind::Resource && could_expose(&toolkit.name, &prefix, name),
    });
    owner.map(|toolkit| toolkit.name.clone())
}

fn prefix(toolkit: &Toolkit) -> Prefix {
    toolkit.spec().map(|spec| spec.exposure.prefix.clone()).unwrap_or_default()
}

/// Makes the error for an unknown name, which says why its toolkit is off or suggests similar
/// names.
fn explain_unknown(toolkits: &Toolkits, kind: Kind, name: &str, client: &Client) -> Diagnostic {
    let active = toolkits.directory().plan();
    let summary = format!("Unknown {kind}: {name}");
    toolkits.visible(client, |visible| {
        let is_off = |toolkit: &&str| {
            active.plan.entries.iter().any(|entry| entry.name == *toolkit)
                && !active.toolkits.contains_key(*toolkit)
                && visible.has_toolkit(toolkit)
        };
        if let Some(toolkit) = name.split_once("__").map(|(toolkit, _)| toolkit).filter(is_off) {
            return active.why_not_running(toolkit).within(summary);
        }
        match &visible.nearest(kind, name)[..] {
            [] => Diagnostic::new(summary),
            near => Diagnostic::new(summary).hint(format!("the nearest are {}", near.join(", "))),
        }
    })
}

//! The supervisor's toolkits as one client may see them, through its profile and its mode.

use std::sync::Arc;
use std::time::Duration;

use super::listing::meaning::MeaningSearch;
use super::resources::link_givers::LinkGivers;
use crate::catalog::{Catalog, CatalogEntry, VisibleCatalog, could_expose};
use crate::harness::{Options, Prefix, Verdict};
use crate::mcp::Json;
use crate::mcp::caller::View;
use crate::mcp::listing::Kind;
use crate::supervisor::{Overview, ReloadTrigger, Report, Supervisor, ToolkitDirectory};

/// How long a list waits for toolkits that are still starting. A notification follows for the rest.
pub const LIST_WAIT: Duration = Duration::from_millis(4800);
const DEFAULT_MATCHES: usize = 5;
const MOST_MATCHES: usize = 50;

#[derive(Clone)]
pub struct Toolkits {
    pub supervisor: Supervisor,
    pub meaning: Arc<MeaningSearch>,
    pub link_givers: Arc<LinkGivers>,
}

impl Toolkits {
    pub fn new(supervisor: Supervisor) -> Self {
        let meaning = Arc::new(MeaningSearch::new(supervisor.clone()));
        Self { supervisor, meaning, link_givers: Arc::default() }
    }

    pub fn directory(&self) -> &ToolkitDirectory {
        self.supervisor.directory()
    }

    pub fn options(&self) -> Arc<Options> {
        self.directory().options()
    }

    pub fn visible<T>(&self, view: &View, read: impl FnOnce(VisibleCatalog<'_>) -> T) -> T {
        read(VisibleCatalog::new(&self.directory().catalog(), &self.options(), view))
    }

    /// Waits, for at most `limit`, for the lists of toolkits that are starting or have changed.
    pub async fn await_lists_for(&self, limit: Duration) {
        self.directory().plan().toolkits.values().for_each(|it| it.recheck_expired_lists());
        self.directory().wait_while(limit, |toolkit| toolkit.holds_up_lists(LIST_WAIT)).await;
    }

    pub async fn await_lists(&self) {
        self.await_lists_for(LIST_WAIT).await;
    }

    /// Reads the visible tools: all of them, or the matches for `query`, best first.
    pub async fn search<T>(
        &self,
        query: Option<&str>,
        view: &View,
        read: impl FnOnce(&Catalog, Vec<CatalogEntry<'_>>) -> T,
    ) -> T {
        if query.is_some() {
            self.meaning.load().await;
        }
        let (catalog, options) = (self.directory().catalog(), self.options());
        let visible = VisibleCatalog::new(&catalog, &options, view);
        match query {
            Some(query) => {
                let similarities = self.meaning.similarities(&catalog, query).await;
                read(&catalog, visible.search(query, similarities).await)
            }
            None => read(&catalog, visible.entries(Kind::Tool).collect()),
        }
    }

    /// The definitions of up to `limit` of the tools that [`Self::search`] finds, once lists are in.
    pub async fn tools(&self, query: Option<&str>, limit: usize, view: &View) -> Vec<Json> {
        self.await_lists().await;
        self.search(query, view, |catalog, found| {
            found.into_iter().take(limit).map(|tool| catalog.render(tool).into()).collect()
        })
        .await
    }

    /// What an agent or a script gets of a search.
    pub async fn best_matches(&self, query: &str, limit: Option<usize>, view: &View) -> Json {
        let limit = limit.unwrap_or(DEFAULT_MATCHES).clamp(1, MOST_MATCHES);
        Json::array(self.tools(Some(query), limit, view).await)
    }

    /// Reloads what has changed, or the toolkit `name` in any case.
    pub async fn sync(&self, name: Option<&str>, view: &View) -> Report {
        let is_visible = |name: &str| self.knows_of(name, view);
        if let Some(name) = name.filter(|name| !is_visible(name)) {
            let mut report = Report::default();
            report.fail(name, "it is not in this client's profile");
            return report;
        }
        let trigger = match (name, &view.profile) {
            (Some(name), _) => ReloadTrigger::Force(name.into()),
            (None, None) => ReloadTrigger::Sync,
            (None, Some(_)) => {
                let active = self.directory().plan();
                let names = active.toolkits.keys().filter(|name| is_visible(name));
                ReloadTrigger::SyncOnly(names.cloned().collect())
            }
        };
        let mut report = self.supervisor.reconcile(trigger).await;
        self.meaning.retry();
        report.retain(is_visible);
        report
    }

    /// Whether the client's profile grants any of a toolkit. One that has never started has no
    /// tools to judge by, so a pattern that begins with its name or prefix is enough.
    pub fn knows_of(&self, name: &str, view: &View) -> bool {
        if view.hidden.covers_toolkit(name) {
            return false;
        }
        let is_named = || {
            let (toolkit, options) = (self.directory().toolkit(name)?, self.options());
            let own = toolkit.spec().map(|spec| spec.exposure.prefix.clone());
            let prefixes = [Prefix::Name, own.filter(|it| *it != Prefix::None).unwrap_or_default()];
            let names_it =
                |pattern: &str| prefixes.iter().any(|it| could_expose(name, it, pattern));
            let patterns = options.profiles.get(view.profile.as_ref()?)?.patterns();
            Some(toolkit.source().is_none() && patterns.iter().any(|it| names_it(it)))
        };
        self.visible(view, |visible| visible.knows_of(name)) || is_named() == Some(true)
    }

    pub fn overview(&self, view: &View) -> Overview {
        let mut overview = self.supervisor.overview();
        overview.toolkits.retain(|it| self.knows_of(&it.name, view));
        // These name tools of every profile, so a client that is held to one does not get them.
        if view.profile.is_none() {
            let directory = self.directory();
            overview.warnings.extend(directory.catalog().profile_warnings(&directory.plan().plan));
        }
        overview.warnings.extend(self.meaning.warning());
        overview.warnings.extend(self.untrusted_notice().map(String::from));
        overview
    }

    pub fn untrusted_notice(&self) -> Option<&'static str> {
        let active = self.directory().plan();
        if !active.plan.pending.toolkits.is_empty() {
            return Some(
                "git has brought untrusted changes to some of this project's toolkits. A version \
                 that runs goes on, and no other starts. Only the user can change that, by typing \
                 `kitbag trust` in a terminal in the project.",
            );
        }
        active.plan.entries.iter().any(|entry| entry.verdict == Verdict::Untrusted).then_some(
            "This project's toolkits are untrusted, so none of them runs here. Only the user \
             can change that, by typing `kitbag trust` in a terminal in the project.",
        )
    }
}

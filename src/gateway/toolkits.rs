//! The supervisor's toolkits as one client may see them, through its profile and its mode.

use std::sync::Arc;
use std::time::Duration;

use super::listing::meaning::MeaningSearch;
use crate::Diagnostic;
use crate::catalog::{Catalog, CatalogEntry, VisibleCatalog, could_expose};
use crate::harness::{Options, Prefix, Verdict};
use crate::mcp::Json;
use crate::mcp::caller::{Client, View};
use crate::mcp::listing::Kind;
use crate::supervisor::{
    ClientLists, Overview, ReloadTrigger, Report, Supervisor, ToolkitDirectory,
};

/// A list waits this long for toolkits that are still starting. The client is notified later of any
/// that take longer.
pub const LIST_WAIT: Duration = Duration::from_millis(4800);
const DEFAULT_MATCHES: usize = 5;
const MOST_MATCHES: usize = 50;

#[derive(Clone)]
pub struct Toolkits {
    pub supervisor: Supervisor,
    pub meaning: Arc<MeaningSearch>,
}

impl Toolkits {
    pub fn new(supervisor: Supervisor) -> Self {
        let meaning = Arc::new(MeaningSearch::new(supervisor.clone()));
        Self { supervisor, meaning }
    }

    pub fn directory(&self) -> &ToolkitDirectory {
        self.supervisor.directory()
    }

    pub fn options(&self) -> Arc<Options> {
        self.directory().options()
    }

    /// Returns the lists that `client` gets, among which are those of its own `perClient`
    /// processes.
    pub fn lists(&self, client: &Client) -> ClientLists<'_> {
        self.directory().lists_for(client)
    }

    /// Reads the client's catalogue as its view shows it.
    pub fn visible<T>(&self, client: &Client, read: impl FnOnce(VisibleCatalog<'_>) -> T) -> T {
        self.visible_as(client, &client.view, read)
    }

    /// Reads the client's catalogue through another view than its own.
    pub fn visible_as<T>(
        &self,
        client: &Client,
        view: &View,
        read: impl FnOnce(VisibleCatalog<'_>) -> T,
    ) -> T {
        let catalog = self.lists(client).catalog();
        read(VisibleCatalog::new(&catalog, &self.options(), view))
    }

    /// Waits, for at most `limit`, for the lists of toolkits that are starting or have changed.
    pub async fn await_lists_for(&self, limit: Duration, client: &Client) {
        let lists = self.lists(client);
        for toolkit in self.directory().plan().toolkits.values() {
            lists.recheck_expired_lists(toolkit);
        }
        lists.wait_while(limit, |toolkit| lists.holds_up_lists(toolkit, LIST_WAIT)).await;
    }

    pub async fn await_lists(&self, client: &Client) {
        self.await_lists_for(LIST_WAIT, client).await;
    }

    /// Reads the visible tools: all of them, or the matches for `query`, best first.
    pub async fn search<T>(
        &self,
        query: Option<&str>,
        client: &Client,
        read: impl FnOnce(&Catalog, Vec<CatalogEntry<'_>>) -> T,
    ) -> T {
        if query.is_some() {
            self.meaning.load().await;
        }
        let catalog = self.lists(client).catalog();
        let options = self.options();
        let visible = VisibleCatalog::new(&catalog, &options, &client.view);
        match query {
            Some(query) => {
                let similarities = self.meaning.similarities(&catalog, query).await;
                read(&catalog, visible.search(query, similarities).await)
            }
            None => read(&catalog, visible.entries(Kind::Tool).collect()),
        }
    }

    /// Waits for the lists, and returns the definitions of up to `limit` of the tools that
    /// [`Self::search`] finds.
    pub async fn tools(&self, query: Option<&str>, limit: usize, client: &Client) -> Vec<Json> {
        self.await_lists(client).await;
        self.search(query, client, |catalog, found| {
            found.into_iter().take(limit).map(|tool| catalog.render(tool).into()).collect()
        })
        .await
    }

    /// Works like [`Self::tools`], but leaves out the tools that an app keeps from the model.
    pub async fn tools_for_model(
        &self,
        query: Option<&str>,
        limit: usize,
        client: &Client,
    ) -> Vec<Json> {
        self.await_lists(client).await;
        self.search(query, client, |catalog, found| {
            let found = found.into_iter().filter(|tool| catalog.tool_ui(tool).is_for_model);
            found.take(limit).map(|tool| catalog.render(tool).into()).collect()
        })
        .await
    }

    /// Keeps those of the client's `tools` that the named profile grants.
    pub fn retain_granted(&self, tools: &mut Vec<Json>, profile: &str, client: &Client) {
        let view = View { profile: Some(profile.into()), ..client.view.clone() };
        self.visible_as(client, &view, |visible| {
            tools.retain(|tool| {
                let name = tool.get("name").unwrap_or(Json::NULL);
                name.as_str().is_some_and(|name| visible.find(Kind::Tool, &name).is_some())
            });
        });
    }

    /// Returns the definitions that best match the search of an agent or a script.
    pub async fn best_matches(&self, query: &str, limit: Option<usize>, client: &Client) -> Json {
        let limit = limit.unwrap_or(DEFAULT_MATCHES).clamp(1, MOST_MATCHES);
        Json::array(self.tools_for_model(Some(query), limit, client).await)
    }

    /// Reloads the toolkits that have changed or failed. An admin who names a toolkit restarts it in
    /// any case; nobody else can, since that would restart it for every user.
    pub async fn sync(&self, name: Option<&str>, client: &Client) -> Report {
        let is_visible = |name: &str| self.knows_of(name, client);
        if let Some(name) = name.filter(|name| !is_visible(name)) {
            let mut report = Report::default();
            report.fail(name, "it is not in this client's profile");
            return report;
        }
        let trigger = match (name, &client.view.profile) {
            (Some(name), _) if client.principal.is_admin => ReloadTrigger::Force(name.into()),
            (Some(name), _) => ReloadTrigger::SyncOnly(vec![name.into()]),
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
        for failed in &mut report.failed {
            failed.error = failure_for(client, std::mem::take(&mut failed.error));
        }
        report
    }

    /// Says whether the client's profile grants any part of a toolkit. A toolkit that has never
    /// started has no tools to judge by, so a pattern that begins with its name or prefix is
    /// enough.
    pub fn knows_of(&self, name: &str, client: &Client) -> bool {
        if self.visible(client, |visible| visible.leaves_out_toolkit(name)) {
            return false;
        }
        self.visible(client, |visible| visible.knows_of(name))
            || self.is_named_unlisted(name, client)
    }

    /// Says whether the toolkit has no lists yet, and a pattern of the client's profile could match
    /// its tools by its name or its prefix.
    fn is_named_unlisted(&self, name: &str, client: &Client) -> bool {
        let Some(toolkit) = self.directory().toolkit(name) else { return false };
        if self.lists(client).source(&toolkit).is_some() {
            return false;
        }
        let options = self.options();
        let profile = client.view.profile.as_ref().and_then(|name| options.profiles.get(name));
        let Some(profile) = profile else { return false };
        let own = toolkit.spec().map(|spec| spec.exposure.prefix.clone());
        let prefixes = [Prefix::Name, own.filter(|it| *it != Prefix::None).unwrap_or_default()];
        let could_match =
            |pattern: &str| prefixes.iter().any(|prefix| could_expose(name, prefix, pattern));
        profile.granted.patterns().iter().any(|pattern| could_match(pattern))
    }

    /// Returns the state of the toolkits that the client knows of, with only what it may read of
    /// each.
    pub fn overview(&self, client: &Client) -> Overview {
        let mut overview = self.supervisor.overview();
        overview.toolkits.retain(|it| self.knows_of(&it.name, client));
        if !client.principal.is_admin {
            // A toolkit's log may quote any user's calls, and whoever shows a log finds it by this
            // path.
            for status in &mut overview.toolkits {
                status.log = None;
                status.error = status.error.take().map(|error| failure_for(client, error));
            }
        }
        // These warnings name tools of every profile, so a client that is held to one does not get
        // them.
        if client.view.profile.is_none() {
            let directory = self.directory();
            overview.warnings.extend(directory.catalog().profile_warnings(&directory.plan().plan));
        }
        overview.warnings.extend(self.visible(client, |visible| visible.app_warnings()));
        overview.warnings.extend(self.meaning.warning());
        overview.warnings.extend(self.untrusted_notice().map(String::from));
        overview
    }

    /// Returns what an agent is told if some of the project's toolkits wait for `kitbag trust`.
    pub fn untrusted_notice(&self) -> Option<&'static str> {
        let active = self.directory().plan();
        if !active.plan.pending.toolkits.is_empty() {
            return Some(
                "git has brought untrusted changes to some of this project's toolkits. A version \
                 that runs goes on, and no other starts. Only the user can change that, by typing \
                 `kitbag trust` in a terminal in the project.",
            );
        }
        if active.plan.entries.iter().any(|entry| entry.verdict == Verdict::Untrusted) {
            return Some(
                "This project's toolkits are untrusted, so none of them runs here. Only the user \
                 can change that, by typing `kitbag trust` in a terminal in the project.",
            );
        }
        None
    }
}

/// Returns the text of a toolkit's failure as `client` may read it. Such a text quotes the last
/// lines of the toolkit's stderr, which may be about other users' calls, so only an admin gets those.
pub fn failure_for(client: &Client, failure: String) -> String {
    if client.principal.is_admin { failure } else { Diagnostic::without_quotations(&failure) }
}

//! The Skills extension: merging `skills/list`, and finding the toolkit behind a skill's files.
//!
//! A skill is a folder of resources, which no other list need name. Contents and digests stay as
//! the toolkit wrote them, and so does frontmatter unless it waits for a review.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::catalog::{ListedToolkit, VisibleCatalog, served_skill};
use crate::gateway::route::Route;
use crate::gateway::toolkits::{LIST_WAIT, Toolkits};
use crate::mcp::caller::{Caller, Client};
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object, Request, protocol};

const MANIFEST: &str = "/SKILL.md";
/// At most this many skills of one toolkit are listed, and about twice as many of its folders are
/// remembered.
const MOST_SKILLS: usize = 10_000;
const MOST_PAGES: usize = 1000;
/// At most this many folders above a file are tried as the folder of its skill.
const DEEPEST: usize = 8;

pub struct Skills {
    toolkits: Toolkits,
    /// For each toolkit, the folders of the skills that it is known to serve. Each ends with `/`.
    folders: Mutex<HashMap<String, BTreeSet<String>>>,
}

/// Returns the toolkits that serve skills to this client, in discovery order, each with its
/// settings for the extension.
pub fn providers<'a>(
    visible: &VisibleCatalog<'a>,
) -> impl Iterator<Item = (&'a ListedToolkit, Json)> {
    let granted = visible.sources().filter(|source| visible.has_toolkit(&source.spec.name));
    granted.filter_map(|source| {
        let extensions = source.listing.capabilities.get("extensions")?;
        Some((source, extensions.get(protocol::SKILLS_EXTENSION)?))
    })
}

impl Skills {
    pub fn new(toolkits: Toolkits) -> Self {
        Self { toolkits, folders: Mutex::default() }
    }

    /// Lists every toolkit's skills. A skill whose URIs another toolkit already has is listed under
    /// an alias.
    pub async fn list(&self, caller: &Arc<Caller>) -> Object {
        let sources = self.sources(caller);
        let lists = join_all(sources.iter().map(|source| self.fetch(source, caller))).await;
        let catalog = self.toolkits.lists(&caller.client).catalog();
        let mut merged = Vec::new();
        for (index, (source, skills)) in sources.iter().zip(lists).enumerate() {
            let is_anothers_resource = |uri: Json| {
                let listed = uri.as_str().and_then(|uri| catalog.find(Kind::Resource, &uri));
                listed.is_some_and(|entry| entry.source.spec.name != source.spec.name)
            };
            for (folder, skill) in skills {
                let skill = self.served(source, skill, &caller.client);
                let files = skill.items("resources").into_iter().filter_map(|it| it.get("uri"));
                let is_taken = sources[..index].iter().any(|it| self.overlaps(it, &folder))
                    || files.chain(skill.get("uri").cloned()).any(is_anothers_resource);
                merged.push(if is_taken { prefix_uris(skill, &source.alias("")) } else { skill });
            }
        }
        Object::default().with("skills", Json::array(merged.into_iter().map(Json::from)))
    }

    /// Routes `uri` to the first toolkit that has a skill whose folder contains it. Toolkits need
    /// not list their skills, so they are asked about an unknown URI that looks like a skill's.
    pub async fn route(&self, uri: &str, caller: &Arc<Caller>) -> Option<Route> {
        let sources = self.sources(caller);
        let mut owner = sources.iter().find(|source| self.covers(source, uri));
        if owner.is_none() && (uri.starts_with("skill://") || uri.ends_with(MANIFEST)) {
            let asking = sources.iter().map(|source| self.probe(source, uri, caller));
            let mut answers: FuturesOrdered<_> = asking.collect();
            while owner.is_none() {
                owner = answers.next().await?;
            }
        }
        Route::to(&self.toolkits, owner?, uri)
    }

    /// Tells whether `uri` is, or lies in, the folder of a skill that the toolkit is known to have.
    pub fn covers(&self, source: &ListedToolkit, uri: &str) -> bool {
        self.contains(source, &format!("{uri}/"))
    }

    /// Prepares the result of `skills/get`, or a directory's listing, for the client that asked for
    /// it as `uri`. Wording that waits for a review is held back, and an alias is put back on the
    /// URIs.
    pub fn finish(&self, uri: &str, route: &Route, client: &Client, mut result: Object) -> Object {
        let own_uri = route.own_name.as_str().unwrap_or_default();
        let alias = uri.strip_suffix(&*own_uri).filter(|alias| !alias.is_empty());
        let source = self.toolkits.lists(client).source(&route.toolkit);
        if let (Some(skill), Some(source)) = (result.object("skill"), source) {
            // A skill that is in no list can be fetched only by its address, so it is passed on
            // like any other content.
            let uri = skill.str("uri").unwrap_or_default();
            if source.listing.skills.iter().any(|listed| *listed.key == *uri) {
                result.set("skill", served_skill(&source, skill.clone()));
            }
        }
        match (result.object("skill"), alias) {
            (Some(skill), Some(alias)) => result.set("skill", prefix_uris(skill, alias)),
            (Some(skill), None) => self.remember(&route.toolkit.name, folder_of(&skill)),
            (None, Some(alias)) => return prefix_uris(result, alias),
            (None, None) => {}
        }
        result
    }

    /// Holds back the wording that waits for a review, in a page of `skills/list` from a toolkit
    /// that is served alone.
    pub fn finish_page(&self, route: &Route, client: &Client, mut page: Object) -> Object {
        let source = self.toolkits.lists(client).source(&route.toolkit);
        if let Some(source) = source
            && page.has("skills")
        {
            let skills = page.items("skills").into_iter().filter_map(|it| it.object());
            page.set("skills", Json::array(skills.map(|it| served_skill(&source, it).into())));
        }
        page
    }

    /// Holds back the wording of a skill that waits for a review. This goes by the toolkit's latest
    /// lists, since asking for its skills may have started it.
    fn served(&self, source: &ListedToolkit, skill: Object, client: &Client) -> Object {
        let toolkit = self.toolkits.directory().toolkit(&source.spec.name);
        let latest = toolkit.and_then(|toolkit| self.toolkits.lists(client).source(&toolkit));
        served_skill(latest.as_ref().unwrap_or(source), skill)
    }

    fn sources(&self, caller: &Caller) -> Vec<ListedToolkit> {
        let client = &caller.client;
        self.toolkits
            .visible(client, |it| providers(&it).map(|(source, _)| source.clone()).collect())
    }

    /// Asks one toolkit for its skills, and returns each with its folder. Those that it has not
    /// listed in time are left out.
    async fn fetch(&self, source: &ListedToolkit, caller: &Arc<Caller>) -> Vec<(String, Object)> {
        let mut skills = Vec::new();
        let mut params = Object::default();
        let reading = async {
            for _ in 0..MOST_PAGES {
                let page = self.ask(source, protocol::LIST_SKILLS, params.clone(), caller).await?;
                let entries = page.items("skills").into_iter().filter_map(|it| it.object());
                skills.extend(entries.filter_map(|skill| Some((folder_of(&skill)?, skill))));
                let is_new = |next: &&Json| next.is_string() && params.get("cursor") != Some(next);
                match page.get("nextCursor").filter(is_new) {
                    Some(next) if skills.len() < MOST_SKILLS => params.set("cursor", next.clone()),
                    _ => break,
                }
            }
            Some(())
        };
        let name = &source.spec.name;
        match timeout(LIST_WAIT, reading).await {
            Ok(Some(())) => {
                // The list is complete, so it replaces the folders that were known.
                self.folders.lock().remove(name);
            }
            _ => tracing::warn!("toolkit `{name}` did not list all its skills"),
        }
        let mut seen = BTreeSet::new();
        skills.retain(|(folder, _)| seen.insert(folder.clone()));
        self.remember(name, seen);
        skills
    }

    /// Asks a toolkit for the skill at `uri`, or in each folder above it.
    async fn probe<'a>(
        &self,
        source: &'a ListedToolkit,
        uri: &str,
        caller: &Arc<Caller>,
    ) -> Option<&'a ListedToolkit> {
        let innermost = uri.strip_suffix(MANIFEST).unwrap_or(uri);
        let folders = std::iter::successors(Some(innermost), |it| Some(it.rsplit_once('/')?.0));
        let folders: Vec<_> = folders.take_while(|it| !it.ends_with('/')).take(DEEPEST).collect();
        let asking = async {
            for folder in folders {
                let params = Object::default().with("uri", &*format!("{folder}{MANIFEST}"));
                if self.ask(source, protocol::GET_SKILL, params, caller).await.is_some() {
                    self.remember(&source.spec.name, [format!("{folder}/")]);
                    return Some(source);
                }
            }
            None
        };
        timeout(LIST_WAIT, asking).await.ok()?
    }

    async fn ask(
        &self,
        source: &ListedToolkit,
        method: &'static str,
        params: Object,
        caller: &Arc<Caller>,
    ) -> Option<Object> {
        let toolkit = self.toolkits.directory().toolkit(&source.spec.name)?;
        let lease = self.toolkits.supervisor.lease(&toolkit, "", caller).await.ok()?;
        lease.call(Request::new(method, params), caller).await.ok()
    }

    fn remember(&self, toolkit: &str, folders: impl IntoIterator<Item = String>) {
        let mut all = self.folders.lock();
        let known = all.entry(toolkit.to_owned()).or_default();
        if known.len() > 2 * MOST_SKILLS {
            known.clear();
        }
        known.extend(folders);
    }

    /// Tells whether `path` lies in the folder of one of the toolkit's skills.
    fn contains(&self, source: &ListedToolkit, path: &str) -> bool {
        self.folders.lock().get(&source.spec.name).is_some_and(|known| {
            path.match_indices('/').any(|(at, _)| known.contains(&path[..=at]))
        })
    }

    /// Tells whether the folder of one of the toolkit's skills contains `folder`, or lies within
    /// it.
    fn overlaps(&self, source: &ListedToolkit, folder: &str) -> bool {
        let has_one_within = |known: &BTreeSet<String>| {
            known.range(folder.to_owned()..).next().is_some_and(|next| next.starts_with(folder))
        };
        self.contains(source, folder)
            || self.folders.lock().get(&source.spec.name).is_some_and(has_one_within)
    }
}

fn folder_of(skill: &Object) -> Option<String> {
    Some(skill.str("uri")?.strip_suffix(MANIFEST)?.to_owned() + "/")
}

/// Puts `alias` before the `uri` of a skill or a resource, and of each of its `resources`.
fn prefix_uris(mut entry: Object, alias: &str) -> Object {
    if let Some(uri) = entry.str("uri").map(|uri| format!("{alias}{uri}")) {
        entry.set("uri", &*uri);
    }
    if let Some(files) = entry.get("resources").and_then(Json::items) {
        let prefixed = |file: Json| file.object().map_or(file, |it| prefix_uris(it, alias).into());
        entry.set("resources", Json::array(files.into_iter().map(prefixed)));
    }
    entry
}

//! Finding the toolkit behind a URI, and making sure that a toolkit's links lead back to it.

pub mod link_givers;
mod links;

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::json;

use super::listing::skills::Skills;
use super::route::{self, Route};
use super::toolkits::Toolkits;
use crate::catalog::{App, ListedToolkit, VisibleCatalog};
use crate::mcp::apps::{self, is_ui};
use crate::mcp::caller::{Caller, Client, View};
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object, RpcError};
use link_givers::LinkGivers;
use links::ResourceLink;

const MOST_LINKS: usize = 4096;
/// A longer URI is data rather than an address, and is not remembered.
const LONGEST_URI: usize = 2048;
/// Clients open such addresses by themselves, and they mean the same whichever toolkit names them.
const UNIVERSAL_SCHEMES: [&str; 3] = ["http://", "https://", "file://"];

/// Routes one principal's URIs. Each principal has its own, since it learns from their results.
pub struct Resources {
    pub skills: Skills,
    pub link_givers: LinkGivers,
    toolkits: Toolkits,
    /// For recent URIs that `LinkGivers` does not keep, the toolkit that last named each. This is
    /// only a hint, and counts for less than any list or template.
    links: Mutex<IndexMap<String, String>>,
}

impl Resources {
    pub fn new(toolkits: Toolkits) -> Self {
        Self {
            skills: Skills::new(toolkits.clone()),
            link_givers: LinkGivers::default(),
            toolkits,
            links: Mutex::default(),
        }
    }

    /// Makes each URI in a toolkit's result lead back to that toolkit. A URI that another toolkit
    /// has is replaced by an alias. `read_as` is the URI by which the client has read this result,
    /// which needs no change.
    pub fn adopt_links(
        &self,
        client: &Client,
        toolkit: &str,
        read_as: Option<&str>,
        result: &mut Object,
    ) {
        let adopt = |link: ResourceLink<'_>| {
            if read_as == Some(link.uri) {
                return None;
            }
            self.toolkits
                .visible_as(client, &View::default(), |all| self.adopt(toolkit, &link, &all))
        };
        links::replace(result, adopt);
        apps::replace_pages(result, |uri| adopt(ResourceLink { uri, is_embedded: false }));
    }

    /// Returns the link's alias if it needs one, and otherwise remembers which toolkit the link
    /// belongs to.
    fn adopt(
        &self,
        toolkit: &str,
        link: &ResourceLink<'_>,
        all: &VisibleCatalog<'_>,
    ) -> Option<String> {
        let source = all.sources().find(|source| source.spec.name == toolkit)?;
        let owner = self.known_owner(link.uri, all).filter(|owner| has_resources(owner));
        let is_free = owner.is_none_or(|owner| owner.spec.name == toolkit);
        // Clients keep a page by its address, so an embedded one needs an address of its own too.
        if is_ui(link.uri) && (has_resources(source) || link.is_embedded) {
            if !is_free || all.catalog.apps.is_contested(toolkit, link.uri) {
                return Some(source.alias(link.uri));
            }
            self.remember(link.uri, toolkit);
            return None;
        }
        let is_own = || {
            let fits = all.catalog.templates_for(link.uri);
            source.listing.items(Kind::Resource).iter().any(|it| *it.key == *link.uri)
                || fits.iter().any(|template| template.source.spec.name == toolkit)
        };
        let is_universal = UNIVERSAL_SCHEMES.iter().any(|scheme| link.uri.starts_with(scheme));
        // A toolkit that serves no resources can only have meant another toolkit's resource.
        if !has_resources(source) || is_universal && !is_own() {
            if is_free {
                self.remember(link.uri, toolkit);
            }
            return None;
        }
        // A toolkit keeps a link that it has given, even if another has listed that URI since.
        let has_given_it = self.link_givers.of(link.uri).is_some_and(|giver| *giver == *toolkit);
        if has_given_it || is_free && self.link_givers.claim(link.uri, toolkit) {
            return None;
        }
        Some(source.alias(link.uri))
    }

    /// Returns the toolkit that a read of `uri` would go to now, if any has a claim to it.
    fn known_owner<'a>(&self, uri: &'a str, all: &VisibleCatalog<'a>) -> Option<&'a ListedToolkit> {
        let listed = all.find(Kind::Resource, uri).map(|entry| entry.source);
        listed
            .or_else(|| Some(all.catalog.unalias(uri)?.0))
            .or_else(|| all.source(&all.apps_at(uri).first()?.toolkit))
            .or_else(|| all.sources().find(|source| self.skills.covers(source, uri)))
            .or_else(|| self.by_template_or_link(uri, all))
    }

    fn remember(&self, uri: &str, toolkit: &str) {
        if uri.len() > LONGEST_URI {
            return;
        }
        let mut links = self.links.lock();
        if links.len() >= MOST_LINKS {
            links.drain(..MOST_LINKS / 4);
        }
        links.insert(uri.to_owned(), toolkit.to_owned());
    }

    /// Returns the route to the resource that the client's list has under `uri`. If another toolkit
    /// has given that URI as a link there is none, since the list then shows an alias instead.
    pub fn listed(&self, uri: &str, client: &Client) -> Option<Route> {
        let route = route::listed(&self.toolkits, Kind::Resource, uri, client)?;
        let giver = self.link_givers.of(uri);
        if giver.is_some_and(|giver| *giver != *route.spec.name) {
            return None;
        }
        Some(route)
    }

    /// Finds the toolkit to read `uri` from. One that has given the URI as a link wins over any
    /// that lists it.
    pub async fn route(&self, uri: &str, caller: &Arc<Caller>) -> Result<Route, RpcError> {
        let by_lists = self.route_by_lists(uri, caller).await;
        let Some(giver) = self.link_givers.of(uri) else { return by_lists };
        if by_lists.as_ref().is_ok_and(|route| *route.spec.name == *giver) {
            return by_lists;
        }
        let to_giver = self.toolkits.visible(&caller.client, |visible| {
            let source = visible.sources().find(|source| *source.spec.name == *giver)?;
            if !visible.has_toolkit(&giver) {
                return None;
            }
            Route::to(&self.toolkits, source, uri)
        });
        to_giver.ok_or_else(|| not_found(uri))
    }

    async fn route_by_lists(&self, uri: &str, caller: &Arc<Caller>) -> Result<Route, RpcError> {
        let toolkits = &self.toolkits;
        let client = &caller.client;
        let listed = || {
            let resource = self.listed(uri, client);
            resource.or_else(|| route::listed(toolkits, Kind::Template, uri, client))
        };
        if listed().is_none() {
            toolkits.await_lists(client).await;
        }
        let is_alias = toolkits.lists(client).catalog().unalias(uri).is_some();
        if listed().is_none()
            && !is_alias
            && let Some(route) = self.skills.route(uri, caller).await
        {
            return Ok(route);
        }
        if let Some(route) = listed() {
            return Ok(route);
        }
        toolkits.visible(client, |visible| {
            let owner = match visible.apps_at(uri)[..] {
                ref apps if is_alias || apps.is_empty() => self.owner_of_unlisted(uri, &visible),
                [app] if visible.may_read(&app.toolkit, uri) => {
                    visible.source(&app.toolkit).map(|source| (source, uri.into()))
                }
                [_] => None,
                ref several => return Err(ambiguous(uri, several, &visible)),
            };
            let route = owner.and_then(|(source, own_uri)| Route::to(toolkits, source, &own_uri));
            route.ok_or_else(|| not_found(uri))
        })
    }

    /// Finds the toolkit for a URI that is in no list, and the URI under which that toolkit knows
    /// it. If nothing points to a toolkit and only one serves resources, that one is chosen.
    fn owner_of_unlisted<'a>(
        &self,
        uri: &'a str,
        visible: &VisibleCatalog<'a>,
    ) -> Option<(&'a ListedToolkit, Cow<'a, str>)> {
        let granted = |source: &&ListedToolkit| visible.has_toolkit(&source.spec.name);
        if let Some((source, own)) = visible.catalog.unalias(uri) {
            return visible.may_read(&source.spec.name, &own).then_some((source, own));
        }
        let by_default = || {
            let mut able = visible.sources().filter(|source| has_resources(source));
            match (able.next(), able.next()) {
                (Some(only), None) if granted(&only) => Some(only),
                _ => None,
            }
        };
        self.by_template_or_link(uri, visible)
            .or_else(by_default)
            .map(|source| (source, uri.into()))
    }

    fn by_template_or_link<'a>(
        &self,
        uri: &str,
        visible: &VisibleCatalog<'a>,
    ) -> Option<&'a ListedToolkit> {
        let granted = |source: &&ListedToolkit| visible.has_toolkit(&source.spec.name);
        let mut by_template = visible.catalog.templates_for(uri).into_iter().map(|it| it.source);
        by_template.find(granted).or_else(|| {
            let toolkit = self.links.lock().get(uri)?.clone();
            visible.sources().filter(granted).find(|source| source.spec.name == toolkit)
        })
    }
}

/// Makes the error for a `ui://` address that several apps have, which names each one's alias.
fn ambiguous(uri: &str, apps: &[&App], visible: &VisibleCatalog<'_>) -> RpcError {
    let sources = apps.iter().filter_map(|app| visible.source(&app.toolkit));
    let aliases: Vec<_> = sources.map(|source| source.alias(uri)).collect();
    RpcError::invalid_params(format_args!(
        "kitbag refused {uri}: several apps have that address. Read {} instead.",
        aliases.join(" or ")
    ))
}

fn has_resources(source: &ListedToolkit) -> bool {
    source.listing.capabilities.get("resources").is_some()
}

/// Replaces the toolkit's own URI in the result's contents by `uri`, under which the client read
/// it.
pub fn restore_uri(uri: &str, route: &Route, result: &mut Object) {
    if !route.own_name.is(uri) && result.has("contents") {
        let restore = |item: Json| match item.object() {
            Some(item) if item.str("uri") == route.own_name.as_str() => {
                item.with("uri", uri).into()
            }
            _ => item,
        };
        result.set("contents", Json::array(result.items("contents").into_iter().map(restore)));
    }
}

pub fn not_found(uri: &str) -> RpcError {
    RpcError::new(RpcError::RESOURCE_NOT_FOUND, format_args!("Resource not found: {uri}"))
        .with_data(json!({"uri": uri}))
}

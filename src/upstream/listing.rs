//! Reads everything that a toolkit offers, page by page.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Connection, RequestFailure};
use crate::mcp::listing::{Item, Kind, Listing};
use crate::mcp::{Json, Object, Request, RpcError, protocol};
use crate::util::blocking::unblock;
use crate::util::timeout::FOREVER;

/// The time limit for a list other than that of tools. A toolkit is still useful without such a
/// list.
const SECONDARY_TIMEOUT: Duration = Duration::from_secs(10);
/// The time limit for the tools of a toolkit that declared no capabilities, and so may not answer
/// at all.
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time for which a list counts as fresh. Most servers say `"ttlMs": 0`, and would
/// otherwise be asked again for each request in a burst.
const SHORTEST_TTL: Duration = Duration::from_millis(250);
const MOST_WARNINGS: usize = 100;

/// What the pages of one list add up to.
#[derive(Default)]
struct Pages {
    items: Vec<Item>,
    warnings: Vec<String>,
    ttl: Option<Duration>,
}

impl Connection {
    /// Reads all the toolkit's lists. This fails only if its tools cannot be listed, or the
    /// connection ends. Lesser faults become the listing's warnings.
    pub async fn list(&self, time_limit: Duration) -> Result<Listing, RequestFailure> {
        let mut listing = Listing::new(self.capabilities.0.clone(), self.instructions.clone());
        let mut ttls = Vec::new();
        let lists = Kind::ALL.map(|kind| self.list_kind(kind, time_limit));
        for (kind, pages) in Kind::ALL.into_iter().zip(futures_util::future::join_all(lists).await)
        {
            let pages = pages?;
            let is_announced = self.capabilities.declares(kind.capability(), "listChanged");
            if !is_announced {
                ttls.extend(pages.ttl);
            }
            *listing.items_mut(kind) = pages.items;
            listing.warnings.extend(pages.warnings);
        }
        listing.skills = self.list_skills(time_limit.min(SECONDARY_TIMEOUT)).await;
        let ttl = ttls.into_iter().min().map(|ttl| ttl.clamp(SHORTEST_TTL, FOREVER));
        *self.lists_expire.lock() = ttl.map(|ttl| Instant::now() + ttl);
        self.link.transport.note_listing(&mut listing);
        if listing.warnings.len() > MOST_WARNINGS {
            let more = listing.warnings.len() - MOST_WARNINGS;
            listing.warnings.truncate(MOST_WARNINGS);
            listing.warnings.push(format!("its lists have {more} more faults"));
        }
        Ok(listing)
    }

    /// Tells whether a list has outlived its `ttlMs`. Lists whose changes the toolkit announces
    /// never expire.
    pub fn has_expired_list(&self) -> bool {
        self.lists_expire.lock().is_some_and(|at| at <= Instant::now())
    }

    /// Returns the skills that the toolkit lists within `time_limit`. A skill that is missed here
    /// counts as new when a client comes upon it.
    async fn list_skills(&self, time_limit: Duration) -> Vec<Item> {
        let mut skills = Vec::new();
        let extensions = self.capabilities.0.get("extensions");
        if extensions.and_then(|it| it.get(protocol::SKILLS_EXTENSION)).is_none() {
            return skills;
        }
        let deadline = Instant::now() + time_limit;
        let limits = &self.link.limits;
        let mut params = Object::default();
        let mut bytes = 0;
        while skills.len() < limits.tools_per_toolkit && bytes < limits.message_bytes {
            let request = Request::new(protocol::LIST_SKILLS, params.clone());
            let time_left = deadline.saturating_duration_since(Instant::now());
            let Ok(page) = self.request(request, time_left).await else { break };
            bytes += page.size();
            for skill in page.items("skills") {
                if let Some(uri) = skill.get("uri").and_then(|uri| uri.as_str().map(String::from)) {
                    skills.push(Item::unchecked(&uri, skill.detached()));
                }
            }
            let Some(next) = page.get("nextCursor").filter(|it| it.is_string()) else { break };
            if Instant::now() >= deadline || params.get("cursor") == Some(next) {
                break;
            }
            params.set("cursor", next.clone());
        }
        skills
    }

    async fn list_kind(&self, kind: Kind, time_limit: Duration) -> Result<Pages, RequestFailure> {
        let declared = self.capabilities.has(kind.capability());
        let mut pages = Pages::default();
        let time_limit = match (kind, declared) {
            (Kind::Tool, true) => time_limit,
            (Kind::Tool, false) if self.capabilities.is_empty() => UNDECLARED_TIMEOUT,
            (_, true) => time_limit.min(SECONDARY_TIMEOUT),
            (_, false) => return Ok(pages),
        };
        match self.read_pages(kind, time_limit, &mut pages).await {
            Ok(()) => {}
            Err(failure) if self.has_ended() => return Err(failure),
            Err(RequestFailure::Rpc(error)) if error.code() == RpcError::METHOD_NOT_FOUND => {}
            Err(_) if !declared => {}
            Err(failure) if kind == Kind::Tool => return Err(failure),
            Err(failure) => {
                let why = crate::Diagnostic::from(failure);
                pages.warnings.push(format!("`{}` failed: {why}", kind.method()));
            }
        }
        Ok(pages)
    }

    /// Adds each page of one list to `pages`. A list that passes a limit, or would never end, is
    /// cut short with a warning.
    async fn read_pages(
        &self,
        kind: Kind,
        time_limit: Duration,
        pages: &mut Pages,
    ) -> Result<(), RequestFailure> {
        let method = kind.method();
        let limits = &self.link.limits;
        let mut cursors = HashSet::new();
        let mut keys = HashSet::<Box<str>>::new();
        let mut seen = 0;
        let mut bytes = 0;
        let mut params = Object::default();
        loop {
            // Some servers end a list with an empty cursor, and then refuse it or start again.
            let may_have_ended = params.get("cursor").is_some_and(|cursor| cursor.is(""));
            let page = match self.request(Request::new(method, params), time_limit).await {
                Err(RequestFailure::Rpc(_) | RequestFailure::Status(400..500, _))
                    if may_have_ended =>
                {
                    return Ok(());
                }
                page => page?,
            };
            let first_key = || page.items(kind.member()).first()?.get(kind.key());
            if may_have_ended
                && first_key().is_none_or(|key| keys.contains(&*key.as_str().unwrap_or_default()))
            {
                return Ok(());
            }
            let ttl = page.get("ttlMs").and_then(Json::as_u64).map(Duration::from_millis);
            pages.ttl = pages.ttl.into_iter().chain(ttl).min();
            let cursor = page.get("nextCursor").filter(|cursor| self.dialect.is_cursor(cursor));
            let loops = cursor.is_some_and(|cursor| !cursors.insert(cursor.detached()));
            bytes += page.size();
            let written = page.items(kind.member());
            let room = limits.tools_per_toolkit - seen;
            seen += written.len();
            let check = move || written.iter().take(room).map(|it| Item::new(kind, it)).collect();
            for (item, warnings) in unblock::<Vec<_>>(check).await {
                match item {
                    Some(item) if !keys.insert(item.key.clone()) => {
                        if !loops {
                            pages.warnings.push(format!("{kind} `{}` is listed twice", item.key));
                        }
                    }
                    item => {
                        pages.items.extend(item);
                        pages.warnings.extend(warnings);
                    }
                }
            }
            let passes = |most, key| format!("it passes {most}, the limit `kitbag.limits.{key}`");
            let cut = if seen.max(cursors.len()) > limits.tools_per_toolkit {
                passes(limits.tools_per_toolkit.to_string(), "toolsPerToolkit")
            } else if bytes > limits.message_bytes {
                passes(format!("{} bytes", limits.message_bytes), "messageBytes")
            } else if loops {
                "it repeats a cursor, and would never end".to_owned()
            } else if let Some(cursor) = cursor {
                params = Object::default().with("cursor", Json::clone(cursor));
                continue;
            } else {
                return Ok(());
            };
            pages.warnings.push(format!("`{method}` was cut short: {cut}"));
            return Ok(());
        }
    }
}

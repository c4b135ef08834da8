//! The registry's API, version 0.1.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::record::RegistryRecord;
use crate::Diagnostic;
use crate::util::diagnostic::chain;
use crate::util::net;

const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: &str = "100";
const MAX_PAGES: usize = 50;
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub struct Registry(Url);

pub struct SearchResults {
    /// The matching records, with the best match first.
    pub records: Vec<RegistryRecord>,
    /// This is false when the registry had more pages than were read.
    pub complete: bool,
}

impl Registry {
    pub fn new(address: &str) -> Result<Self, Diagnostic> {
        Url::parse(address.trim_end_matches("/v0.1"))
            .map(Self)
            .map_err(|error| Diagnostic::new("`kitbag.registry` is not an address").cause(error))
    }

    /// Finds the servers that have every word in their name, title or description. The registry
    /// only matches one substring of a name, so it is asked for each word alone.
    pub async fn search(&self, words: &[String]) -> Result<SearchResults, Diagnostic> {
        let words: Vec<_> =
            words.iter().flat_map(|it| it.split_whitespace()).map(str::to_lowercase).collect();
        let answers = try_join_all(words.iter().map(|word| self.search_names(word))).await?;
        let complete = answers.iter().all(|answer| answer.complete);
        let records = answers.into_iter().flat_map(|answer| answer.records);
        let by_name: BTreeMap<_, _> = records.map(|it| (it.name.clone(), it)).collect();
        let mut records: Vec<_> = by_name.into_values().collect();
        records.retain(|record| {
            let text =
                format!("{} {} {}", record.name, record.title, record.description).to_lowercase();
            record.status != "deleted" && words.iter().all(|word| text.contains(word))
        });
        records.sort_by_cached_key(|record| {
            let own = record.name.rsplit('/').next().unwrap_or_default().to_lowercase();
            let lacking = words.iter().filter(|word| !own.contains(*word)).count();
            (record.status != "active", lacking, own.len())
        });
        Ok(SearchResults { records, complete })
    }

    pub async fn record(&self, name: &str, version: &str) -> Result<RegistryRecord, Diagnostic> {
        let Some(answer) = self.get(self.url(&[name, "versions", version])).await? else {
            let what = if version == "latest" { name.into() } else { format!("{name}@{version}") };
            let word = name.rsplit('/').next().unwrap_or(name);
            let why = Diagnostic::new(format!("the registry has no `{what}`, nor is it a folder"));
            return Err(why.hint(format!("look for it with `kitbag find {word}`")));
        };
        RegistryRecord::of(answer)
            .map_err(|why| self.failed(format!("its record cannot be read: {why}")))
    }

    async fn search_names(&self, word: &str) -> Result<SearchResults, Diagnostic> {
        let mut records = Vec::new();
        let mut seen = HashSet::new();
        let mut cursor: Option<String> = None;
        while seen.len() < MAX_PAGES && seen.insert(cursor.clone()) {
            let mut url = self.url(&[]);
            url.query_pairs_mut()
                .extend_pairs([("search", word), ("version", "latest"), ("limit", PAGE_SIZE)])
                .extend_pairs(cursor.map(|cursor| ("cursor", cursor)));
            let page =
                self.get(url).await?.ok_or_else(|| self.failed("it answered 404 Not Found"))?;
            let servers = match page.get("servers") {
                Some(Value::Array(servers)) => &servers[..],
                Some(Value::Null) => &[],
                _ => return Err(self.failed("its answer has no list of servers")),
            };
            records.extend(
                servers.iter().filter_map(|server| RegistryRecord::of(server.clone()).ok()),
            );
            let next = page["metadata"]["nextCursor"].as_str().filter(|next| !next.is_empty());
            let Some(next) = next else { return Ok(SearchResults { records, complete: true }) };
            cursor = Some(next.into());
        }
        Ok(SearchResults { records, complete: false })
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v0.1", "servers"]).extend(segments);
        }
        url.set_path(&url.path().replace('+', "%2B"));
        url
    }

    /// Fetches JSON. Gives `None` for a 404.
    async fn get(&self, url: Url) -> Result<Option<Value>, Diagnostic> {
        let broken = |error: reqwest::Error| self.failed(chain(&error.without_url()));
        let mut response = net::client()?.get(url).timeout(TIMEOUT).send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.failed("its answer is larger than 16 MiB"));
            }
        }
        match (response.status(), serde_json::from_slice::<Value>(&body)) {
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (StatusCode::OK, Ok(answer)) => Ok(Some(answer)),
            (StatusCode::OK, Err(_)) => Err(self.failed("its answer is not JSON")),
            (status, answer) => {
                let answer = answer.unwrap_or_default();
                let detail = ["error", "detail"].iter().find_map(|key| answer[key].as_str());
                let detail = detail.map(|detail| format!(": {detail:.300}")).unwrap_or_default();
                Err(self.failed(format!("it answered {status}{detail}")))
            }
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Diagnostic {
        let server = self.0.origin().ascii_serialization();
        Diagnostic::new(format!("the registry at {server} cannot be used"))
            .cause(cause)
            .hint("try again later, or set `kitbag.registry` in the settings to another")
    }
}

//! `allowedMcpServers` and `deniedMcpServers`, the lists by which Claude Code decides which servers
//! it starts at all.
//!
//! The lists of all its files add up, and a denial wins. An item names a server by its `serverName`,
//! its exact `serverCommand`, or a pattern of its `serverUrl`.

use std::env;

use globset::GlobBuilder;
use serde_json::{Value, json};
use url::Url;

use crate::harness::{Program, Spec, variable_of};
use crate::setup::clients::interface::rule::as_glob;
use crate::setup::clients::interface::rule_reader::texts;
use crate::setup::clients::interface::section::{
    OtherProjects, RuleFile, SettingsLevel, lists_server,
};
use crate::setup::template::{TemplateSegment, reference, rewrite};
use crate::util::json::items;

pub const ALLOWED: &str = "allowedMcpServers";
const DENIED: &str = "deniedMcpServers";
/// With this in an administrator's file, the allowlists of other files do not count.
const MANAGED_ONLY: &str = "allowManagedMcpServersOnly";

/// What the lists know a server by.
pub struct ServerIdentity {
    name: String,
    /// The command and its arguments, with their variables expanded.
    command: Vec<String>,
    url: Option<String>,
}

/// The files whose lists hold, in this folder and in each of the other projects.
pub struct ServerPolicy<'a> {
    here: Vec<&'a RuleFile>,
    elsewhere: Vec<Vec<&'a RuleFile>>,
    administrators: Vec<&'a RuleFile>,
}

impl ServerIdentity {
    /// Describes the server of an entry, the client's or kitbag's.
    pub fn of(name: &str, entry: &Value) -> Self {
        let words = entry["command"].as_str().into_iter().chain(texts(&entry["args"]));
        let url = entry["url"].as_str().map(expanded);
        Self { name: name.into(), command: words.map(expanded).collect(), url }
    }

    pub fn of_toolkit(spec: &Spec) -> Self {
        let mut command = Vec::new();
        if let Some(launch) = &spec.launch
            && let Program::Command(program) = &launch.program
        {
            command.push(program.clone());
            command.extend_from_slice(&launch.args);
        }
        let url = spec.remote.as_ref().map(|remote| remote.url.clone());
        Self { name: spec.name.clone(), command, url }
    }

    /// Gives the key of the items that name this kind of server by what it runs or reaches.
    fn key(&self) -> &'static str {
        if self.url.is_some() { "serverUrl" } else { "serverCommand" }
    }

    fn is_reached_by(&self, item: &Value) -> bool {
        match (&self.url, &item[self.key()]) {
            (Some(url), Value::String(pattern)) => url_matches(&expanded(pattern), url),
            (None, words @ Value::Array(_)) => {
                texts(words).map(expanded).eq(self.command.iter().cloned())
            }
            _ => false,
        }
    }

    /// A name counts only while no item names a server of this kind by its command or address.
    fn is_allowed_by(&self, list: &[Value]) -> bool {
        if list.iter().any(|item| item.get(self.key()).is_some()) {
            return list.iter().any(|item| self.is_reached_by(item));
        }
        list.iter().any(|item| item["serverName"] == self.name)
    }
}

impl<'a> ServerPolicy<'a> {
    pub fn new(files: &'a [RuleFile], other_projects: &OtherProjects) -> Self {
        let is_of_another_project = |file: &&RuleFile| {
            file.level.is_none()
                && other_projects.values().any(|project| project.rule_files.contains(&file.path))
        };
        let (others, here): (Vec<_>, Vec<_>) = files.iter().partition(is_of_another_project);
        let administrators: Vec<_> = here.iter().copied().filter(|it| it.level.is_none()).collect();
        let mut everywhere = administrators.clone();
        everywhere.extend(here.iter().filter(|file| file.level == Some(SettingsLevel::User)));
        let mut elsewhere = Vec::new();
        for project in other_projects.values() {
            let own = others.iter().filter(|file| project.rule_files.contains(&file.path));
            elsewhere.push(everywhere.iter().chain(own).copied().collect());
        }
        Self { here, elsewhere, administrators }
    }

    /// Tells whether the client refuses to start the server, here or in another project.
    pub fn blocks(&self, server: &ServerIdentity) -> bool {
        self.blocking_file(server, &[]).is_some()
    }

    /// Gives a file whose list keeps the server from starting, even once the `added` items are in
    /// the allowlists of their files.
    pub fn blocking_file(
        &self,
        server: &ServerIdentity,
        added: &[(&RuleFile, Value)],
    ) -> Option<&'a RuleFile> {
        [&self.here].into_iter().chain(&self.elsewhere).find_map(|files| {
            let denies = |file: &&RuleFile| {
                let list = &file.value[DENIED];
                lists_server(list, &server.name) || items(list).any(|it| server.is_reached_by(it))
            };
            let denial = files.iter().copied().find(denies);
            let allowlists = self.allowlists(files);
            if denial.is_some() || server.is_allowed_by(&self.allowed_items(files, added)) {
                return denial;
            }
            allowlists.first().copied()
        })
    }

    /// Gives the items that let kitbag start, each with the file whose allowlist is to get it.
    ///
    /// A file gets one only where a list of the user's or of the project's is in force. A new list
    /// would block every other server, and an administrator's is not the user's to widen.
    pub fn admissions(
        &self,
        kitbag: &ServerIdentity,
        level: SettingsLevel,
        is_portable: bool,
    ) -> Vec<(&'a RuleFile, Value)> {
        let at_level = |level| self.here.iter().copied().find(|file| file.level == Some(level));
        let mut for_the_user = self.administrators.clone();
        for_the_user.extend(at_level(SettingsLevel::User));
        let project = at_level(SettingsLevel::Project).filter(|it| is_portable && has_list(it));
        let mut steps = Vec::new();
        if level == SettingsLevel::User {
            steps.push((&for_the_user, at_level(SettingsLevel::User)));
        }
        steps.push((&self.here, project.or(at_level(SettingsLevel::Private))));

        let mut added = Vec::new();
        for (files, target) in steps {
            let allowlists = self.allowlists(files);
            let list = self.allowed_items(files, &added);
            if kitbag.is_allowed_by(&list) || allowlists.iter().all(|file| file.level.is_none()) {
                continue;
            }
            // The first command in a list would block the servers that it allows by name.
            let item = if list.iter().any(|item| item.get(kitbag.key()).is_some()) {
                json!({"serverCommand": kitbag.command})
            } else {
                json!({"serverName": kitbag.name})
            };
            added.extend(target.map(|file| (file, item)));
        }
        added
    }

    fn allowed_items(&self, files: &[&'a RuleFile], added: &[(&RuleFile, Value)]) -> Vec<Value> {
        let allowlists = self.allowlists(files);
        let written = allowlists.iter().flat_map(|file| items(&file.value[ALLOWED]));
        let added =
            added.iter().filter(|(target, _)| files.iter().any(|it| it.path == target.path));
        written.chain(added.map(|(_, item)| item)).cloned().collect()
    }

    /// Gives those of `files` that have an allowlist which counts.
    fn allowlists(&self, files: &[&'a RuleFile]) -> Vec<&'a RuleFile> {
        let is_locked = self.administrators.iter().any(|file| file.value[MANAGED_ONLY] == true);
        let files = if is_locked { &self.administrators[..] } else { files };
        files.iter().copied().filter(|file| has_list(file)).collect()
    }
}

/// A value that is no list counts as an empty one, which allows nothing.
fn has_list(file: &RuleFile) -> bool {
    !file.value[ALLOWED].is_null()
}

/// Replaces each `${NAME}` with the variable's value or its default, as the client does.
fn expanded(text: &str) -> String {
    rewrite(text, |segment| match segment {
        TemplateSegment::Text(text) => text.into(),
        TemplateSegment::Reference(inside) => {
            let (name, default) = variable_of(inside);
            let value = env::var(name).ok().or(default.map(String::from));
            value.unwrap_or_else(|| reference(inside))
        }
    })
}

/// The host is matched in any case and the path in its own. A pattern with no path matches any.
fn url_matches(pattern: &str, address: &str) -> bool {
    let Ok(url) = Url::parse(address) else { return pattern == address };
    let (scheme, rest) = pattern.split_once("://").unwrap_or(("*", pattern));
    let (authority, path) = rest.find('/').map_or((rest, "*"), |at| rest.split_at(at));
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let matches = |pattern: &str, text: &str, ignores_case: bool| {
        let glob = GlobBuilder::new(&as_glob(pattern)).case_insensitive(ignores_case).build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
    };
    let authority = authority.trim_end_matches('.');
    matches(scheme, url.scheme(), true)
        && (matches(authority, &with_port, true)
            || url.port().is_none() && matches(authority, host, true))
        && (matches(path, url.path(), false)
            || matches(path, &url[url::Position::BeforePath..url::Position::AfterQuery], false))
}

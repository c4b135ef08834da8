//! What kitbag must keep from one client, as patterns for `serve --hide`.
//!
//! A harness holds the servers of every client. So a client could reach, under a toolkit's name, a
//! server that it has switched off, or a second copy of a tool that it denies.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::setup::clients::rules::{self, AgentFiles, ListedTool, ToolLists};
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::own_servers::{Likeness, OwnServer};
use crate::setup::clients::servers::pairing::ToolkitEntry;

pub struct Hiding<'a> {
    pub config: &'a ClientConfig,
    /// The name of kitbag's entry in the client.
    pub kitbag: &'a str,
    pub own_servers: &'a [OwnServer],
    pub entries: &'a [ToolkitEntry],
    pub agent_files: &'a AgentFiles,
    pub lists: &'a ToolLists,
}

impl Hiding<'_> {
    /// Tells whether the client runs this toolkit's server, or did until kitbag replaced it.
    pub fn is_own(&self, toolkit: &str) -> bool {
        self.own_servers.iter().any(|own| own.has_toolkit(toolkit) && !own.is_off())
    }

    /// Gives the patterns to hide of a toolkit that is not the client's own, and adds a warning if
    /// there are any.
    pub fn patterns(&self, toolkit: &str, warnings: &mut Vec<String>) -> Vec<String> {
        let title = self.config.client.title;
        let tools = self.tools_of(toolkit);
        // A denial may name a server that the client has only in another project.
        let by_name = rules::rules_for(self.config, self.kitbag, (toolkit, &Value::Null), &[]);
        let mut limited = BTreeSet::from_iter(by_name.denied());
        let mut source = if limited.is_empty() { None } else { Some(toolkit) };

        for own in self.own_servers {
            let name = &*own.server.name;
            let likeness = self.likeness(own, toolkit);
            if likeness == Likeness::SameServer && own.is_off() {
                warnings
                    .push(format!("`{name}` is off in {title}, so it does not get `{toolkit}`"));
                return vec![globset::escape(toolkit)];
            }
            if likeness == Likeness::Unrelated {
                continue;
            }
            let mut globs = self.limited_tools(own, tools);
            // A user blocks a whole server because of what it reaches. The same program may reach
            // another database or folder here, so that block is not extended to it.
            globs.retain(|glob| glob != "*" || likeness == Likeness::SameServer);
            if !globs.is_empty() {
                source = Some(name);
                limited.extend(globs);
            }
        }

        let Some(source) = source else { return Vec::new() };
        let reason = format!("{title} has rules for `{source}`");
        if limited.contains("*") {
            warnings.push(format!("{reason}, so it does not get `{toolkit}`"));
            return vec![globset::escape(toolkit)];
        }
        let listed = Vec::from_iter(limited.iter().map(String::as_str)).join(", ");
        warnings.push(format!("{reason}, so it does not get {listed} of `{toolkit}`"));
        limited.iter().map(|glob| format!("{}__{glob}", globset::escape(toolkit))).collect()
    }

    /// Gives globs for the tools that the client does not let its `own` server run freely. `tools`
    /// are those of a toolkit that is like that server.
    fn limited_tools(&self, own: &OwnServer, tools: &[ListedTool]) -> Vec<String> {
        let server = &own.server;
        let rules =
            rules::rules_for(self.config, self.kitbag, (&server.name, &server.written), tools);
        let mut globs = server.filter("excludeTools").unwrap_or_default();
        globs.extend(rules.limited());
        globs.extend(self.agent_files.limited_tools(&rules));
        if rules::is_named_by_hook(self.config, &server.name) {
            globs.push("*".into());
        }
        if server.filter("includeTools").is_some() {
            let left_out = tools.iter().filter(|tool| !server.offers(&tool.own));
            globs.extend(left_out.map(|tool| globset::escape(&tool.own)));
            if tools.is_empty() {
                globs.push("*".into());
            }
        }
        globs
    }

    /// Says how alike a server and a toolkit are. Two that list the same tools count as the same
    /// program, however each is started.
    fn likeness(&self, own: &OwnServer, toolkit: &str) -> Likeness {
        let entry = self.entries.iter().find(|entry| entry.name == toolkit);
        let likeness = own.likeness(toolkit, entry.map(|entry| &entry.fingerprint));
        let names = |toolkit| BTreeSet::from_iter(self.tools_of(toolkit).iter().map(|it| &it.own));
        match &own.toolkit {
            Some((own_toolkit, _)) if likeness == Likeness::Unrelated => {
                let is_same = !names(toolkit).is_empty() && names(toolkit) == names(own_toolkit);
                if is_same { Likeness::SameProgram } else { likeness }
            }
            _ => likeness,
        }
    }

    fn tools_of(&self, toolkit: &str) -> &[ListedTool] {
        self.lists.get(toolkit).and_then(|list| list.as_deref().ok()).unwrap_or_default()
    }
}

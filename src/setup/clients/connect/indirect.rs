//! Indirect calls, which search mode and scripts make. Such a call names its tool in its arguments,
//! where a client's rules do not look.

use std::collections::BTreeSet;

use super::entry::KitbagEntry;
use crate::setup::clients::rules::{self, AgentFiles, ClientRule, ListedTool, ServerRules};
use crate::setup::clients::servers::config::ClientConfig;

/// Gives those of kitbag's own tools that can run any other tool, as far as the entry offers them.
pub fn indirect_tools(entry: &KitbagEntry) -> Vec<&'static str> {
    let mut tools = Vec::new();
    if entry.may_search() {
        tools.extend(rules::CALL_TOOLS);
    }
    if entry.args.iter().any(|arg| arg == "--scripts") {
        tools.push("kitbag__run");
    }
    tools
}

/// The client's rules for kitbag's own names that only `--hide` can keep in force for an indirect
/// call. An earlier `connect` may have written them, or the user.
pub struct Denials<'a> {
    config: &'a ClientConfig,
    agent_files: &'a AgentFiles,
    /// The rules in the client's settings, with kitbag as the server.
    settings: ServerRules<'a>,
    of_agents: Vec<ClientRule>,
}

impl<'a> Denials<'a> {
    pub fn new(
        config: &'a ClientConfig,
        agent_files: &'a AgentFiles,
        settings: ServerRules<'a>,
    ) -> Self {
        let of_agents = agent_files.denials(settings.client);
        Self { config, agent_files, settings, of_agents }
    }

    /// Tells whether one of the denials may match a tool of a toolkit, whose list of tools must
    /// then be known. `prefix` starts most of the toolkit's exposed names, as in `notes__`.
    pub fn need_list(&self, prefix: Option<&str>) -> bool {
        let start = self.client_name(prefix.unwrap_or_default());
        self.rules().any(|rule| rule.may_match_from(&start))
    }

    /// Gives the patterns of `--hide` that cover the denied tools of one toolkit.
    pub fn patterns(
        &self,
        toolkit: &str,
        prefix: Option<&str>,
        tools: &[ListedTool],
    ) -> Vec<String> {
        let toolkit = globset::escape(toolkit);
        let start = prefix.map(|prefix| self.client_name(prefix));
        if start.as_ref().is_some_and(|start| self.is_in_hook(start.trim_end_matches('_'))) {
            return vec![toolkit];
        }
        let mut globs = BTreeSet::new();
        // A rule's own pattern also covers the tools that the toolkit gets later.
        for rule in self.rules() {
            let own = start.as_ref().and_then(|start| rule.pattern.strip_prefix(start));
            globs.extend(own.map(rules::as_glob));
        }
        for ListedTool { own, exposed, .. } in tools {
            let Some(name) = exposed.as_ref().map(|exposed| self.client_name(exposed)) else {
                continue;
            };
            if self.rules().any(|rule| rule.matches(&name)) || self.is_in_hook(&name) {
                globs.insert(globset::escape(own));
            }
        }
        globs.iter().map(|glob| format!("{toolkit}__{glob}")).collect()
    }

    fn rules(&self) -> impl Iterator<Item = &ClientRule> {
        let all = self.settings.outright_denials().chain(&self.of_agents);
        all.filter(|rule| self.settings.names_some_of_kitbag(rule))
    }

    fn is_in_hook(&self, name: &str) -> bool {
        rules::is_in_hook(self.config, name)
            || self.agent_files.is_in_hook(self.settings.client, name)
    }

    /// Gives the name by which the client's rules know one of kitbag's tools.
    fn client_name(&self, exposed: &str) -> String {
        self.settings.client.tool_name(self.settings.kitbag, exposed)
    }
}

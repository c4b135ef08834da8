//! Keeping a later `import` from giving a connected client the tools that it denies.
//!
//! `import` does not edit kitbag's entry in that client, so the new toolkit itself has to be
//! narrowed.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::harness::{Globs, Plan};
use crate::mcp::listing::Kind;
use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::rules::{
    AgentFiles, Decision, ServerRules, is_named_by_hook, rules_for,
};
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::own_servers::{Likeness, OwnServer, own_servers};
use crate::setup::clients::servers::policy::ServerIdentity;
use crate::setup::clients::servers::translate::kitbag_command;
use crate::setup::{Editor, Fingerprint};
use crate::util::dirs::Dirs;

/// A client that starts kitbag, and so is served every new toolkit at once.
pub struct ConnectedClient<'a> {
    config: ClientConfig,
    own_servers: Vec<OwnServer>,
    agent_files: AgentFiles,
    known_tools: &'a BTreeSet<String>,
}

/// Gives the servers' own names for the tools of every toolkit that has run. `import` starts
/// nothing, so these are its only clue to the tools of a new toolkit.
pub fn known_tools(plan: &Plan, dirs: &Dirs) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for spec in plan.specs() {
        if let Some(cached) = Cached::load(dirs, spec).best("") {
            names.extend(cached.listing.items(Kind::Tool).iter().map(|it| it.key.to_string()));
        }
    }
    names
}

impl<'a> ConnectedClient<'a> {
    /// Gives `None` if the client does not start kitbag in the folder `here`.
    pub fn read(
        client: &'static ClientApp,
        editor: &Editor,
        known_tools: &'a BTreeSet<String>,
        dirs: &Dirs,
        here: &Path,
    ) -> Result<Option<Self>, Diagnostic> {
        let mut config = ClientConfig::read(client, dirs, Some(here));
        let starts_kitbag = config
            .sections
            .iter()
            .flat_map(|section| config.entries(section))
            .flatten()
            .any(|(name, entry)| kitbag_command(&name, &entry).is_some());
        if !starts_kitbag {
            return Ok(None);
        }
        config.read_rule_files(dirs, here)?;
        if !editor.location.is_project() {
            config.read_other_projects(dirs, true);
        }
        let agent_files = AgentFiles::read(&config, dirs, here)?;
        let own_servers = own_servers(&config, editor, &[])?;
        Ok(Some(Self { config, own_servers, agent_files, known_tools }))
    }

    /// Disables a new toolkit, or limits some of its tools, as this client does for the same
    /// server. Gives notes that say so.
    pub fn narrow(
        &self,
        toolkit: &str,
        fingerprint: &Fingerprint,
        entry: &mut Map<String, Value>,
    ) -> Vec<String> {
        let ClientApp { title, id, .. } = self.config.client;
        if entry.contains_key("enabled") {
            return Vec::new();
        }
        let runs_it = |own: &&OwnServer| own.fingerprint == *fingerprint && !own.is_off();
        if let Some(own) = self.own_servers.iter().find(runs_it) {
            // The toolkit is disabled, and the client keeps using its own server meanwhile. An
            // exclusion would instead take the tool from all of the client's agents for good.
            let excluded = self.rules_of(own).denied();
            if own.is_replaced || self.denied_to_some(own).iter().all(|it| excluded.contains(it)) {
                return Vec::new();
            }
            entry.insert("enabled".into(), json!(false));
            return vec![format!(
                "disabled, since {title} would get it under names that its rules miss: run `kitbag \
                 enable {toolkit}`, then `kitbag connect {id}` to carry them over"
            )];
        }

        let identity = ServerIdentity::of(toolkit, &entry.clone().into());
        if self.config.server_policy().blocks(&identity) {
            entry.insert("enabled".into(), json!(false));
            return vec![format!(
                "disabled, since {title} would get it and does not allow that server: run `kitbag \
                 enable {toolkit}`, then `kitbag connect {id}` to hide it from {title} alone"
            )];
        }

        let mut denied = Vec::new();
        let mut asked = Vec::new();
        for own in &self.own_servers {
            let likeness = own.likeness(toolkit, Some(fingerprint));
            if likeness == Likeness::SameServer && own.is_off() {
                entry.insert("enabled".into(), json!(false));
                return vec![format!(
                    "disabled, since {title} would get it and has it switched off: run `kitbag \
                     enable {toolkit}`, then `kitbag connect {id}` to hide it from {title} alone"
                )];
            }
            if likeness == Likeness::Unrelated {
                continue;
            }
            let applies = |glob: &String| glob != "*" || likeness == Likeness::SameServer;
            let filtered = own.server.filter("excludeTools").unwrap_or_default();
            denied.extend(self.denied_to_some(own).into_iter().chain(filtered).filter(applies));
            asked.extend(self.rules_of(own).globs_with(Decision::Ask).into_iter().filter(applies));
        }

        let mut notes = Vec::new();
        let denied = exclude(entry, self.with_own_spellings(denied)).join(", ");
        if !denied.is_empty() {
            notes.push(format!(
                "{title} would get it, and denies {denied} of the same server, so kitbag excludes \
                 that for all clients"
            ));
        }
        let asked = ask_before(entry, self.with_own_spellings(asked)).join(", ");
        if !asked.is_empty() {
            notes.push(format!(
                "{title} would get it, and asks before {asked} of the same server, so kitbag does \
                 that for all clients"
            ));
        }
        notes
    }

    /// Gives globs for the server's tools that the client keeps from at least one of its agents.
    fn denied_to_some(&self, own: &OwnServer) -> Vec<String> {
        let rules = self.rules_of(own);
        let mut globs = rules.globs_with(Decision::Deny);
        globs.extend(self.agent_files.limited_tools(&rules));
        if is_named_by_hook(&self.config, &own.server.name) {
            globs.push("*".into());
        }
        globs
    }

    /// Adds the known tools that a glob matches only in the client's spelling, as `get_key` matches
    /// `get.key`.
    fn with_own_spellings(&self, mut globs: Vec<String>) -> Vec<String> {
        let matcher = Globs::new(globs.clone()).unwrap_or_default();
        let start = self.config.client.tool_name("", "");
        for tool in self.known_tools {
            let name = self.config.client.tool_name("", tool);
            let spelled = name.strip_prefix(&start).unwrap_or(&name);
            if matcher.matches(spelled) && !matcher.matches(tool) {
                globs.push(globset::escape(tool));
            }
        }
        globs
    }

    fn rules_of<'r>(&self, own: &'r OwnServer) -> ServerRules<'r> {
        rules_for(&self.config, "kitbag", (&own.server.name, &own.server.written), &[])
    }
}

/// Adds to the entry's `excludeTools`, and gives the globs that it lacked.
fn exclude(entry: &mut Map<String, Value>, globs: Vec<String>) -> Vec<String> {
    let mut added = Vec::new();
    for glob in globs {
        if let Value::Array(excluded) = entry.entry("excludeTools").or_insert(json!([]))
            && !excluded.contains(&json!(glob))
        {
            excluded.push(json!(glob));
            added.push(glob);
        }
    }
    added
}

/// Adds ask rules to the entry's `tools`, and gives the globs that it lacked.
fn ask_before(entry: &mut Map<String, Value>, globs: Vec<String>) -> Vec<String> {
    let ask = json!({"policy": "ask"});
    let mut added = Vec::new();
    for glob in globs {
        if let Value::Object(rules) = entry.entry("tools").or_insert(json!({}))
            && rules.get(&glob) != Some(&ask)
        {
            // The first rule that matches decides.
            rules.shift_insert(0, glob.clone(), ask.clone());
            added.push(glob);
        }
    }
    added
}

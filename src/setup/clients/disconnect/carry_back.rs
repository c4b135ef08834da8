//! Giving a server that `disconnect` restores the limits that its toolkit has come to have.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::catalog::cache::Cached;
use crate::harness::{Spec, Verdict};
use crate::setup::clients::client::Client;
use crate::setup::clients::interface::section::Level;
use crate::setup::clients::limits::{ToolLimit, ToolLimits, needs_list, tool_limits};
use crate::setup::clients::rules::{self, Decision, Tool};
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::server::Server;
use crate::setup::edit::{self, Edit};
use crate::util::dirs::Dirs;
use crate::util::json::items;

/// The changes to a client's files that stand for kitbag's limits.
pub struct CarryBack<'a> {
    /// The client's settings as they are without kitbag.
    config: &'a ClientConfig,
    dirs: &'a Dirs,
    /// The new values and lists, each by its file and keys.
    values: IndexMap<(PathBuf, Vec<String>), Value>,
    lists: IndexMap<(PathBuf, Vec<String>), Vec<Value>>,
    /// A sentence for each limit, which says whether it is carried back or ends here.
    pub warnings: Vec<String>,
}

impl<'a> CarryBack<'a> {
    pub fn new(config: &'a ClientConfig, dirs: &'a Dirs) -> Self {
        Self { config, dirs, values: IndexMap::new(), lists: IndexMap::new(), warnings: Vec::new() }
    }

    /// `verdict` is that of the server's toolkit, and `earlier` are its limits when it moved in.
    pub fn add(&mut self, server: &Server, verdict: Option<&Verdict>, earlier: &ToolLimits) {
        let (name, title) = (&server.name, self.config.client.title());
        match verdict {
            _ if server.is_off() => {}
            Some(Verdict::Run(spec)) => self.add_limits(server, spec, earlier),
            Some(Verdict::Disabled) if self.switch_off(server) => {
                self.warnings
                    .push(format!("`{name}` is disabled in kitbag; that goes back to {title}"));
            }
            Some(Verdict::Disabled) => self.warnings.push(format!(
                "`{name}` is disabled in kitbag, but runs again in {title}: switch it off there"
            )),
            _ => self.warnings.push(format!(
                "the toolkit of `{name}` is gone or cannot be read, so any rules that kitbag had \
                 for it were not carried back"
            )),
        }
    }

    pub fn edits(&self) -> IndexMap<&Path, Vec<Edit>> {
        let mut edits: IndexMap<&Path, Vec<Edit>> = IndexMap::new();
        for ((file, keys), value) in &self.values {
            edits.entry(file).or_default().push(Edit::set(keys, value.clone()));
        }
        for ((file, keys), list) in &self.lists {
            edits.entry(file).or_default().push(Edit::set(keys, list.clone()));
        }
        edits
    }

    fn add_limits(&mut self, server: &Server, spec: &Arc<Spec>, earlier: &ToolLimits) {
        let (name, title) = (&server.name, self.config.client.title());
        let cached = Cached::load(self.dirs, spec);
        let listed = cached.best("").map(|record| &record.listing.tools);
        let listed: Vec<&str> = listed.iter().flat_map(|it| it.iter()).map(|it| &*it.key).collect();
        if listed.is_empty() && needs_list(spec) {
            self.warnings.push(format!(
                "the tools of `{name}` are not known, so kitbag's patterns for them were not \
                 carried back"
            ));
        }
        if spec.sandbox.is_some() {
            self.warnings.push(format!("`{name}` has a sandbox in kitbag, and none in {title}"));
        }

        for (tool, limit) in tool_limits(spec, listed.iter().copied()) {
            let decision = match limit {
                ToolLimit::Denied | ToolLimit::Filtered => Decision::Deny,
                ToolLimit::Ask | ToolLimit::Arguments => Decision::Ask,
            };
            let subject = format!("`{tool}` of `{name}`");
            if limit == ToolLimit::Arguments {
                self.warnings.push(format!("{title} cannot limit the arguments of {subject}"));
            }
            if self.has_already(server, &tool, decision) {
                continue;
            }
            let verb = if decision == Decision::Deny { "denies" } else { "asks before" };
            // `import` and `connect` make filters and ask rules from other clients' rules too.
            if limit != ToolLimit::Denied && earlier.get(&tool) == Some(&limit) {
                self.warnings.push(format!(
                    "kitbag {verb} {subject}, as it did before {title} moved in; {title} does not"
                ));
            } else if self.limit(server, &tool, decision, &listed) {
                self.warnings.push(format!("kitbag {verb} {subject}; that goes back to {title}"));
            } else {
                self.warnings.push(format!(
                    "kitbag {verb} {subject}, which the files of {title} cannot say: set that in \
                     {title} itself"
                ));
            }
        }
    }

    fn has_already(&self, server: &Server, tool: &str, wanted: Decision) -> bool {
        let tools = [Tool { own: tool.into(), exposed: None, asks: false }];
        let rules =
            rules::rules_for(self.config, "kitbag", (&server.name, &server.written), &tools);
        !server.offers(tool) || rules.decision(tool).is_some_and(|decision| decision >= wanted)
    }

    /// Has the client deny a tool, or ask about it. False if its files cannot say all of that.
    fn limit(&mut self, server: &Server, tool: &str, decision: Decision, listed: &[&str]) -> bool {
        let client = self.config.client;
        let (name, file) = (client.tool_name(&server.name, tool), &server.section.file);
        let is_denial = decision == Decision::Deny;
        let word = if is_denial { "deny" } else { "ask" };
        for key in ["autoApprove", "alwaysAllow"] {
            if items(&server.written[key]).any(|approved| approved == tool) {
                self.entry_list(server, key).retain(|approved| approved != tool);
            }
        }
        match client {
            Client::ClaudeCode => return self.add_permission(server, word, name),
            Client::Cursor => {
                // Only Cursor's command line reads this file, and it has no rule that asks.
                if is_denial {
                    self.add_permission(server, word, format!("Mcp({name})"));
                }
                return false;
            }
            Client::Codex if is_denial => {
                self.entry_list(server, "disabled_tools").push(tool.into())
            }
            Client::Codex => self.set_in_entry(server, &["tools", tool, "approval_mode"], "prompt"),
            Client::Gemini if is_denial => {
                self.entry_list(server, "excludeTools").push(tool.into())
            }
            Client::Gemini => self.list(file, &["tools", "confirmationRequired"]).push(name.into()),
            Client::Opencode => self.set(file, &["permission", &name], word),
            Client::Zed => {
                let keys = ["agent", "tool_permissions", "tools", &name, "default"];
                self.set(file, &keys, if is_denial { "deny" } else { "confirm" });
            }
            Client::Windsurf if is_denial => {
                self.entry_list(server, "disabledTools").push(tool.into())
            }
            // These ask about every tool that is not approved.
            Client::Windsurf | Client::Cline if !is_denial => {}
            Client::Copilot if is_denial && listed.contains(&tool) => {
                let offered = self.entry_list(server, "tools");
                // It offers this tool, so an empty list is one that was never written.
                if offered.is_empty() || offered.contains(&json!("*")) {
                    *offered = listed.iter().map(|tool| json!(tool)).collect();
                }
                offered.retain(|offered| offered != tool);
            }
            _ => return false,
        }
        true
    }

    /// False if the client's files cannot say that a server is off.
    fn switch_off(&mut self, server: &Server) -> bool {
        let client = self.config.client;
        match client {
            Client::Cline | Client::Windsurf => self.set_in_entry(server, &["disabled"], true),
            Client::Codex | Client::Opencode | Client::Zed => {
                self.set_in_entry(server, &["enabled"], false);
            }
            Client::Gemini => {
                self.list(&server.section.file, &["mcp", "excluded"]).push(json!(server.name));
            }
            Client::Copilot => self.entry_list(server, "tools").clear(),
            // Claude Code's own switch holds for one project only.
            Client::ClaudeCode => {
                return self.add_permission(server, "deny", client.tool_name(&server.name, "*"));
            }
            Client::ClaudeDesktop | Client::Cursor | Client::Vscode => return false,
        }
        true
    }

    /// Adds to `permissions`, in a file that reaches as far as the server does.
    fn add_permission(&mut self, server: &Server, list: &str, rule: String) -> bool {
        let levels = match server.section.level {
            Level::User => &[Level::User][..],
            _ => &[Level::Private, Level::Project],
        };
        let files = &self.config.rule_files;
        let at_level = |level: &Level| files.iter().find(|file| file.level == Some(*level));
        let Some(file) = levels.iter().find_map(at_level) else { return false };
        let rules = self.list(&file.path, &["permissions", list]);
        if !rules.contains(&json!(rule)) {
            rules.push(rule.into());
        }
        true
    }

    fn set(&mut self, file: &Path, keys: &[&str], value: impl Into<Value>) {
        let keys = keys.iter().map(ToString::to_string).collect();
        self.values.insert((file.into(), keys), value.into());
    }

    fn set_in_entry(&mut self, server: &Server, keys: &[&str], value: impl Into<Value>) {
        let keys = server.section.keys_to(&[&[&*server.name], keys].concat());
        self.values.insert((server.section.file.clone(), keys), value.into());
    }

    /// A list in one of the client's files of rules, to be changed.
    fn list(&mut self, file: &Path, keys: &[&str]) -> &mut Vec<Value> {
        let read = self.config.rule_files.iter().find(|it| it.path == file);
        let present = read.and_then(|it| edit::at(&it.value, keys));
        self.list_at(file, keys.iter().map(ToString::to_string).collect(), present)
    }

    /// A list in the server's entry, to be changed.
    fn entry_list(&mut self, server: &Server, key: &str) -> &mut Vec<Value> {
        let keys = server.section.keys_to(&[&server.name, key]);
        self.list_at(&server.section.file, keys, server.written.get(key))
    }

    fn list_at(
        &mut self,
        file: &Path,
        keys: Vec<String>,
        present: Option<&Value>,
    ) -> &mut Vec<Value> {
        let present = present.and_then(Value::as_array).cloned().unwrap_or_default();
        self.lists.entry((file.into(), keys)).or_insert(present)
    }
}

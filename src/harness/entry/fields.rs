//! The keys of one toolkit, gathered from its `toolkit.json` and its settings entry.

use std::collections::{BTreeMap, BTreeSet};

use super::expand::expand;
use super::keys::{ENTRY_KEYS, OAUTH_KEYS};
use super::{guards, rules};
use crate::Diagnostic;
use crate::harness::environment::cmd_wrapper::{CmdSyntax, unwrap_cmd};
use crate::harness::environment::editor_variables::is_editor_variable;
use crate::harness::git_source::GitAddress;
use crate::harness::settings::json::{Node, Value};
use crate::util::files::digest;

#[derive(Default)]
pub struct Fields {
    nodes: BTreeMap<String, Node>,
    pub warnings: Vec<String>,
    /// The first guard that would not take effect as it is written, which fails the toolkit.
    pub guard_fault: Option<Diagnostic>,
}

impl Fields {
    /// Lists the names that `${…}` would look up in these keys.
    pub fn variables(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for node in self.nodes() {
            add_variables(node, &mut names);
        }
        names
    }

    /// Tells whether `${…}` would look up any name in `node`.
    pub fn uses_variables(node: &Node) -> bool {
        let mut names = BTreeSet::new();
        add_variables(node, &mut names);
        !names.is_empty()
    }

    /// Gives a digest of the keys that say what to run or reach, as they are written. It changes
    /// with an edit, and not with the value of a variable.
    pub fn launch_digest(&self) -> String {
        let keys = ["command", "args", "cwd", "env", "url", "headers", "version"];
        let mut written = serde_json::json!(keys.map(|key| self.get(key).map(Node::to_json)));
        written.sort_all_objects();
        digest([written.to_string()])
    }

    /// Lays `entry` over the keys that are there. Each of its keys replaces the earlier one, and
    /// `null` removes that. Only rules add up.
    pub fn overlay(&mut self, entry: &Node) -> Result<(), Diagnostic> {
        let example = r#"{"command": "npx", "args": ["-y", "some-server"]}"#;
        let members = entry.members().map_err(|_| entry.expected("an object", example))?;
        if self.guard_fault.is_none() {
            self.guard_fault = guards::check(entry).err();
        }
        let (foreign, members): (Vec<_>, Vec<_>) =
            members.iter().cloned().partition(|it| guards::foreign_guard(it).is_some());
        self.warnings.extend(entry.with(Value::Object(members.clone())).unknown_keys(&ENTRY_KEYS));
        self.warnings.extend(entry.get("oauth").iter().flat_map(|it| it.unknown_keys(&OAUTH_KEYS)));
        for member in &members {
            let key = canonical(&member.key);
            if key == "tools" {
                self.warnings.extend(rules::foreign_warnings(member));
                let lower = self.nodes.get(key);
                let all = lower.map_or_else(|| member.clone(), |it| rules::layer(it, member));
                self.nodes.insert(key.into(), all);
                continue;
            }
            let replaced = self.nodes.insert(key.into(), member.clone());
            if let Some(old) = replaced.filter(|old| old.origin.file == member.origin.file)
                && !member.is_note()
                && (old.key == member.key || key == "url")
            {
                let problem = format!("`{}` replaces the one on line {}", member.key, old.line);
                self.warnings.push(member.remark(problem));
            }
        }
        for guard in foreign.iter().filter(|guard| !guard.is_null()) {
            let Some(key) = guards::foreign_guard(guard) else { continue };
            let remark = format!("`{}` is another client's key; kitbag's is `{key}`", guard.key);
            self.warnings.push(guard.remark(remark));
            match key {
                _ if guards::asks_for_no_limit(guard) => {}
                "enabled" => self.add_foreign_switch(guard, entry.members()?),
                _ => self.add_foreign_filter(key, guard),
            }
        }
        Ok(())
    }

    /// Applies another client's off switch. It wins within its own file, and gives way to the local
    /// settings, whose keys come last among the entry's `members`.
    fn add_foreign_switch(&mut self, switch: &Node, members: &[Node]) {
        let mut later = members.iter().skip_while(|member| member.key != switch.key);
        if !later.any(|it| canonical(&it.key) == "enabled" && it.origin.file != switch.origin.file)
        {
            self.nodes.insert("enabled".into(), switch.clone());
        }
    }

    /// Applies another client's list of tools, such as `disabledTools`, in a way that never shows a
    /// tool which kitbag's own keys hide.
    fn add_foreign_filter(&mut self, key: &str, filter: &Node) {
        let names = match self.get(key) {
            None => filter.items().to_vec(),
            Some(own) if key == "excludeTools" => [own.items(), filter.items()].concat(),
            Some(own) if own.key == filter.key => filter.items().to_vec(),
            Some(own) => {
                let fault = filter.error(format_args!("`{}` repeats `{}`", filter.key, own.key));
                self.guard_fault.get_or_insert(fault.hint("merge the two into one"));
                return;
            }
        };
        self.nodes.insert(key.into(), filter.with(Value::List(names)));
    }

    /// Takes `cmd /c` away from before the command and the build. This comes before anything reads
    /// them, so that installing, locking, trust and isolation all see the program that runs.
    pub fn unwrap_cmd(&mut self) -> Result<(), Diagnostic> {
        if self.unwrap_cmd_in("command", self.get("args").cloned())? {
            self.nodes.remove("args");
        }
        self.unwrap_cmd_in("build", None)?;
        Ok(())
    }

    /// Replaces `key` with the whole wrapped command, and tells whether there was one.
    fn unwrap_cmd_in(&mut self, key: &str, args: Option<Node>) -> Result<bool, Diagnostic> {
        let Some(node) = self.get(key) else { return Ok(false) };
        let args = args.map(|args| args.to_json()).unwrap_or_default();
        let words = unwrap_cmd(&node.to_json(), &args).map_err(|CmdSyntax| {
            node.error(format_args!("`{key}` is written for the shell of Windows, `cmd`"))
                .hint("name the program alone, with its variables in `env` and its folder in `cwd`")
        })?;
        let Some(words) = words else { return Ok(false) };
        let words = words.into_iter().map(|word| node.with(Value::Text(word)));
        let unwrapped = node.with(Value::List(words.collect()));
        self.nodes.insert(key.into(), unwrapped);
        Ok(true)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.nodes.get(key).filter(|node| !node.is_null())
    }
}

/// Tells whether an entry names a server of its own. One that does not configures a folder.
pub fn names_a_server(entry: &Node) -> bool {
    let members = entry.members().unwrap_or_default().iter();
    members
        .filter(|member| !member.is_null())
        .any(|m| matches!(canonical(&m.key), "command" | "url") || is_git_source(m))
}

pub fn is_git_source(member: &Node) -> bool {
    member.key == "source" && member.text().is_ok_and(|text| GitAddress::is_meant(&text))
}

fn canonical(key: &str) -> &str {
    match key {
        "type" => "transport",
        "disabled" => "enabled",
        "serverUrl" | "httpUrl" => "url",
        key => key,
    }
}

fn add_variables(node: &Node, names: &mut BTreeSet<String>) {
    match &node.value {
        Value::List(nodes) | Value::Object(nodes) => {
            for node in nodes {
                add_variables(node, names);
            }
        }
        Value::Text(text) => {
            _ = expand(text, &mut |name| {
                if !is_editor_variable(name) {
                    names.insert(name.into());
                }
                Some(String::new())
            });
        }
        _ => {}
    }
}

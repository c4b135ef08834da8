//! Where each client keeps its rules about tools, and how it spells them.

use std::path::PathBuf;
use std::rc::Rc;

use serde_json::{Value, json};

use super::rewrite::ServerRules;
use crate::setup::clients::client::Client;
use crate::setup::clients::interface::rule::Decision::{self, Allow, Ask, Deny};
use crate::setup::clients::interface::rule::{Place, Rule, Spelling, Tool};
use crate::setup::clients::interface::section::Level;
use crate::setup::clients::servers::config::{ClientConfig, RuleFile};
use crate::setup::edit::at;
use crate::util::json::{items, members};

/// Gemini CLI's policy file for kitbag's tools.
const POLICY_FILE: &str = "policies/kitbag.toml";
const ZED_PERMISSIONS: [&str; 3] = ["agent", "tool_permissions", "tools"];

struct Reader<'a> {
    config: &'a ClientConfig,
    /// The name of kitbag's entry in the client.
    kitbag: &'a str,
    server: &'a str,
    /// The server's entry.
    written: &'a Value,
    rules: Vec<Rule>,
}

/// The rules that may concern a server, whose entry is `written`.
pub fn rules_for<'a>(
    config: &ClientConfig,
    kitbag: &'a str,
    (server, written): (&'a str, &Value),
    tools: &'a [Tool],
) -> ServerRules<'a> {
    let mut reader = Reader { written, ..Reader::new(config, kitbag, server) };
    match config.client {
        Client::ClaudeCode | Client::Cursor => reader.permissions(),
        Client::Gemini => reader.gemini(tools),
        Client::Opencode => reader.opencode(),
        Client::Codex => reader.codex(),
        Client::Zed => reader.zed(),
        Client::Cline | Client::Windsurf => reader.approved_tools(),
        // These keep approvals in their own state, and ask again for a new name.
        Client::ClaudeDesktop | Client::Vscode | Client::Copilot => {}
    }
    ServerRules { client: config.client, kitbag, server, tools, rules: reader.rules }
}

/// Where to keep the client from asking about one of kitbag's tools, if it has such rules.
pub fn allowance(config: &ClientConfig, kitbag: &str) -> Option<Place> {
    let reader = Reader::new(config, kitbag, kitbag);
    let section = &config.sections[0];
    // The file reaches no further than kitbag's entry does, and is not committed if it need not be.
    let levels = match section.level {
        Level::User => &[Level::User][..],
        _ => &[Level::Private, Level::Project],
    };
    let at_level = |level: &Level| config.rule_files.iter().find(|it| it.level == Some(*level));
    let own =
        RuleFile { path: section.file.clone(), level: Some(section.level), value: Value::Null };
    Some(match config.client {
        Client::ClaudeCode | Client::Cursor => {
            reader.list(levels.iter().find_map(at_level)?, &["permissions", "allow"])
        }
        Client::Gemini => reader.list(&own, &["tools", "allowed"]),
        Client::Opencode => reader.member(&own, &["permission"], &json!("allow")),
        Client::Zed => reader.member(&own, &ZED_PERMISSIONS, &json!({"default": "allow"})),
        Client::Codex => reader.in_entry("tools", Some(json!({"approval_mode": "approve"}))),
        Client::Cline => reader.in_entry("autoApprove", None),
        Client::Windsurf => reader.in_entry("alwaysAllow", None),
        Client::ClaudeDesktop | Client::Vscode | Client::Copilot => return None,
    })
}

/// A rule that makes Gemini CLI ask, whatever `mcp.allowed` grants.
pub fn ask_in_gemini(config: &ClientConfig, kitbag: &str) -> Option<Rule> {
    let reader = Reader::new(config, kitbag, kitbag);
    let file = config.rule_files.iter().find(|file| file.path == config.sections[0].file)?;
    Some(Rule::new(Ask, reader.name("any"), reader.list(file, &["tools", "confirmationRequired"])))
}

/// Whether a hook's matcher names the server's tools. Its script may too, so none is rewritten.
pub fn is_named_by_hook(config: &ClientConfig, server: &str) -> bool {
    is_in_hook(config, config.client.tool_name(server, "").trim_end_matches('_'))
}

/// Whether a hook's matcher has this name, or this start of a name, in it.
pub fn is_in_hook(config: &ClientConfig, name: &str) -> bool {
    let events = config.rule_files.iter().flat_map(|file| members(&file.value["hooks"]));
    let mut matchers =
        events.flat_map(|(_, hooks)| items(hooks)).filter_map(|it| it["matcher"].as_str());
    matchers.any(|matcher| matcher.contains(name))
}

impl<'a> Reader<'a> {
    fn new(config: &'a ClientConfig, kitbag: &'a str, server: &'a str) -> Self {
        Self { config, kitbag, server, written: &Value::Null, rules: Vec::new() }
    }

    /// Claude Code's `mcp__SERVER__TOOL`, and the Cursor CLI's `Mcp(SERVER:TOOL)`.
    fn permissions(&mut self) {
        for (key, decision) in [("allow", Allow), ("ask", Ask), ("deny", Deny)] {
            for file in &self.config.rule_files {
                for text in texts(&file.value["permissions"][key]) {
                    let pattern = match text.strip_prefix("Mcp(") {
                        Some(inside) => inside.trim_end_matches(')').into(),
                        None if self.config.client == Client::Cursor || text.contains('(') => {
                            continue;
                        }
                        None if self.name("") == format!("{text}__") => self.name("*"),
                        // Claude Code skips an allow rule whose server is a wildcard.
                        None if decision == Allow && !text.starts_with(&self.name("")) => continue,
                        None => text.into(),
                    };
                    let rule = Rule::new(decision, pattern, self.list(file, &["permissions", key]));
                    self.rules.push(Rule { item: Some(text.into()), ..rule });
                }
            }
        }
    }

    /// Gemini CLI ranks its lists among the user's policy rules, below an administrator's.
    fn gemini(&mut self, tools: &[Tool]) {
        let lists =
            [("allowed", Allow, 300), ("confirmationRequired", Ask, 350), ("exclude", Deny, 400)];
        let mut ranked = Vec::new();
        for file in &self.config.rule_files {
            let list = |key| Place { takes_globs: false, ..self.list(file, &["tools", key]) };
            if self.written["trust"] == true
                && file.value["mcpServers"][self.server] == *self.written
            {
                ranked.push((200, Rule::new(Allow, self.name("*"), list("allowed"))));
            }
            for (key, decision, priority) in lists {
                for text in texts(&file.value["tools"][key]) {
                    let is_own_name = decision == Deny && tools.iter().any(|tool| tool.own == text);
                    let pattern = if is_own_name { self.name(text) } else { text.into() };
                    let rule = Rule::new(decision, pattern, list(key));
                    ranked.push((priority, Rule { item: Some(text.into()), ..rule }));
                }
            }
            for policy in items(&file.value["rule"]) {
                let tier = if file.level.is_some() { 0 } else { 1000 };
                let priority = policy["priority"].as_i64().unwrap_or(0).saturating_add(tier);
                ranked
                    .extend(self.gemini_policy(file, policy).into_iter().map(|it| (priority, it)));
            }
        }
        ranked.sort_by_key(|(priority, _)| *priority);
        self.rules.extend(ranked.into_iter().map(|(_, rule)| rule));
    }

    fn gemini_policy(&self, file: &RuleFile, policy: &Value) -> Vec<Rule> {
        let (copied, kitbag) = (policy.clone(), self.kitbag.to_owned());
        let spell = Rc::new(move |tool: &str| {
            let mut policy = copied.clone();
            (policy["mcpName"], policy["toolName"]) = (json!(kitbag), json!(tool));
            Spelling::Item(policy)
        });
        let (path, keys) =
            (self.user_file().with_file_name("").join(POLICY_FILE), vec!["rule".into()]);
        let place = Place { file: path, level: file.level, keys, takes_globs: false, spell };
        let conditions = ["argsPattern", "modes", "subagent", "interactive", "toolAnnotations"];
        let is_conditional = conditions.iter().any(|key| policy.get(key).is_some());
        let rule = |tool: &str| {
            let pattern = match policy["mcpName"].as_str() {
                Some(server) if server != self.server && server != "*" => return None,
                Some("*") if tool == "*" => "mcp_*".into(),
                Some(_) if !tool.starts_with("mcp_") => self.name(tool),
                _ => tool.into(),
            };
            let rule = Rule::new(decision(&policy["decision"])?, pattern, place.clone());
            Some(Rule { is_conditional, ..rule })
        };
        match &policy["toolName"] {
            Value::Array(_) => texts(&policy["toolName"]).filter_map(rule).collect(),
            name => rule(name.as_str().unwrap_or("*")).into_iter().collect(),
        }
    }

    /// opencode puts `permission` after `tools`, and an agent's rules after the general ones.
    fn opencode(&mut self) {
        let files = &self.config.rule_files;
        let agents = files.iter().flat_map(|file| members(&file.value["agent"]));
        let mut scopes = vec![vec![]];
        for scope in agents.map(|(agent, _)| vec!["agent", agent]) {
            scopes.extend((!scopes.contains(&scope)).then_some(scope));
        }
        for (scope, key) in
            scopes.iter().flat_map(|scope| [(scope, "tools"), (scope, "permission")])
        {
            let keys = [scope, &[key][..]].concat();
            for file in files {
                for (pattern, value) in at(&file.value, &keys).into_iter().flat_map(members) {
                    // An object maps patterns of arguments, and a tool's are always `*`.
                    let Some(decision) = decision(value.get("*").unwrap_or(value)) else {
                        continue;
                    };
                    let rule =
                        Rule::new(decision, pattern.clone(), self.member(file, &keys, value));
                    self.rules.push(Rule { is_conditional: !scope.is_empty(), ..rule });
                }
            }
        }
    }

    fn codex(&mut self) {
        let default =
            self.written.get("default_tools_approval_mode").map(|it| json!({"approval_mode": it}));
        let own = members(&self.written["tools"]).map(|(tool, settings)| (&**tool, settings));
        for (tool, settings) in default.iter().map(|it| ("*", it)).chain(own) {
            let mut settings = settings.clone();
            if let (Some(settings), Some(default)) = (settings.as_object_mut(), &default) {
                settings.entry("approval_mode").or_insert(default["approval_mode"].clone());
            }
            let mode = settings["approval_mode"].as_str();
            let asks = !matches!(mode, None | Some("auto" | "approve"));
            // `writes` asks only about tools that are not marked read-only.
            let is_conditional = mode == Some("writes");
            let place = self.in_entry("tools", Some(settings));
            let rule = Rule::new(if asks { Ask } else { Allow }, self.name(tool), place);
            self.rules.push(Rule { is_conditional, ..rule });
        }
    }

    fn zed(&mut self) {
        for file in &self.config.rule_files {
            for (name, profile) in members(&file.value["agent"]["profiles"]) {
                for (tool, value) in members(&profile["context_servers"][self.server]["tools"]) {
                    let keys = ["agent", "profiles", name, "context_servers", self.kitbag, "tools"];
                    let spell = bare(Some(value.clone()));
                    let place = Place { takes_globs: false, spell, ..self.list(file, &keys) };
                    let rule = Rule::new(decision(value).unwrap_or(Deny), self.name(tool), place);
                    self.rules.insert(0, Rule { is_conditional: true, ..rule });
                }
            }
            let keys = ZED_PERMISSIONS;
            for (name, value) in at(&file.value, &keys).into_iter().flat_map(members) {
                let place = Place { takes_globs: false, ..self.member(file, &keys, value) };
                let rule =
                    Rule::new(decision(&value["default"]).unwrap_or(Ask), name.clone(), place);
                // Its other keys are patterns of arguments.
                let has_patterns = members(value).any(|(key, _)| key != "default");
                self.rules
                    .push(Rule { is_conditional: rule.decision == Ask && has_patterns, ..rule });
            }
        }
    }

    fn approved_tools(&mut self) {
        for key in ["autoApprove", "alwaysAllow"] {
            for tool in texts(&self.written[key]) {
                self.rules.push(Rule::new(Allow, self.name(tool), self.in_entry(key, None)));
            }
        }
    }

    fn name(&self, tool: &str) -> String {
        self.config.client.tool_name(self.server, tool)
    }

    fn user_file(&self) -> PathBuf {
        let user = self.config.rule_files.iter().find(|file| file.level == Some(Level::User));
        user.map(|file| file.path.clone()).unwrap_or_default()
    }

    /// A list of tool names in a file.
    fn list(&self, file: &RuleFile, keys: &[&str]) -> Place {
        let (client, kitbag) = (self.config.client, self.kitbag.to_owned());
        let spell = Rc::new(move |tool: &str| {
            let name = client.tool_name(&kitbag, tool);
            let item = if client == Client::Cursor { format!("Mcp({name})") } else { name };
            Spelling::Item(item.into())
        });
        let path = file.level.map_or_else(|| self.user_file(), |_| file.path.clone());
        let keys = keys.iter().map(ToString::to_string).collect();
        Place { file: path, level: file.level, keys, takes_globs: true, spell }
    }

    /// An object in a file that maps tool names to values such as this one.
    fn member(&self, file: &RuleFile, keys: &[&str], value: &Value) -> Place {
        let (client, kitbag, value) = (self.config.client, self.kitbag.to_owned(), value.clone());
        let spell = Rc::new(move |tool: &str| {
            Spelling::Member(client.tool_name(&kitbag, tool), value.clone())
        });
        Place { spell, ..self.list(file, keys) }
    }

    /// A list, or with a value an object, in kitbag's own entry.
    fn in_entry(&self, key: &str, value: Option<Value>) -> Place {
        let section = &self.config.sections[0];
        let (file, level) = (section.file.clone(), Some(section.level));
        let keys = section.keys_to(&[self.kitbag, key]);
        Place { file, level, keys, takes_globs: false, spell: bare(value) }
    }
}

/// Spells a rule with the tool's name alone.
fn bare(value: Option<Value>) -> Rc<dyn Fn(&str) -> Spelling> {
    Rc::new(move |tool| match &value {
        Some(value) => Spelling::Member(tool.into(), value.clone()),
        None => Spelling::Item(tool.into()),
    })
}

fn decision(value: &Value) -> Option<Decision> {
    match (value.as_bool(), value.as_str()) {
        (Some(true), _) | (_, Some("allow")) => Some(Allow),
        (_, Some("ask" | "ask_user" | "confirm")) => Some(Ask),
        (Some(false), _) | (_, Some("deny")) => Some(Deny),
        _ => None,
    }
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).filter_map(Value::as_str)
}

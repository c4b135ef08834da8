//! Gemini CLI, Google's agent for the terminal.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::folders::managed_settings;
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, MAX_JAVASCRIPT_TIMER_SECONDS, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place, Spelling, sanitized};
use crate::setup::clients::interface::rule_reader::{RuleReader, decision_in, texts};
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProjects, RuleFile, RulePath, Section, SettingsLevel, lists_server,
    rule_files_in,
};
use crate::setup::clients::interface::variables::braced_or_bare;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, ServerAllowlist, SettingsFiles, TimeUnit,
    WriteBack,
};
use crate::util::dirs::{Dirs, folder_in};
use crate::util::json::items;

/// The policy file, in the user's folder, that gets the rules for kitbag's tools.
const KITBAG_POLICY_FILE: &str = "policies/kitbag.toml";
/// A policy with one of these keys holds only for some calls.
const POLICY_CONDITIONS: [&str; 5] =
    ["argsPattern", "modes", "subagent", "interactive", "toolAnnotations"];
/// The priority of `"trust": true` in a server's entry.
const TRUST_PRIORITY: i64 = 200;
/// The lists under `tools` in the settings, each with its decision and its priority.
const TOOL_LISTS: [(&str, Decision, i64); 3] = [
    ("allowed", Decision::Allow, 300),
    ("confirmationRequired", Decision::Ask, 350),
    ("exclude", Decision::Deny, 400),
];
/// This is added to the priority of an administrator's policy.
const ADMINISTRATOR_PRIORITY: i64 = 1000;

pub static CLIENT: ClientApp = ClientApp {
    id: "gemini",
    aliases: &["gemini-cli"],
    title: "Gemini CLI",
    files: SettingsFiles {
        user_sections,
        project_sections,
        rule_files,
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: braced_or_bare,
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: true,
        merges_entries: false,
        is_switched_off,
    },
    kitbag_entry: KitbagEntryForm {
        kind: None,
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::References,
        call_timeout: Some(CallTimeout {
            key: "timeout",
            units_per_second: 1000,
            default_seconds: 600,
            max_seconds: MAX_JAVASCRIPT_TIMER_SECONDS,
        }),
    },
    rules: RuleDialect {
        tool_name,
        read,
        approval_place: |reader| Some(reader.list(&reader.kitbag_file(), &["tools", "allowed"])),
        server_allowlist: Some(ServerAllowlist { keys: &["mcp", "allowed"], ask_rule }),
    },
    agents: Some(AgentFolders {
        user: |dirs| vec![user_folder(dirs)],
        project: ".gemini",
        foreign: |_, _| Vec::new(),
        subfolders: &["agents"],
        format: AgentFormat::Markdown {
            keys: &[("tools", KeyMeaning::Allowlist)],
            takes_globs: false,
        },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: true, max_tools: None },
};

fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("GEMINI_CLI_HOME").unwrap_or_else(|| dirs.home.clone()).join(".gemini")
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    vec![Section::user(user_folder(dirs).join("settings.json"), MCP_SERVERS)]
}

fn project_sections(_: &Dirs, root: &Path) -> Vec<Section> {
    vec![Section::project(root.join(".gemini/settings.json"), MCP_SERVERS)]
}

fn rule_files(dirs: &Dirs, _here: &Path, with_servers: Vec<RulePath>) -> Vec<RulePath> {
    let user = user_folder(dirs);
    let managed = managed_settings("gemini-cli", "GeminiCli", r"C:\ProgramData\gemini-cli");
    let system_settings = folder_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
    let mut files = with_servers;
    files.push((system_settings.unwrap_or_else(|| managed.join("settings.json")), None));
    files.push((user.join("mcp-server-enablement.json"), None));
    files.extend(rule_files_in(&user.join("policies"), "toml", Some(SettingsLevel::User)));
    files.extend(rule_files_in(&managed.join("policies"), "toml", None));
    files
}

fn is_switched_off(settings: &Value, name: &str, _: SettingsLevel) -> bool {
    let allowed = &settings["mcp"]["allowed"];
    let has_allowlist = allowed.as_array().is_some_and(|list| !list.is_empty());
    lists_server(&settings["mcp"]["excluded"], name)
        || has_allowlist && !lists_server(allowed, name)
        // This is the form of `mcp-server-enablement.json`.
        || settings[name.to_lowercase()] == json!({"enabled": false})
}

/// Gemini CLI cuts the middle out of a name that has more than 63 characters.
fn tool_name(server: &str, tool: &str) -> String {
    let name = sanitized(&format!("mcp_{server}_{tool}"), "-.:*");
    if name.len() > 63 { format!("{}...{}", &name[..30], &name[name.len() - 30..]) } else { name }
}

/// Reads the lists in the settings and the rules in the policy files. Gemini CLI gives each list a
/// fixed priority among the user's policy rules, and puts an administrator's rules above them all.
fn read(reader: &RuleReader) -> Vec<ClientRule> {
    let mut ranked = Vec::new();
    for file in reader.files {
        let list = |key| Place { takes_globs: false, ..reader.list(file, &["tools", key]) };
        let has_entry = file.value["mcpServers"][reader.server] == *reader.written;
        if has_entry && reader.written["trust"] == true {
            let rule = ClientRule::new(Decision::Allow, reader.name("*"), list("allowed"));
            ranked.push((TRUST_PRIORITY, rule));
        }
        for (key, decision, priority) in TOOL_LISTS {
            for text in texts(&file.value["tools"][key]) {
                // An exclusion may name a tool without its server.
                let is_own_name =
                    decision == Decision::Deny && reader.tools.iter().any(|tool| tool.own == text);
                let pattern = if is_own_name { reader.name(text) } else { text.into() };
                let rule = ClientRule::new(decision, pattern, list(key));
                ranked.push((priority, ClientRule { item: Some(text.into()), ..rule }));
            }
        }
        let tier = if file.level.is_some() { 0 } else { ADMINISTRATOR_PRIORITY };
        for policy in items(&file.value["rule"]) {
            let priority = policy["priority"].as_i64().unwrap_or(0).saturating_add(tier);
            for rule in policy_rules(reader, file, policy) {
                ranked.push((priority, rule));
            }
        }
    }
    ranked.sort_by_key(|(priority, _)| *priority);
    ranked.into_iter().map(|(_, rule)| rule).collect()
}

/// Gives a rule for each tool that one `[[rule]]` of a policy file names.
fn policy_rules(reader: &RuleReader, file: &RuleFile, policy: &Value) -> Vec<ClientRule> {
    let Some(decision) = decision_in(&policy["decision"]) else { return Vec::new() };
    let is_conditional = POLICY_CONDITIONS.iter().any(|key| policy.get(key).is_some());
    let tools = match &policy["toolName"] {
        list @ Value::Array(_) => texts(list).collect(),
        name => vec![name.as_str().unwrap_or("*")],
    };
    let mut rules = Vec::new();
    for tool in tools {
        let pattern = match policy["mcpName"].as_str() {
            Some(server) if server != reader.server && server != "*" => continue,
            Some("*") if tool == "*" => "mcp_*".into(),
            Some(_) if !tool.starts_with("mcp_") => reader.name(tool),
            _ => tool.into(),
        };
        let rule = ClientRule::new(decision, pattern, policy_place(reader, file, policy));
        rules.push(ClientRule { is_conditional, ..rule });
    }
    rules
}

/// A policy is carried over as a copy with kitbag's names, which keeps its priority and conditions.
fn policy_place(reader: &RuleReader, file: &RuleFile, policy: &Value) -> Place {
    let original = policy.clone();
    let kitbag = reader.kitbag.to_owned();
    let spell = move |tool: &str| {
        let mut copy = original.clone();
        copy["mcpName"] = json!(kitbag);
        copy["toolName"] = json!(tool);
        Spelling::Item(copy)
    };
    Place {
        file: reader.user_file().with_file_name("").join(KITBAG_POLICY_FILE),
        level: file.level,
        keys: vec!["rule".into()],
        takes_globs: false,
        spell: Rc::new(spell),
    }
}

fn ask_rule(reader: &RuleReader) -> Option<ClientRule> {
    let file = reader.files.iter().find(|file| file.path == reader.kitbag_section.file)?;
    let place = reader.list(file, &["tools", "confirmationRequired"]);
    Some(ClientRule::new(Decision::Ask, reader.name("any"), place))
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    if restriction.is_denial {
        server.list_in_entry("excludeTools").push(restriction.tool.into());
    } else {
        let name = tool_name(server.name, restriction.tool);
        server.list_in_file(&["tools", "confirmationRequired"]).push(name.into());
    }
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    let name = json!(server.name);
    server.list_in_file(&["mcp", "excluded"]).push(name);
    true
}

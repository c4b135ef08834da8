//! opencode, an agent for the terminal.
//!
//! Its version 2 has new forms for servers and rules. It also reads those of version 1, and one
//! file may have both.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, MAX_JAVASCRIPT_TIMER_SECONDS, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Place, Spelling, sanitized};
use crate::setup::clients::interface::rule_reader::{RuleReader, decision_in};
use crate::setup::clients::interface::section::{OtherProjects, RuleFile, Section, SettingsLevel};
use crate::setup::clients::interface::variables::VariableContext;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::setup::edit;
use crate::setup::template::literal;
use crate::util::dirs::{Dirs, folder_in};
use crate::util::json::{items, members};

const SERVERS: &[&str] = &["mcp"];
const SERVERS_OF_VERSION_2: &[&str] = &["mcp", "servers"];
/// The key of version 2's list of rules.
const RULE_LIST: &str = "permissions";

pub static CLIENT: ClientApp = ClientApp {
    id: "opencode",
    aliases: &[],
    title: "opencode",
    files: SettingsFiles {
        user_sections,
        project_sections,
        rule_files: |_, _, with_servers| with_servers,
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: |variables, text, _| with_kitbag_variables(variables, text),
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: true,
        merges_entries: true,
        is_switched_off: |_, _, _| false,
    },
    kitbag_entry: KitbagEntryForm {
        kind: Some("local"),
        command: CommandForm::OneList,
        tools_key: None,
        env_key: "environment",
        forwarding: VariableForwarding::NotNeeded,
        call_timeout: Some(CallTimeout {
            key: "timeout",
            units_per_second: 1000,
            default_seconds: 60,
            max_seconds: MAX_JAVASCRIPT_TIMER_SECONDS,
        }),
    },
    rules: RuleDialect { tool_name, read, approval_place, server_allowlist: None },
    agents: Some(AgentFolders {
        user: |dirs| vec![user_folder(dirs)],
        project: ".opencode",
        foreign: |_, _| Vec::new(),
        subfolders: &["agent", "agents", "mode", "modes"],
        format: AgentFormat::Markdown {
            keys: &[
                ("tools", KeyMeaning::Permissions),
                ("permission", KeyMeaning::Permissions),
                (RULE_LIST, KeyMeaning::Opaque),
            ],
            takes_globs: true,
        },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: true, max_tools: None },
};

/// Unlike most programs, opencode follows `XDG_CONFIG_HOME` on macOS and Windows too.
fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("XDG_CONFIG_HOME").unwrap_or_else(|| dirs.home.join(".config")).join("opencode")
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    let folder = user_folder(dirs);
    let names = ["opencode.json", "opencode.jsonc", "config.json"];
    sections_in(SettingsLevel::User, names.map(|name| folder.join(name)).into())
}

fn project_sections(_: &Dirs, root: &Path) -> Vec<Section> {
    let names =
        ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
    sections_in(SettingsLevel::Project, names.map(|name| root.join(name)).into())
}

/// Gives the lists of these alternative files. kitbag is registered in the first, so that is one
/// which is in use.
fn sections_in(level: SettingsLevel, mut files: Vec<PathBuf>) -> Vec<Section> {
    files.sort_by_key(|file| !file.exists());
    let mut sections = Vec::new();
    for file in files {
        // A file that cannot be read is reported when its servers are read.
        let settings = edit::read(&file).unwrap_or_default();
        let grouped = &settings["mcp"]["servers"];
        let old = Section {
            other_members: &["servers", "timeout"],
            ..Section::new(level, file.clone(), SERVERS)
        };
        let new = Section {
            call_timeout_member: Some("execution"),
            ..Section::new(level, file, SERVERS_OF_VERSION_2)
        };
        if !grouped.is_object() || grouped["type"].is_string() {
            sections.push(old);
        } else if settings["mcp"]["kitbag"].is_object() {
            sections.extend([old, new]);
        } else {
            sections.extend([new, old]);
        }
    }
    sections
}

/// opencode writes `{env:NAME}` and `{file:PATH}`, with no `$`. Any other braces are plain text.
fn with_kitbag_variables(variables: &VariableContext, text: &str) -> String {
    for (start, _) in text.match_indices('{') {
        if let Some((inside, rest)) = text[start + 1..].split_once('}')
            && (inside.starts_with("env:") || inside.starts_with("file:"))
            && let Some(variable) = variables.translate_reference(inside)
        {
            return literal(&text[..start]) + &variable + &with_kitbag_variables(variables, rest);
        }
    }
    literal(text)
}

fn tool_name(server: &str, tool: &str) -> String {
    sanitized(&format!("{server}_{tool}"), "-*?")
}

/// opencode ranks an agent's rules above the general ones.
fn read(reader: &RuleReader) -> Vec<ClientRule> {
    // A scope is the keys of an object that has rules: the top of a file, or one agent.
    let mut scopes = vec![vec![]];
    for key in ["agent", "agents"] {
        for (agent, _) in reader.files.iter().flat_map(|file| members(&file.value[key])) {
            let scope = vec![key, agent];
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
    }
    let mut rules = Vec::new();
    for scope in &scopes {
        for mut rule in rules_in_scope(reader, scope) {
            rule.is_conditional |= !scope.is_empty();
            rules.push(rule);
        }
    }
    rules
}

/// Version 1 merges the files, and then ranks `permission` above `tools`. Version 2 ranks all the
/// rules of a later file above those of an earlier one.
fn rules_in_scope(reader: &RuleReader, scope: &[&str]) -> Vec<ClientRule> {
    let tools = [scope, &["tools"]].concat();
    let permission = [scope, &["permission"]].concat();
    let list = [scope, &[RULE_LIST]].concat();
    let mut rules = Vec::new();
    if reader.files.iter().any(|file| edit::at(&file.value, &list).is_some()) {
        for file in reader.files {
            rules.extend(rules_in_object(reader, file, &tools));
            rules.extend(rules_in_object(reader, file, &permission));
            rules.extend(rules_in_list(reader, file, &list));
        }
    } else {
        for keys in [tools, permission] {
            rules.extend(reader.files.iter().flat_map(|file| rules_in_object(reader, file, &keys)));
        }
    }
    rules
}

/// Reads the object at `keys`, which maps patterns of tools to decisions.
fn rules_in_object(reader: &RuleReader, file: &RuleFile, keys: &[&str]) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for (pattern, value) in edit::at(&file.value, keys).into_iter().flat_map(members) {
        // A value may map patterns of arguments to decisions. An MCP tool only ever has `*`.
        if let Some(decision) = decision_in(value.get("*").unwrap_or(value)) {
            let place = reader.object(file, keys, value);
            rules.push(ClientRule::new(decision, pattern.clone(), place));
        }
    }
    rules
}

/// Reads the list at `keys`, in which each rule has an `action`, a `resource` and an `effect`.
fn rules_in_list(reader: &RuleReader, file: &RuleFile, keys: &[&str]) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for item in edit::at(&file.value, keys).into_iter().flat_map(items) {
        if let Some(action) = item["action"].as_str()
            && let Some(decision) = decision_in(&item["effect"])
        {
            let place = place_in_list(reader, file, keys, item.clone());
            let is_conditional = item["resource"].as_str().is_some_and(|it| it != "*");
            let rule = ClientRule::new(decision, action.into(), place);
            rules.push(ClientRule { is_conditional, ..rule });
        }
    }
    rules
}

/// Describes a list that gets copies of the rule `model`, each for one of kitbag's tools.
fn place_in_list(reader: &RuleReader, file: &RuleFile, keys: &[&str], model: Value) -> Place {
    let kitbag = reader.kitbag.to_owned();
    let spell = move |tool: &str| {
        let mut copy = model.clone();
        copy["action"] = json!(tool_name(&kitbag, tool));
        Spelling::OrderedItem(copy)
    };
    Place { spell: Rc::new(spell), ..reader.list(file, keys) }
}

fn listed_rule(action: &str, effect: &str) -> Value {
    json!({"action": action, "resource": "*", "effect": effect})
}

/// Tells whether a new rule in the section's file belongs in version 2's list, which outranks the
/// older forms.
fn takes_listed_rules(section: &Section, files: &[RuleFile]) -> bool {
    section.keys == SERVERS_OF_VERSION_2
        || files.iter().any(|file| file.path == section.file && file.value[RULE_LIST].is_array())
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    let file = reader.kitbag_file();
    if takes_listed_rules(reader.kitbag_section, reader.files) {
        return Some(place_in_list(reader, &file, &[RULE_LIST], listed_rule("", "allow")));
    }
    Some(reader.object(&file, &["permission"], &json!("allow")))
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    let name = tool_name(server.name, restriction.tool);
    let decision = if restriction.is_denial { "deny" } else { "ask" };
    if takes_listed_rules(server.section, server.rule_files) {
        server.list_in_file(&[RULE_LIST]).push(listed_rule(&name, decision));
    } else {
        server.set_in_file(&["permission", &name], decision);
    }
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    if server.section.keys == SERVERS_OF_VERSION_2 {
        server.set_in_entry(&["disabled"], true);
    } else {
        server.set_in_entry(&["enabled"], false);
    }
    true
}

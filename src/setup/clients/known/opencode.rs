//! opencode, an agent for the terminal.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, MAX_JAVASCRIPT_TIMER_SECONDS, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Place, sanitized};
use crate::setup::clients::interface::rule_reader::{RuleReader, decision_in};
use crate::setup::clients::interface::section::{
    OtherProjects, Section, SettingsLevel, existing_first,
};
use crate::setup::clients::interface::variables::VariableContext;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::setup::edit;
use crate::setup::template::literal;
use crate::util::dirs::{Dirs, folder_in};
use crate::util::json::members;

const SERVERS: &[&str] = &["mcp"];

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
            keys: &[("tools", KeyMeaning::Permissions), ("permission", KeyMeaning::Permissions)],
            takes_globs: true,
        },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: true, max_tools: None },
};

/// Unlike most programs, opencode follows `XDG_CONFIG_HOME` on macOS too.
fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("XDG_CONFIG_HOME").unwrap_or_else(|| dirs.home.join(".config")).join("opencode")
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    let folder = user_folder(dirs);
    let names = ["opencode.json", "opencode.jsonc", "config.json"];
    existing_first(SettingsLevel::User, names.map(|name| folder.join(name)), SERVERS)
}

fn project_sections(_: &Dirs, root: &Path) -> Vec<Section> {
    let names =
        ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
    existing_first(SettingsLevel::Project, names.map(|name| root.join(name)), SERVERS)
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

/// opencode ranks `permission` above `tools`, and an agent's rules above the general ones.
fn read(reader: &RuleReader) -> Vec<ClientRule> {
    // A scope is the keys of an object that has rules: the top of a file, or one agent.
    let mut scopes = vec![vec![]];
    for (agent, _) in reader.files.iter().flat_map(|file| members(&file.value["agent"])) {
        let scope = vec!["agent", agent];
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    let mut rules = Vec::new();
    for scope in &scopes {
        for key in ["tools", "permission"] {
            let keys = [scope, &[key][..]].concat();
            for rule in rules_under(reader, &keys) {
                rules.push(ClientRule { is_conditional: !scope.is_empty(), ..rule });
            }
        }
    }
    rules
}

/// Reads the object at `keys` in each file, which maps patterns of tools to decisions.
fn rules_under(reader: &RuleReader, keys: &[&str]) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for file in reader.files {
        for (pattern, value) in edit::at(&file.value, keys).into_iter().flat_map(members) {
            // A value may map patterns of arguments to decisions. An MCP tool only ever has `*`.
            if let Some(decision) = decision_in(value.get("*").unwrap_or(value)) {
                rules.push(ClientRule::new(
                    decision,
                    pattern.clone(),
                    reader.object(file, keys, value),
                ));
            }
        }
    }
    rules
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    Some(reader.object(&reader.kitbag_file(), &["permission"], &json!("allow")))
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    let name = tool_name(server.name, restriction.tool);
    let decision = if restriction.is_denial { "deny" } else { "ask" };
    server.set_in_file(&["permission", &name], decision);
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.set_in_entry(&["enabled"], false);
    true
}

//! Codex, OpenAI's agent, whose settings are TOML.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Diagnostic;
use crate::platform::path_syntax::is_same_path;
use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat};
use crate::setup::clients::interface::folders::repository_top;
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place, server_colon_tool};
use crate::setup::clients::interface::rule_reader::RuleReader;
use crate::setup::clients::interface::section::{OtherProjects, RulePath, Section};
use crate::setup::clients::interface::variables::no_variables;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::{Dirs, folder_in};
use crate::util::json::members;

const SERVERS: &str = "mcp_servers";

pub static CLIENT: ClientApp = ClientApp {
    id: "codex",
    aliases: &[],
    title: "Codex",
    files: SettingsFiles {
        user_sections,
        project_sections,
        rule_files,
        keys_beside_servers: &["projects"],
        all_projects: |_| OtherProjects::new(),
        why_untrusted,
    },
    entries: EntryDialect {
        translate_variables: no_variables,
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: true,
        merges_entries: true,
        is_switched_off: |_, _, _| false,
    },
    kitbag_entry: KitbagEntryForm {
        kind: None,
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::NamesUnder("env_vars"),
        call_timeout: Some(CallTimeout {
            key: "tool_timeout_sec",
            units_per_second: 1,
            default_seconds: 60,
            max_seconds: u64::MAX,
        }),
    },
    rules: RuleDialect {
        tool_name: server_colon_tool,
        read,
        approval_place,
        server_allowlist: None,
    },
    agents: Some(AgentFolders {
        user: |dirs| vec![user_folder(dirs)],
        project: ".codex",
        foreign: |_, _| Vec::new(),
        subfolders: &["agents"],
        format: AgentFormat::Toml { servers_key: SERVERS },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: true, follows_list_changes: false, max_tools: None },
};

fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("CODEX_HOME").unwrap_or_else(|| dirs.home.join(".codex"))
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    vec![Section::user(user_folder(dirs).join("config.toml"), &[SERVERS])]
}

fn project_sections(_: &Dirs, root: &Path) -> Vec<Section> {
    vec![Section::project(root.join(".codex/config.toml"), &[SERVERS])]
}

/// Each `config.toml` may have a file of hooks beside it, which is only read.
fn rule_files(_: &Dirs, _here: &Path, with_servers: Vec<RulePath>) -> Vec<RulePath> {
    let hooks = with_servers.iter().map(|(file, _)| (file.with_file_name("hooks.json"), None));
    with_servers.iter().cloned().chain(hooks).collect()
}

/// Codex reads a project's file only if the user has trusted the project, or else its repository.
fn why_untrusted(file: &Path, root: &Path, user_settings: &Value) -> Option<Diagnostic> {
    let trust_level = |folder: &Path| {
        let mut projects = members(&user_settings["projects"]);
        let (_, project) =
            projects.find(|(key, _)| is_same_path(key, &folder.to_string_lossy()))?;
        project["trust_level"].as_str()
    };
    if trust_level(root).or(trust_level(repository_top(root))) == Some("trusted") {
        return None;
    }
    let message = format!("Codex does not trust this project, so it ignores {}", file.display());
    let hint = "start Codex here and trust the folder, or connect with --global";
    Some(Diagnostic::new(message).hint(hint))
}

/// Reads the approval modes in the server's entry: its default, and then each tool's own.
fn read(reader: &RuleReader) -> Vec<ClientRule> {
    let default_mode = reader.written.get("default_tools_approval_mode");
    let mut rules = Vec::new();
    if let Some(mode) = default_mode {
        rules.push(approval_rule(reader, "*", json!({"approval_mode": mode})));
    }
    for (tool, settings) in members(&reader.written["tools"]) {
        let mut settings = settings.clone();
        if let (Some(settings), Some(mode)) = (settings.as_object_mut(), default_mode) {
            settings.entry("approval_mode").or_insert(mode.clone());
        }
        rules.push(approval_rule(reader, tool, settings));
    }
    rules
}

fn approval_rule(reader: &RuleReader, tool: &str, settings: Value) -> ClientRule {
    let mode = settings["approval_mode"].as_str();
    let decision = match mode {
        None | Some("auto" | "approve") => Decision::Allow,
        Some(_) => Decision::Ask,
    };
    // The mode `writes` asks only about tools that are not marked as read-only.
    let is_conditional = mode == Some("writes");
    let place = reader.in_kitbag_entry("tools", Some(settings));
    ClientRule { is_conditional, ..ClientRule::new(decision, reader.name(tool), place) }
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    Some(reader.in_kitbag_entry("tools", Some(json!({"approval_mode": "approve"}))))
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    if restriction.is_denial {
        server.list_in_entry("disabled_tools").push(restriction.tool.into());
    } else {
        server.set_in_entry(&["tools", restriction.tool, "approval_mode"], "prompt");
    }
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.set_in_entry(&["enabled"], false);
    true
}

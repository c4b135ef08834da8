//! Zed, the editor.

use serde_json::json;

use crate::setup::clients::interface::folders::dot_config;
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place};
use crate::setup::clients::interface::rule_reader::{RuleReader, decision_in, without_server_name};
use crate::setup::clients::interface::section::{OtherProjects, Section};
use crate::setup::clients::interface::variables::no_variables;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::setup::edit;
use crate::util::dirs::Dirs;
use crate::util::json::members;

const SERVERS: &[&str] = &["context_servers"];
const PERMISSIONS: &[&str] = &["agent", "tool_permissions", "tools"];

pub static CLIENT: ClientApp = ClientApp {
    id: "zed",
    aliases: &[],
    title: "Zed",
    files: SettingsFiles {
        user_sections,
        project_sections: |_, root| {
            vec![Section::project(root.join(".zed/settings.json"), SERVERS)]
        },
        rule_files: |_, _, with_servers| with_servers,
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: no_variables,
        timeout_unit: TimeUnit::Seconds,
        has_workspace: true,
        merges_entries: false,
        is_switched_off: |_, _, _| false,
    },
    kitbag_entry: KitbagEntryForm {
        kind: None,
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::NotNeeded,
        call_timeout: Some(CallTimeout {
            key: "timeout",
            units_per_second: 1,
            default_seconds: 60,
            max_seconds: 600,
        }),
    },
    rules: RuleDialect { tool_name, read, approval_place, server_allowlist: None },
    agents: None,
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: true, max_tools: None },
};

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    vec![Section::user(dot_config(dirs).join("zed/settings.json"), SERVERS)]
}

fn read(reader: &RuleReader) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for file in reader.files {
        // A profile switches tools on and off. Its rules rank lowest, and hold only while the user
        // has chosen that profile.
        for (name, profile) in members(&file.value["agent"]["profiles"]) {
            let keys = ["agent", "profiles", name, "context_servers", reader.kitbag, "tools"];
            for (tool, value) in members(&profile["context_servers"][reader.server]["tools"]) {
                let spell = without_server_name(Some(value.clone()));
                let place = Place { takes_globs: false, spell, ..reader.list(file, &keys) };
                let decision = decision_in(value).unwrap_or(Decision::Deny);
                let rule = ClientRule::new(decision, reader.name(tool), place);
                rules.insert(0, ClientRule { is_conditional: true, ..rule });
            }
        }
        for (name, value) in edit::at(&file.value, PERMISSIONS).into_iter().flat_map(members) {
            let place = Place { takes_globs: false, ..reader.object(file, PERMISSIONS, value) };
            let decision = decision_in(&value["default"]).unwrap_or(Decision::Ask);
            // The keys other than `default` hold patterns of arguments.
            let has_patterns = members(value).any(|(key, _)| key != "default");
            let is_conditional = decision == Decision::Ask && has_patterns;
            rules.push(ClientRule {
                is_conditional,
                ..ClientRule::new(decision, name.clone(), place)
            });
        }
    }
    rules
}

fn tool_name(server: &str, tool: &str) -> String {
    format!("mcp:{server}:{tool}")
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    Some(reader.object(&reader.kitbag_file(), PERMISSIONS, &json!({"default": "allow"})))
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    let name = tool_name(server.name, restriction.tool);
    let decision = if restriction.is_denial { "deny" } else { "confirm" };
    server.set_in_file(&[PERMISSIONS, &[&name, "default"]].concat(), decision);
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.set_in_entry(&["enabled"], false);
    true
}

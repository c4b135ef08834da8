//! Windsurf, the editor that is now called Devin Desktop.

use crate::setup::clients::interface::folders::dot_config;
use crate::setup::clients::interface::kitbag_entry::{
    CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::server_colon_tool;
use crate::setup::clients::interface::rule_reader::approvals_in_entry;
use crate::setup::clients::interface::section::{MCP_SERVERS, OtherProjects, Section};
use crate::setup::clients::interface::variables::braced;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::Dirs;

pub static CLIENT: ClientApp = ClientApp {
    id: "windsurf",
    aliases: &["devin"],
    title: "Windsurf",
    files: SettingsFiles {
        user_sections,
        project_sections: |_, _| Vec::new(),
        rule_files: |_, _, _| Vec::new(),
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: braced,
        timeout_unit: TimeUnit::Milliseconds,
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
        call_timeout: None,
    },
    rules: RuleDialect {
        tool_name: server_colon_tool,
        read: approvals_in_entry,
        approval_place: |reader| Some(reader.in_kitbag_entry("alwaysAllow", None)),
        server_allowlist: None,
    },
    agents: None,
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: false, max_tools: Some(100) },
};

/// Windsurf moved its file when it was renamed. The new one comes first only if it exists.
fn user_sections(dirs: &Dirs) -> Vec<Section> {
    let old = dirs.home.join(".codeium/windsurf/mcp_config.json");
    let new = dot_config(dirs).join("devin/mcp_config.json");
    let files = if new.exists() { [new, old] } else { [old, new] };
    files.map(|file| Section::user(file, MCP_SERVERS)).into()
}

/// Only a denial needs an edit, because Windsurf asks about every tool that is not approved.
fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    if restriction.is_denial {
        server.list_in_entry("disabledTools").push(restriction.tool.into());
    }
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.set_in_entry(&["disabled"], true);
    true
}

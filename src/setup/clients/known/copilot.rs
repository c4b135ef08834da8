//! GitHub Copilot's agent for the terminal.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, MAX_JAVASCRIPT_TIMER_SECONDS, VariableForwarding,
};
use crate::setup::clients::interface::rule::server_slash_tool;
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProjects, RulePath, Section, lists_server,
};
use crate::setup::clients::interface::variables::braced_or_bare;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::{Dirs, folder_in};

pub static CLIENT: ClientApp = ClientApp {
    id: "copilot",
    aliases: &["copilot-cli"],
    title: "Copilot CLI",
    files: SettingsFiles {
        user_sections,
        project_sections,
        rule_files,
        keys_beside_servers: &["disabledMcpServers"],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: braced_or_bare,
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: true,
        merges_entries: false,
        is_switched_off: |settings, name, _| lists_server(&settings["disabledMcpServers"], name),
    },
    kitbag_entry: KitbagEntryForm {
        kind: Some("local"),
        command: CommandForm::CommandAndArgs,
        tools_key: Some("tools"),
        env_key: "env",
        forwarding: VariableForwarding::References,
        call_timeout: Some(CallTimeout {
            key: "timeout",
            units_per_second: 1000,
            default_seconds: 60,
            max_seconds: MAX_JAVASCRIPT_TIMER_SECONDS,
        }),
    },
    rules: RuleDialect {
        tool_name: server_slash_tool,
        // Copilot CLI keeps approvals in its own state, and asks again for a new name.
        read: |_| Vec::new(),
        approval_place: |_| None,
        server_allowlist: None,
    },
    agents: Some(AgentFolders {
        user: |dirs| vec![user_folder(dirs)],
        project: ".github",
        foreign: |_, _| Vec::new(),
        subfolders: &["agents"],
        format: AgentFormat::Markdown {
            keys: &[("tools", KeyMeaning::Allowlist)],
            takes_globs: false,
        },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: false, follows_list_changes: false, max_tools: None },
};

fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("COPILOT_HOME").unwrap_or_else(|| dirs.home.join(".copilot"))
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    vec![Section::user(user_folder(dirs).join("mcp-config.json"), MCP_SERVERS)]
}

/// Copilot CLI also runs Claude Code's `.mcp.json`. Either file may have its entries at the top,
/// with no `mcpServers` around them.
fn project_sections(_: &Dirs, root: &Path) -> Vec<Section> {
    let mut sections = Vec::new();
    for (file, is_borrowed) in [(".github/mcp.json", false), (".mcp.json", true)] {
        for keys in [MCP_SERVERS, &[]] {
            sections.push(Section { is_borrowed, ..Section::project(root.join(file), keys) });
        }
    }
    sections
}

/// These files are only read, for the servers that they switch off.
fn rule_files(dirs: &Dirs, _here: &Path, _with_servers: Vec<RulePath>) -> Vec<RulePath> {
    let folder = user_folder(dirs);
    vec![(folder.join("settings.json"), None), (folder.join("config.json"), None)]
}

/// An entry can only list the tools that it offers, so a denial needs the server's whole list.
fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    let ToolRestriction { tool, is_denial, all_tools } = *restriction;
    if !is_denial || !all_tools.contains(&tool) {
        return false;
    }
    let offered = server.list_in_entry("tools");
    // The entry offers this tool, so an empty list means that the key was never written.
    if offered.is_empty() || offered.contains(&json!("*")) {
        *offered = all_tools.iter().map(|name| json!(name)).collect();
    }
    offered.retain(|name| name != tool);
    true
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.list_in_entry("tools").clear();
    true
}

//! Cline, as an extension of VS Code and as a command.

use crate::setup::clients::interface::folders::application_settings;
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::server_colon_tool;
use crate::setup::clients::interface::rule_reader::approvals_in_entry;
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProjects, Section, SettingsLevel, existing_first,
};
use crate::setup::clients::interface::variables::VariableContext;
use crate::setup::clients::interface::write_back::RestoredServer;
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::setup::template::{TemplateSegment, literal, reference, rewrite};
use crate::util::dirs::{Dirs, folder_in};

const SERVERS_FILE: &str = "settings/cline_mcp_settings.json";

pub static CLIENT: ClientApp = ClientApp {
    id: "cline",
    aliases: &[],
    title: "Cline",
    files: SettingsFiles {
        user_sections,
        project_sections: |_, _| Vec::new(),
        rule_files: |_, _, _| Vec::new(),
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables,
        timeout_unit: TimeUnit::Seconds,
        has_workspace: true,
        merges_entries: false,
        is_switched_off: |_, _, _| false,
    },
    kitbag_entry: KitbagEntryForm {
        kind: Some("stdio"),
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::Withheld,
        call_timeout: Some(CallTimeout {
            key: "timeout",
            units_per_second: 1,
            default_seconds: 60,
            max_seconds: 3600,
        }),
    },
    rules: RuleDialect {
        tool_name: server_colon_tool,
        read: approvals_in_entry,
        approval_place: |reader| Some(reader.in_kitbag_entry("autoApprove", None)),
        server_allowlist: None,
    },
    agents: None,
    write_back: WriteBack {
        // Cline asks about every tool that is not approved, and cannot deny one.
        restrict_tool: |_, restriction| !restriction.is_denial,
        switch_off,
    },
    abilities: Abilities { shows_forms: false, follows_list_changes: false, max_tools: None },
};

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    let folder = folder_in("CLINE_DIR").unwrap_or_else(|| dirs.home.join(".cline"));
    let data = folder_in("CLINE_DATA_DIR").unwrap_or_else(|| folder.join("data"));
    let current = folder_in("CLINE_MCP_SETTINGS_PATH").unwrap_or_else(|| data.join(SERVERS_FILE));
    // Older releases of the VS Code extension have a file of their own.
    let extension =
        application_settings(dirs).join("Code/User/globalStorage/saoudrizwan.claude-dev");
    existing_first(SettingsLevel::User, [current, extension.join(SERVERS_FILE)], MCP_SERVERS)
}

/// Cline expands only `${env:NAME}`.
fn translate_variables(
    variables: &VariableContext,
    text: &str,
    unsupported: &mut Vec<String>,
) -> String {
    rewrite(text, |segment| match segment {
        TemplateSegment::Text(text) => literal(text),
        TemplateSegment::Reference(inside) if inside.starts_with("env:") => {
            variables.reference_or_text(inside, unsupported)
        }
        TemplateSegment::Reference(inside) => literal(&reference(inside)),
    })
}

fn switch_off(server: &mut RestoredServer) -> bool {
    server.set_in_entry(&["disabled"], true);
    true
}

//! Claude Desktop, Anthropic's chat application, which has no projects.

use crate::setup::clients::interface::folders::{
    application_settings, packaged_application_settings,
};
use crate::setup::clients::interface::kitbag_entry::{
    CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::server_colon_tool;
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProjects, Section, SettingsLevel, existing_first,
};
use crate::setup::clients::interface::variables::no_variables;
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::Dirs;

pub static CLIENT: ClientApp = ClientApp {
    id: "claude-desktop",
    aliases: &[],
    title: "Claude Desktop",
    files: SettingsFiles {
        user_sections,
        project_sections: |_, _| Vec::new(),
        rule_files: |_, _, _| Vec::new(),
        keys_beside_servers: &[],
        all_projects: |_| OtherProjects::new(),
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: no_variables,
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: false,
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
        // Claude Desktop keeps approvals in its own state, and asks again for a new name.
        read: |_| Vec::new(),
        approval_place: |_| None,
        server_allowlist: None,
    },
    agents: None,
    write_back: WriteBack { restrict_tool: |_, _| false, switch_off: |_| false },
    abilities: Abilities { shows_forms: false, follows_list_changes: false, max_tools: None },
};

/// On Windows, Claude Desktop comes as a package. It then reads the usual file, which an older
/// installation may have left, only if the package has none.
fn user_sections(dirs: &Dirs) -> Vec<Section> {
    let mut folders = packaged_application_settings(dirs, "Claude");
    folders.push(application_settings(dirs));
    let files = folders.iter().map(|folder| folder.join("Claude/claude_desktop_config.json"));
    let mut sections = existing_first(SettingsLevel::User, files, MCP_SERVERS);
    for hidden in sections.iter_mut().skip(1) {
        hidden.is_run_by_client = false;
    }
    sections
}

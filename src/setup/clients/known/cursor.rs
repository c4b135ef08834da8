//! Cursor, the editor and its command line. Each has its own files of rules.

use std::path::Path;
use std::rc::Rc;

use crate::setup::clients::interface::kitbag_entry::{
    CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::{
    ClientRule, Decision, Place, Spelling, server_colon_tool,
};
use crate::setup::clients::interface::rule_reader::{RuleReader, texts};
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProjects, RuleFile, RulePath, Section, SettingsLevel, rule_file_for,
};
use crate::setup::clients::interface::variables::braced;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::Dirs;

const SERVERS_FILE: &str = ".cursor/mcp.json";
const EDITOR_PERMISSIONS: &str = ".cursor/permissions.json";
/// The key of the editor's list of tools that run without asking.
const ALLOWLIST: &str = "mcpAllowlist";

pub static CLIENT: ClientApp = ClientApp {
    id: "cursor",
    aliases: &[],
    title: "Cursor",
    files: SettingsFiles {
        user_sections: |dirs| vec![Section::user(dirs.home.join(SERVERS_FILE), MCP_SERVERS)],
        project_sections: |_, root| vec![Section::project(root.join(SERVERS_FILE), MCP_SERVERS)],
        rule_files,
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
        kind: Some("stdio"),
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::NotNeeded,
        call_timeout: None,
    },
    rules: RuleDialect {
        tool_name: server_colon_tool,
        read,
        approval_place,
        server_allowlist: None,
    },
    agents: None,
    write_back: WriteBack { restrict_tool, switch_off: |_| false },
    abilities: Abilities { shows_forms: true, follows_list_changes: false, max_tools: None },
};

fn rule_files(dirs: &Dirs, here: &Path, _with_servers: Vec<RulePath>) -> Vec<RulePath> {
    vec![
        (dirs.home.join(".cursor/cli-config.json"), Some(SettingsLevel::User)),
        (here.join(".cursor/cli.json"), Some(SettingsLevel::Project)),
        (dirs.home.join(EDITOR_PERMISSIONS), Some(SettingsLevel::User)),
        (here.join(EDITOR_PERMISSIONS), Some(SettingsLevel::Project)),
    ]
}

fn read(reader: &RuleReader) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for file in reader.files {
        for text in texts(&file.value[ALLOWLIST]) {
            let Some(pattern) = allowlist_pattern(reader, text) else { continue };
            let rule = ClientRule::new(Decision::Allow, pattern, reader.list(file, &[ALLOWLIST]));
            rules.push(ClientRule { item: Some(text.into()), ..rule });
        }
    }
    rules.extend(reader.permission_lists(
        |text, _| Some(text.strip_prefix("Mcp(")?.trim_end_matches(')').into()),
        |file, keys| permission_list(reader, file, keys),
    ));
    rules
}

/// The editor matches `SERVER:TOOL` in any case, so the pattern gets the spelling of the names that
/// it stands for.
fn allowlist_pattern(reader: &RuleReader, text: &str) -> Option<String> {
    let (server, tool) = text.split_once(':')?;
    let server = if server.eq_ignore_ascii_case(reader.server) { reader.server } else { server };
    let listed = reader.tools.iter().find(|listed| listed.own.eq_ignore_ascii_case(tool));
    Some(server_colon_tool(server, listed.map_or(tool, |listed| &listed.own)))
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    let file = rule_file_for(reader.files, reader.kitbag_section.level)?;
    Some(permission_list(reader, file, &["permissions", "allow"]))
}

fn permission_list(reader: &RuleReader, file: &RuleFile, keys: &[&str]) -> Place {
    let kitbag = reader.kitbag.to_owned();
    let spell = Rc::new(move |tool: &str| Spelling::Item(permission(&kitbag, tool).into()));
    Place { spell, ..reader.list(file, keys) }
}

/// Spells an item of a list under `permissions`, as `Mcp(SERVER:TOOL)`.
fn permission(server: &str, tool: &str) -> String {
    format!("Mcp({})", server_colon_tool(server, tool))
}

/// This always returns false, because the editor does not read the file that gets the denial, and
/// the command line has no rule that asks.
fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    if restriction.is_denial {
        server.add_permission("deny", permission(server.name, restriction.tool));
    }
    false
}

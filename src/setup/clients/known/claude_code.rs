//! Claude Code, Anthropic's agent for the terminal.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::platform::path_syntax;
use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::folders::{managed_settings, repository_top};
use crate::setup::clients::interface::kitbag_entry::{
    CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place, sanitized};
use crate::setup::clients::interface::rule_reader::RuleReader;
use crate::setup::clients::interface::section::{
    MCP_SERVERS, OtherProject, OtherProjects, RuleFile, RulePath, Section, SettingsLevel,
    lists_server, rule_file_for, rule_files_in,
};
use crate::setup::clients::interface::variables::braced;
use crate::setup::clients::interface::write_back::{RestoredServer, ToolRestriction};
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::setup::edit;
use crate::util::dirs::{Dirs, folder_in};
use crate::util::files::children;

const PROJECT_SETTINGS: &str = ".claude/settings.json";
const PRIVATE_SETTINGS: &str = ".claude/settings.local.json";
const MANAGED_SETTINGS: &str = "managed-settings.json";

pub static CLIENT: ClientApp = ClientApp {
    id: "claude-code",
    aliases: &["claude"],
    title: "Claude Code",
    files: SettingsFiles {
        user_sections: |dirs| vec![Section::user(state_file(dirs), MCP_SERVERS)],
        project_sections,
        rule_files,
        keys_beside_servers: &["disabledMcpServers", "disabledMcpjsonServers"],
        all_projects,
        why_untrusted: |_, _, _| None,
    },
    entries: EntryDialect {
        translate_variables: braced,
        timeout_unit: TimeUnit::Milliseconds,
        has_workspace: true,
        merges_entries: false,
        is_switched_off,
    },
    kitbag_entry: KitbagEntryForm {
        kind: Some("stdio"),
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::NotNeeded,
        call_timeout: None,
    },
    rules: RuleDialect { tool_name, read, approval_place, server_allowlist: None },
    agents: Some(AgentFolders {
        user: |dirs| vec![user_folder(dirs)],
        project: ".claude",
        foreign: foreign_agent_folders,
        subfolders: &["agents", "skills", "commands"],
        format: AgentFormat::Markdown {
            keys: &[
                ("tools", KeyMeaning::Allowlist),
                ("allowed-tools", KeyMeaning::Approvals),
                ("disallowedTools", KeyMeaning::Denials),
                ("disallowed-tools", KeyMeaning::Denials),
                ("mcpServers", KeyMeaning::Servers),
                ("hooks", KeyMeaning::Opaque),
            ],
            takes_globs: false,
        },
    }),
    write_back: WriteBack { restrict_tool, switch_off },
    abilities: Abilities { shows_forms: true, follows_list_changes: true, max_tools: None },
};

/// Gives the file with the user's servers, which also holds Claude Code's state for every project.
fn state_file(dirs: &Dirs) -> PathBuf {
    folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| dirs.home.clone()).join(".claude.json")
}

fn user_folder(dirs: &Dirs) -> PathBuf {
    folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| dirs.home.join(".claude"))
}

fn project_sections(dirs: &Dirs, root: &Path) -> Vec<Section> {
    // Claude Code files a project under the top of its git repository.
    let top = repository_top(root);
    let list_under = |key: &String| {
        Section::new(SettingsLevel::Private, state_file(dirs), &["projects", key, "mcpServers"])
    };
    let (key, other_keys) = project_keys(dirs, top);
    let private = list_under(&key);
    let shared = Section::project(root.join(".mcp.json"), MCP_SERVERS);
    // Plugins and other clients leave out the `mcpServers` around the entries. Claude Code itself
    // does not run such servers.
    let bare = Section { is_run_by_client: false, ..Section::project(root.join(".mcp.json"), &[]) };
    // For a project below the top, an entry in the private list would reach the whole repository.
    let mut sections =
        if top == root { vec![private, shared, bare] } else { vec![shared, private, bare] };
    // A session that reads one of these lists does not get kitbag, so its servers must stay.
    for key in &other_keys {
        sections.push(Section { is_run_by_client: false, ..list_under(key) });
    }
    sections
}

/// Gives the key under which Claude Code keeps a project, and the other spellings of it in its file.
/// On Windows it writes `/`, and the drive's letter as whatever started it did. Older releases
/// wrote `\`.
fn project_keys(dirs: &Dirs, top: &Path) -> (String, Vec<String>) {
    let usual = path_syntax::with_slashes(top);
    if !path_syntax::HAS_SEVERAL_SPELLINGS {
        return (usual, Vec::new());
    }
    let mut keys: Vec<_> = all_projects(dirs).into_keys().collect();
    keys.retain(|key| path_syntax::is_same_path(key, &usual));
    keys.sort_by_key(|key| *key != usual);
    match keys.iter().position(|key| !key.contains('\\')) {
        Some(in_use) => (keys.remove(in_use), keys),
        None => (usual, keys),
    }
}

fn rule_files(dirs: &Dirs, here: &Path, _with_servers: Vec<RulePath>) -> Vec<RulePath> {
    let mut files = vec![(user_folder(dirs).join("settings.json"), Some(SettingsLevel::User))];
    for root in [here, repository_top(here)] {
        files.push((root.join(PROJECT_SETTINGS), Some(SettingsLevel::Project)));
        files.push((root.join(PRIVATE_SETTINGS), Some(SettingsLevel::Private)));
    }
    let managed = managed_settings("claude-code", "ClaudeCode", r"C:\Program Files\ClaudeCode");
    files.push((managed.join(MANAGED_SETTINGS), None));
    files.extend(rule_files_in(&managed.join("managed-settings.d"), "json", None));
    files
}

fn all_projects(dirs: &Dirs) -> OtherProjects {
    #[derive(Default, Deserialize)]
    struct State {
        projects: IndexMap<String, Project>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Project {
        mcp_servers: Option<IndexMap<String, IgnoredAny>>,
        disabled_mcp_servers: Option<Vec<String>>,
    }

    let text = edit::text_of(&state_file(dirs)).unwrap_or_default();
    let state: State = serde_json::from_str(&text).unwrap_or_default();
    let mut projects = OtherProjects::new();
    for (root, project) in state.projects {
        let folder = Path::new(&root);
        let project = OtherProject {
            servers: project.mcp_servers.unwrap_or_default().into_keys().collect(),
            disabled_servers: project.disabled_mcp_servers.unwrap_or_default(),
            rule_files: vec![folder.join(PROJECT_SETTINGS), folder.join(PRIVATE_SETTINGS)],
        };
        projects.insert(root, project);
    }
    projects
}

fn is_switched_off(settings: &Value, name: &str, level: SettingsLevel) -> bool {
    lists_server(&settings["disabledMcpServers"], name)
        || level == SettingsLevel::Project
            && lists_server(&settings["disabledMcpjsonServers"], name)
}

fn tool_name(server: &str, tool: &str) -> String {
    sanitized(&format!("mcp__{server}__{tool}"), "-*")
}

fn read(reader: &RuleReader) -> Vec<ClientRule> {
    let server_prefix = reader.name("");
    let pattern_of = |text: &str, decision| {
        if let Some(inside) = text.strip_prefix("Mcp(") {
            Some(inside.trim_end_matches(')').into())
        } else if text.contains('(') {
            // A rule such as `Bash(ls)` is about a built-in tool.
            None
        } else if server_prefix == format!("{text}__") {
            // `mcp__SERVER` stands for all of the server's tools.
            Some(reader.name("*"))
        } else if decision == Decision::Allow && !text.starts_with(&server_prefix) {
            // Claude Code skips an allow rule whose server is a wildcard.
            None
        } else {
            Some(text.into())
        }
    };
    reader.permission_lists(pattern_of, |file, keys| reader.list(file, keys))
}

fn approval_place(reader: &RuleReader) -> Option<Place> {
    let file = rule_file_for(reader.files, reader.kitbag_section.level)?;
    Some(reader.list(file, &["permissions", "allow"]))
}

/// Gives the agents' folders of the administrator, of plugins and of the user's other projects.
fn foreign_agent_folders(files: &[RuleFile], projects: &OtherProjects) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for file in files {
        if file.path.ends_with(MANAGED_SETTINGS) {
            folders.push(file.path.with_file_name(".claude"));
        } else if file.level == Some(SettingsLevel::User) {
            // An installed plugin is at `plugins/cache/MARKETPLACE/PLUGIN/VERSION`.
            let marketplaces = children(&file.path.with_file_name("plugins").join("cache"));
            let plugins = marketplaces.flat_map(|marketplace| children(&marketplace));
            folders.extend(plugins.flat_map(|plugin| children(&plugin)));
        }
    }
    folders.extend(projects.keys().map(|root| Path::new(root).join(".claude")));
    folders
}

fn restrict_tool(server: &mut RestoredServer, restriction: &ToolRestriction) -> bool {
    let list = if restriction.is_denial { "deny" } else { "ask" };
    server.add_permission(list, tool_name(server.name, restriction.tool))
}

/// Denies all of the server's tools, because Claude Code's own switch holds for one project only.
fn switch_off(server: &mut RestoredServer) -> bool {
    server.add_permission("deny", tool_name(server.name, "*"))
}

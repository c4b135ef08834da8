//! Visual Studio Code, with its other editions and its remote windows.

use std::path::{Path, PathBuf};

use crate::setup::clients::interface::agents::{AgentFolders, AgentFormat, KeyMeaning};
use crate::setup::clients::interface::folders::application_settings;
use crate::setup::clients::interface::kitbag_entry::{
    CommandForm, KitbagEntryForm, VariableForwarding,
};
use crate::setup::clients::interface::rule::server_slash_tool;
use crate::setup::clients::interface::section::{OtherProjects, Section, SettingsLevel};
use crate::setup::clients::interface::variables::braced;
use crate::setup::clients::interface::{
    Abilities, ClientApp, EntryDialect, RuleDialect, SettingsFiles, TimeUnit, WriteBack,
};
use crate::util::dirs::Dirs;
use crate::util::files::children;

pub static CLIENT: ClientApp = ClientApp {
    id: "vscode",
    aliases: &["vs-code", "code"],
    title: "VS Code",
    files: SettingsFiles {
        user_sections,
        project_sections: |_, root| sections_in(&root.join(".vscode"), SettingsLevel::Project),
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
        kind: Some("stdio"),
        command: CommandForm::CommandAndArgs,
        tools_key: None,
        env_key: "env",
        forwarding: VariableForwarding::NotNeeded,
        call_timeout: None,
    },
    rules: RuleDialect {
        tool_name: server_slash_tool,
        // VS Code keeps approvals in its own state, and asks again for a new name.
        read: |_| Vec::new(),
        approval_place: |_| None,
        server_allowlist: None,
    },
    agents: Some(AgentFolders {
        user: user_folders,
        project: ".github",
        foreign: |_, _| Vec::new(),
        subfolders: &["agents", "prompts", "chatmodes"],
        format: AgentFormat::Markdown {
            keys: &[("tools", KeyMeaning::Allowlist)],
            takes_globs: false,
        },
    }),
    write_back: WriteBack { restrict_tool: |_, _| false, switch_off: |_| false },
    abilities: Abilities { shows_forms: true, follows_list_changes: true, max_tools: None },
};

/// Gives the folders of the user's settings, with those that exist first.
fn user_folders(dirs: &Dirs) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for edition in ["Code", "Code - Insiders", "VSCodium", "Code - OSS"] {
        folders.push(application_settings(dirs).join(edition).join("User"));
    }
    // The server of a remote window keeps settings of its own.
    for server in [".vscode-server", ".vscode-server-insiders", ".vscode-remote"] {
        let data = dirs.home.join(server).join("data");
        folders.extend([data.join("User"), data.join("Machine")]);
    }
    folders.sort_by_key(|folder| !folder.is_dir());
    folders.into_iter().flat_map(with_profiles).collect()
}

/// Gives a folder of settings, followed by the folders of its profiles.
fn with_profiles(user: PathBuf) -> Vec<PathBuf> {
    let mut folders: Vec<_> = children(&user.join("profiles")).chain([user]).collect();
    folders.sort();
    folders
}

fn user_sections(dirs: &Dirs) -> Vec<Section> {
    user_folders(dirs).iter().flat_map(|folder| sections_in(folder, SettingsLevel::User)).collect()
}

fn sections_in(folder: &Path, level: SettingsLevel) -> Vec<Section> {
    vec![
        Section::new(level, folder.join("mcp.json"), &["servers"]),
        // VS Code kept its servers here before it had `mcp.json`.
        Section::new(level, folder.join("settings.json"), &["mcp", "servers"]),
    ]
}

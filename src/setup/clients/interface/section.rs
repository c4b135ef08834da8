//! Where each client keeps its servers and its rules.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::harness::real_path;
use crate::setup::clients::client::Client;
use crate::util::dirs::{Dirs, folder_in};
use crate::util::files::children;

const MCP_SERVERS: &[&str] = &["mcpServers"];
/// Where VS Code kept its servers before it had `mcp.json`.
const IN_VSCODE_SETTINGS: &[&str] = &["mcp", "servers"];

/// One list of servers in one of a client's files. Neither need exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub client: Client,
    pub level: Level,
    pub file: PathBuf,
    /// From the top of the file to the object that holds the servers.
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    User,
    /// For one project, but in a file of the user's.
    Private,
    /// In the project's own files, which may be a stranger's.
    Project,
}

impl Section {
    fn new(client: Client, level: Level, file: PathBuf, keys: &[&str]) -> Self {
        Self { client, level, file, keys: keys.iter().map(ToString::to_string).collect() }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.keys == other.keys && real_path(&self.file) == real_path(&other.file)
    }

    /// The keys of something under the section.
    pub(super) fn keys_to(&self, more: &[&str]) -> Vec<String> {
        self.keys.iter().cloned().chain(more.iter().map(ToString::to_string)).collect()
    }

    /// The keys of the object that holds the section.
    pub(super) fn parent_keys(&self) -> &[String] {
        &self.keys[..self.keys.len().saturating_sub(1)]
    }
}

impl Client {
    /// Whether the client has left settings, or a folder for them, in the user's home.
    pub fn is_installed(self, dirs: &Dirs) -> bool {
        let has_folder = |file: &Path| file.parent().is_some_and(|p| p != dirs.home && p.is_dir());
        self.user_sections(dirs).iter().any(|it| it.file.exists() || has_folder(&it.file))
    }

    /// The project's sections, then the user's. kitbag is registered in the first of a level.
    pub fn sections(self, dirs: &Dirs, project: Option<&Path>) -> Vec<Section> {
        let user = self.user_sections(dirs);
        let mut sections = project.map_or(Vec::new(), |root| self.project_sections(dirs, root));
        // In the home folder, a project's file is the user's own.
        sections.retain(|it| !user.iter().any(|own| own.is_same_as(it)));
        sections.extend(user);
        sections
    }

    fn user_sections(self, dirs: &Dirs) -> Vec<Section> {
        let home = &dirs.home;
        let section = |file, keys: &[&str]| Section::new(self, Level::User, file, keys);
        let dotted = folder_in("XDG_CONFIG_HOME").filter(|_| !cfg!(target_os = "macos"));
        let dotted = dotted.unwrap_or_else(|| home.join(".config"));
        let macos = cfg!(target_os = "macos").then(|| home.join("Library/Application Support"));
        let desktop = macos.as_ref().unwrap_or(&dotted);
        match self {
            Self::ClaudeCode => vec![section(claude_code_file(dirs), MCP_SERVERS)],
            Self::ClaudeDesktop => {
                vec![section(desktop.join("Claude/claude_desktop_config.json"), MCP_SERVERS)]
            }
            Self::Cursor => vec![section(home.join(".cursor/mcp.json"), MCP_SERVERS)],
            Self::Vscode => {
                let editions = ["Code", "Code - Insiders", "VSCodium", "Code - OSS"];
                let mut folders =
                    Vec::from(editions.map(|edition| desktop.join(edition).join("User")));
                // A remote window's server keeps settings of its own.
                for server in [".vscode-server", ".vscode-server-insiders", ".vscode-remote"] {
                    folders.extend(
                        ["User", "Machine"].map(|it| home.join(server).join("data").join(it)),
                    );
                }
                folders.sort_by_key(|folder| !folder.is_dir());
                let both = |folder: PathBuf| {
                    let settings = section(folder.join("settings.json"), IN_VSCODE_SETTINGS);
                    [section(folder.join("mcp.json"), &["servers"]), settings]
                };
                folders.into_iter().flat_map(with_profiles).flat_map(both).collect()
            }
            Self::Windsurf => {
                // Windsurf is now called Devin Desktop, and has moved its file.
                let old = home.join(".codeium/windsurf/mcp_config.json");
                let new = dotted.join("devin/mcp_config.json");
                let files = if new.exists() { [new, old] } else { [old, new] };
                files.map(|file| section(file, MCP_SERVERS)).into()
            }
            Self::Gemini => {
                let home = folder_in("GEMINI_CLI_HOME").unwrap_or_else(|| home.clone());
                vec![section(home.join(".gemini/settings.json"), MCP_SERVERS)]
            }
            Self::Zed => vec![section(dotted.join("zed/settings.json"), &["context_servers"])],
            Self::Codex => {
                let folder = folder_in("CODEX_HOME").unwrap_or_else(|| home.join(".codex"));
                vec![section(folder.join("config.toml"), &["mcp_servers"])]
            }
            Self::Opencode => {
                let folder = folder_in("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
                let names = ["opencode.json", "opencode.jsonc", "config.json"];
                let mut files = names.map(|name| folder.join("opencode").join(name));
                files.sort_by_key(|file| !file.exists());
                files.map(|file| section(file, &["mcp"])).into()
            }
            Self::Copilot => {
                let folder = folder_in("COPILOT_HOME").unwrap_or_else(|| home.join(".copilot"));
                vec![section(folder.join("mcp-config.json"), MCP_SERVERS)]
            }
            Self::Cline => {
                let folder = folder_in("CLINE_DIR").unwrap_or_else(|| home.join(".cline"));
                let data = folder_in("CLINE_DATA_DIR").unwrap_or_else(|| folder.join("data"));
                // Older releases of the VS Code extension have a file of their own.
                let extension = desktop.join("Code/User/globalStorage/saoudrizwan.claude-dev");
                let [own, old] =
                    [data, extension].map(|it| it.join("settings/cline_mcp_settings.json"));
                let mut files = [folder_in("CLINE_MCP_SETTINGS_PATH").unwrap_or(own), old];
                files.sort_by_key(|file| !file.exists());
                files.map(|file| section(file, MCP_SERVERS)).into()
            }
        }
    }

    fn project_sections(self, dirs: &Dirs, root: &Path) -> Vec<Section> {
        let section = |file, keys| Section::new(self, Level::Project, root.join(file), keys);
        match self {
            Self::ClaudeCode => {
                // Claude Code files a project under the top of its git repository.
                let top = repository_top(root);
                let keys = ["projects", &top.to_string_lossy(), "mcpServers"];
                let private = Section::new(self, Level::Private, claude_code_file(dirs), &keys);
                let shared = section(".mcp.json", MCP_SERVERS);
                // Plugins and other clients leave out the `mcpServers` around the entries.
                let bare = section(".mcp.json", &[]);
                if top == root { vec![private, shared, bare] } else { vec![shared, private, bare] }
            }
            Self::ClaudeDesktop | Self::Windsurf | Self::Cline => Vec::new(),
            Self::Cursor => vec![section(".cursor/mcp.json", MCP_SERVERS)],
            Self::Vscode => vec![
                section(".vscode/mcp.json", &["servers"]),
                section(".vscode/settings.json", IN_VSCODE_SETTINGS),
            ],
            Self::Gemini => vec![section(".gemini/settings.json", MCP_SERVERS)],
            Self::Zed => vec![section(".zed/settings.json", &["context_servers"])],
            Self::Codex => vec![section(".codex/config.toml", &["mcp_servers"])],
            Self::Opencode => {
                let mut files = [
                    "opencode.json",
                    "opencode.jsonc",
                    ".opencode/opencode.json",
                    ".opencode/opencode.jsonc",
                ];
                files.sort_by_key(|file| !root.join(file).exists());
                files.map(|file| section(file, &["mcp"])).into()
            }
            Self::Copilot => {
                vec![section(".github/mcp.json", MCP_SERVERS), section(".github/mcp.json", &[])]
            }
        }
    }

    /// The files whose rules and switches hold in the folder `here`, in rising precedence, with the
    /// user's main one first. An administrator's has no level.
    pub(super) fn rule_files(self, dirs: &Dirs, here: &Path) -> Vec<(PathBuf, Option<Level>)> {
        let (user, project) = (Some(Level::User), Some(Level::Project));
        let beside = |name| self.user_sections(dirs)[0].file.with_file_name(name);
        let system = |linux, macos| match cfg!(target_os = "macos") {
            true => Path::new("/Library/Application Support").join(macos),
            false => Path::new("/etc").join(linux),
        };
        let mut with_servers = self.sections(dirs, Some(here));
        with_servers.sort_by_key(|section| section.level != Level::User);
        let mut files: Vec<_> =
            with_servers.into_iter().map(|it| (it.file, Some(it.level))).collect();
        match self {
            Self::ClaudeCode => {
                let own =
                    folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| dirs.home.join(".claude"));
                files = vec![(own.join("settings.json"), user)];
                for folder in [here, repository_top(here)].map(|root| root.join(".claude")) {
                    files.push((folder.join("settings.json"), project));
                    files.push((folder.join("settings.local.json"), Some(Level::Private)));
                }
                let managed = system("claude-code", "ClaudeCode");
                files.push((managed.join("managed-settings.json"), None));
                files.extend(files_in(&managed.join("managed-settings.d"), "json", None));
            }
            Self::Gemini => {
                let managed = system("gemini-cli", "GeminiCli");
                let settings = folder_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
                files.push((settings.unwrap_or_else(|| managed.join("settings.json")), None));
                files.push((beside("mcp-server-enablement.json"), None));
                files.extend(files_in(&beside("policies"), "toml", user));
                files.extend(files_in(&managed.join("policies"), "toml", None));
            }
            Self::Cursor => {
                files = vec![
                    (beside("cli-config.json"), user),
                    (here.join(".cursor/cli.json"), project),
                ]
            }
            Self::Copilot => {
                files = vec![(beside("settings.json"), None), (beside("config.json"), None)]
            }
            Self::Opencode | Self::Codex | Self::Zed => {}
            Self::ClaudeDesktop | Self::Vscode | Self::Windsurf | Self::Cline => files.clear(),
        }
        let mut seen = HashSet::new();
        files.retain(|(file, _)| seen.insert(real_path(file)));
        files
    }
}

pub(super) fn repository_top(folder: &Path) -> &Path {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder)
}

fn files_in(folder: &Path, extension: &str, level: Option<Level>) -> Vec<(PathBuf, Option<Level>)> {
    let has_extension = |file: &PathBuf| file.extension().is_some_and(|it| it == extension);
    let mut files: Vec<_> = children(folder).filter(has_extension).collect();
    files.sort();
    files.into_iter().map(|file| (file, level)).collect()
}

pub(super) fn claude_code_file(dirs: &Dirs) -> PathBuf {
    folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| dirs.home.clone()).join(".claude.json")
}

fn with_profiles(user: PathBuf) -> Vec<PathBuf> {
    let mut folders: Vec<_> = children(&user.join("profiles")).chain([user]).collect();
    folders.sort();
    folders
}

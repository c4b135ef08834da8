//! Where each client keeps the files of its subagents, skills and commands.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::real_path;
use crate::setup::clients::client::Client;
use crate::setup::clients::interface::section::{Level, repository_top};
use crate::setup::clients::servers::config::ClientConfig;
use crate::util::dirs::{Dirs, folder_in};
use crate::util::files::children;

pub struct AgentPath {
    pub path: PathBuf,
    /// False for an administrator's file, a plugin's, or another project's.
    pub is_own: bool,
}

/// The files that hold in the folder `here`, and those of the other projects in `config`.
pub fn agent_paths(
    config: &ClientConfig,
    dirs: &Dirs,
    here: &Path,
) -> Result<Vec<AgentPath>, Diagnostic> {
    let (project_folder, kinds): (&str, &[&str]) = match config.client {
        Client::ClaudeCode => (".claude", &["agents", "skills", "commands"]),
        Client::Gemini => (".gemini", &["agents"]),
        Client::Codex => (".codex", &["agents"]),
        Client::Opencode => (".opencode", &["agent", "agents", "mode", "modes"]),
        Client::Vscode => (".github", &["agents", "prompts", "chatmodes"]),
        Client::Copilot => (".github", &["agents"]),
        _ => return Ok(Vec::new()),
    };
    let top = repository_top(here);
    let projects = here.ancestors().take_while(|folder| folder.starts_with(top));
    let mut own = user_folders(config, dirs);
    own.extend(projects.map(|project| project.join(project_folder)));

    let extension = if config.client == Client::Codex { "toml" } else { "md" };
    let mut search = Search { extension, seen: HashSet::new(), found: Vec::new() };
    for (folders, is_own) in [(own, true), (others_folders(config), false)] {
        for folder in &folders {
            for kind in kinds {
                search.visit(&folder.join(kind), *kind == "skills", is_own)?;
            }
        }
    }
    Ok(search.found)
}

fn user_folders(config: &ClientConfig, dirs: &Dirs) -> Vec<PathBuf> {
    if config.client == Client::ClaudeCode {
        return vec![folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| dirs.home.join(".claude"))];
    }
    let sections = config.sections.iter().filter(|section| section.level == Level::User);
    sections.map(|section| section.file.with_file_name("")).collect()
}

/// The folders of Claude Code's administrator, its plugins and its other projects.
fn others_folders(config: &ClientConfig) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if config.client != Client::ClaudeCode {
        return folders;
    }
    for file in &config.rule_files {
        if file.path.ends_with("managed-settings.json") {
            folders.push(file.path.with_file_name(".claude"));
        } else if file.level == Some(Level::User) {
            // An installed plugin is at `plugins/cache/MARKETPLACE/PLUGIN/VERSION`.
            let marketplaces = children(&file.path.with_file_name("plugins").join("cache"));
            folders.extend(marketplaces.flat_map(|it| children(&it)).flat_map(|it| children(&it)));
        }
    }
    folders.extend(config.other_projects.keys().map(|root| Path::new(root).join(".claude")));
    folders
}

struct Search {
    extension: &'static str,
    /// Real paths, since links may lead to one place twice, or in a circle.
    seen: HashSet<PathBuf>,
    found: Vec<AgentPath>,
}

impl Search {
    /// Finds the files at or under `path`. Of a skill's folder, only its `SKILL.md` counts.
    fn visit(&mut self, path: &Path, has_skills: bool, is_own: bool) -> Result<(), Diagnostic> {
        if !self.seen.insert(real_path(path)) {
            return Ok(());
        }
        let skill = path.join("SKILL.md");
        if has_skills && skill.is_file() {
            return self.visit(&skill, false, is_own);
        }
        if path.is_file() {
            if !has_skills && path.extension().is_some_and(|it| it == self.extension) {
                self.found.push(AgentPath { path: path.into(), is_own });
            }
            return Ok(());
        }
        let entries = fs::read_dir(path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
        });
        match entries {
            Ok(mut entries) => {
                entries.sort();
                entries.iter().try_for_each(|entry| self.visit(entry, has_skills, is_own))
            }
            Err(error) if is_own && error.kind() == ErrorKind::PermissionDenied => {
                Err(unreadable(path, &error))
            }
            Err(_) => Ok(()),
        }
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("{} cannot be read, and may hold rules for tools", path.display()))
        .cause(error)
        .hint("check that you may read it")
}

//! Finding the files of a client's subagents, skills and commands.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::real_path;
use crate::setup::clients::interface::agents::AgentFormat;
use crate::setup::clients::interface::folders::repository_top;
use crate::setup::clients::servers::config::ClientConfig;
use crate::util::dirs::Dirs;

pub struct AgentPath {
    pub path: PathBuf,
    /// This is false for an administrator's file, a plugin's, or another project's.
    pub is_own: bool,
}

/// Finds the files that hold in the folder `here`, and those of the other projects in `config`.
pub fn agent_paths(
    config: &ClientConfig,
    dirs: &Dirs,
    here: &Path,
) -> Result<Vec<AgentPath>, Diagnostic> {
    let Some(agents) = &config.client.agents else { return Ok(Vec::new()) };
    let top = repository_top(here);
    let projects = here.ancestors().take_while(|folder| folder.starts_with(top));
    let mut own = (agents.user)(dirs);
    own.extend(projects.map(|project| project.join(agents.project)));
    let foreign = (agents.foreign)(&config.rule_files, &config.other_projects);

    let extension = match agents.format {
        AgentFormat::Markdown { .. } => "md",
        AgentFormat::Toml { .. } => "toml",
    };
    let mut search = Search { extension, seen: HashSet::new(), found: Vec::new() };
    for (folders, is_own) in [(own, true), (foreign, false)] {
        for folder in &folders {
            for subfolder in agents.subfolders {
                search.visit(&folder.join(subfolder), *subfolder == "skills", is_own)?;
            }
        }
    }
    Ok(search.found)
}

struct Search {
    extension: &'static str,
    /// The real paths that have been visited. Links may lead to one place twice, or in a circle.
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

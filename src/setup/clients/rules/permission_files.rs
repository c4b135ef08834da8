//! Finding every file in which a client may name one of kitbag's tools.

use std::path::{Path, PathBuf};

use super::agent_paths::agent_paths;
use crate::setup::clients::ALL_CLIENTS;
use crate::setup::clients::servers::config::ClientConfig;
use crate::util::dirs::Dirs;

/// Lists all clients' files of servers, rules and subagents that hold in the folder `here`, and
/// those of their other projects. Some of the files may not exist.
pub fn permission_files(dirs: &Dirs, here: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for client in ALL_CLIENTS {
        let mut config = ClientConfig::read(client, dirs, Some(here));
        files.extend(config.sections.iter().map(|section| section.file.clone()));
        files.extend(client.rule_files(dirs, here).into_iter().map(|(file, _)| file));
        // A file that cannot be parsed is listed above all the same. The parsed ones only lead to
        // further folders of subagents.
        let _ = config.read_rule_files(dirs, here);
        config.other_projects = (client.files.all_projects)(dirs);
        files.extend(config.other_projects.values().flat_map(|it| it.rule_files.clone()));
        let agents = agent_paths(&config, dirs, here).unwrap_or_default();
        files.extend(agents.into_iter().map(|agent| agent.path));
    }
    files.sort();
    files.dedup();
    files
}

//! Finding the clients on this machine, and whether each starts kitbag already.

use std::path::{Path, PathBuf};

use super::clients::{ALL_CLIENTS, ClientApp, ClientConfig, SettingsLevel, kitbag_command};
use crate::Diagnostic;
use crate::harness::real_path;
use crate::platform::path_syntax::{is_absolute, is_on_share};
use crate::setup::source::Programs;
use crate::util::dirs::Dirs;

pub struct PresentClient {
    pub client: &'static ClientApp,
    /// The entry by which the client starts kitbag for this harness, if it has one.
    pub entry: Option<WorkingEntry>,
}

pub struct WorkingEntry {
    pub file: PathBuf,
    /// The entry is in a project's file, so whoever wrote it may not have known this user's rules.
    pub may_be_a_teammate_s: bool,
    /// What keeps the client from following the entry for now. Connecting again would not mend it.
    pub obstacle: Option<Diagnostic>,
}

impl PresentClient {
    /// Lists the clients that have left settings in the user's home, or whose program is on the
    /// `PATH`. One that has never run has no settings yet.
    pub fn all(dirs: &Dirs, project: Option<&Path>, programs: &Programs) -> Vec<Self> {
        let mut present = Vec::new();
        for client in ALL_CLIENTS {
            let mut names = [&client.id].into_iter().chain(client.aliases);
            if client.is_installed(dirs) || names.any(|name| programs.find(name).is_ok()) {
                let config = ClientConfig::read(client, dirs, project);
                present.push(Self { client, entry: working_entry(&config, project, programs) });
            }
        }
        present
    }
}

fn working_entry(
    config: &ClientConfig,
    project: Option<&Path>,
    programs: &Programs,
) -> Option<WorkingEntry> {
    for section in &config.sections {
        // A file that cannot be read is reported by `connect`.
        for (name, entry) in config.entries(section).unwrap_or_default() {
            let Some((command, args)) = kitbag_command(&name, &entry) else { continue };
            let named = args.iter().skip_while(|arg| *arg != "--project").nth(1).map(Path::new);
            let serves_here = match named.filter(|path| path.has_root()) {
                _ if args.iter().any(|arg| arg == "--config") => false,
                Some(named) if is_on_share(named) => Some(named) == project,
                Some(named) => Some(&*real_path(named)) == project,
                // With no `--project`, kitbag serves the project in which the client starts it.
                None => {
                    project.is_none()
                        || section.level != SettingsLevel::User
                        || config.client.entries.has_workspace
                }
            };
            // A teammate may have committed an entry that names a path on their own machine.
            let is_gone =
                is_absolute(&command) && !is_on_share(&command) && !Path::new(&command).exists();
            if !serves_here || is_gone {
                continue;
            }
            let mut obstacle = config.why_ignored(section);
            if !command.contains(std::path::is_separator) && programs.find(&command).is_err() {
                let file = section.file.display();
                let why = format!("{file} starts `{command}`, which is not on your PATH");
                obstacle = Some(Diagnostic::new(why).hint("add the folder that holds it to PATH"));
            }
            let may_be_a_teammate_s = section.level == SettingsLevel::Project;
            return Some(WorkingEntry {
                file: section.file.clone(),
                may_be_a_teammate_s,
                obstacle,
            });
        }
    }
    None
}

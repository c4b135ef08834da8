//! The record of what `connect` changed, from which `disconnect` works.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config::ClientConfig;
use super::limits::ToolLimits;
use super::section::Section;
use super::servers::Server;
use crate::Diagnostic;
use crate::setup::edit::{self, Change, Transaction};
use crate::util::dirs::Dirs;
use crate::util::files::digest;

const FORMAT: u32 = 1;

/// Every change that `connect` has made for one registration, oldest first. It holds the removed
/// entries with their secrets, so it is in the state folder.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectRecord {
    version: u32,
    pub(super) files: Vec<ChangedFile>,
    #[serde(default)]
    pub(super) agent_files: Vec<ChangedAgentFile>,
    /// By the name of the server that was removed. Release 0.1.0 did not record these.
    #[serde(default)]
    pub replacements: BTreeMap<String, Replacement>,
    /// The patterns of `--hide` that were added for the sake of search mode or scripts alone.
    #[serde(default)]
    pub hidden_from_indirect_calls: Vec<String>,
    #[serde(skip)]
    pub(super) path: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChangedFile {
    pub path: PathBuf,
    /// `None` for a file that `connect` made.
    pub backup: Option<PathBuf>,
    pub changes: Vec<Change>,
}

/// The file of a subagent, skill or command.
#[derive(Serialize, Deserialize)]
pub(super) struct ChangedAgentFile {
    pub path: PathBuf,
    /// The pieces of text that were put into its front matter.
    pub inserted: Vec<String>,
}

/// The toolkit that took a server's place.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub toolkit: String,
    /// What the toolkit limited at that time, which may have been for another client's sake.
    pub limits: ToolLimits,
}

impl ConnectRecord {
    /// An empty record if there is none.
    pub fn read(dirs: &Dirs, section: &Section) -> Result<Self, Diagnostic> {
        let place = [section.file.to_string_lossy().into_owned(), section.keys.join("\0")];
        let name = format!("{}-{:.16}.json", section.client.id(), digest(place));
        let path = dirs.state.join("connections").join(name);
        let text = edit::text_of(&path)?;
        if text.is_empty() {
            return Ok(Self { version: FORMAT, path, ..Self::default() });
        }
        match serde_json::from_str::<Self>(&text) {
            Ok(record) if record.version == FORMAT => Ok(Self { path, ..record }),
            _ => {
                Err(Diagnostic::new(format!("{} is damaged, or of a later kitbag", path.display()))
                    .hint("delete it to go on; the client's earlier files are among the backups"))
            }
        }
    }

    pub fn push(&mut self, path: &Path, backup: Option<PathBuf>, changes: Vec<Change>) {
        self.files.push(ChangedFile { path: path.into(), backup, changes });
    }

    pub fn push_agent_file(&mut self, path: &Path, inserted: Vec<String>) {
        self.agent_files.push(ChangedAgentFile { path: path.into(), inserted });
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        let text = serde_json::to_string(self).map_err(|error| {
            Diagnostic::new("the changes cannot be recorded for `disconnect`").cause(error)
        })?;
        transaction.hide_state_folder()?;
        transaction.rewrite(&self.path, &|_| Ok(text.clone()))
    }

    /// The servers that `connect` removed from the client, as they were.
    pub(super) fn replaced_servers(&self, config: &ClientConfig) -> Vec<Server> {
        let mut servers = Vec::new();
        for file in &self.files {
            for Change { keys, before, after, .. } in &file.changes {
                let (Some((name, list)), Some(written), None) = (keys.split_last(), before, after)
                else {
                    continue;
                };
                let mut sections = config.sections.iter();
                if let Some(section) = sections.find(|it| it.file == file.path && it.keys == list) {
                    servers.push(Server::new(config, section, name.clone(), written.clone()));
                }
            }
        }
        servers
    }
}

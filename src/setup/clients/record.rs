//! The record of what `connect` changed, from which `disconnect` works.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::connect::entry::flag_values;
use super::interface::section::Section;
use super::limits::ToolLimits;
use super::servers::config::ClientConfig;
use super::servers::server::ClientServer;
use crate::Diagnostic;
use crate::harness::Location;
use crate::install::harness_id;
use crate::setup::edit::{self, SettingsChange, Transaction};
use crate::util::dirs::Dirs;
use crate::util::files::{children, digest};

const FORMAT: u32 = 1;

/// Every change that `connect` has made for one registration, oldest first. The record holds the
/// removed entries with their secrets, so it is kept in the state folder.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectRecord {
    version: u32,
    pub(super) files: Vec<ChangedFile>,
    #[serde(default)]
    pub(super) agent_files: Vec<ChangedAgentFile>,
    /// The toolkit that replaced each removed server, by the server's name. Release 0.1.0 did not
    /// record these.
    #[serde(default)]
    pub replacements: BTreeMap<String, Replacement>,
    /// The patterns of `--hide` that were added for the sake of search mode or scripts alone.
    #[serde(default)]
    pub hidden_from_indirect_calls: Vec<String>,
    /// The patterns of `--hide` that were added because the client does not allow their servers.
    #[serde(default)]
    pub hidden_as_blocked: Vec<String>,
    /// This is `None` for a registration in the user's own list, which no move of a project
    /// affects. It is also `None` in the records of release 0.1.0.
    #[serde(default)]
    project: Option<ConnectedProject>,
    /// The file in which the record is stored.
    #[serde(skip)]
    pub(super) path: PathBuf,
    /// The file in which the record belongs, if its project has been moved since it was stored.
    #[serde(skip)]
    new_path: Option<PathBuf>,
}

/// The facts by which a registration is recognised after its project has been moved.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConnectedProject {
    root: PathBuf,
    /// The file that has kitbag's entry.
    file: PathBuf,
    harness_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChangedFile {
    pub path: PathBuf,
    /// A file that `connect` made has no backup.
    pub backup: Option<PathBuf>,
    pub changes: Vec<SettingsChange>,
}

/// The file of a subagent, skill or command.
#[derive(Serialize, Deserialize)]
pub(super) struct ChangedAgentFile {
    pub path: PathBuf,
    /// The pieces of text that were put into the file's front matter.
    pub inserted: Vec<String>,
}

/// The toolkit that took a server's place.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub toolkit: String,
    /// The toolkit's limits at the time of the replacement. Some may have come from another
    /// client's rules.
    pub limits: ToolLimits,
}

impl ConnectRecord {
    /// Reads the record of the registration in `section`, or gives an empty one if there is none.
    pub fn read(config: &ClientConfig, section: &Section) -> Result<Self, Diagnostic> {
        let place = [section.file.to_string_lossy().into_owned(), section.keys.join("\0")];
        let name = format!("{}-{:.16}.json", config.client.id, digest(place));
        let path = folder(&config.dirs).join(name);
        let root = config.project_of(section);
        let mut record = Self::load(&path)?;
        if record.is_none()
            && let Some(root) = root
            && let Some(moved) = Self::from_before_a_move(config, section, root)
        {
            record = Some(Self { new_path: Some(path.clone()), ..moved });
        }
        let mut record = record.unwrap_or(Self { version: FORMAT, path, ..Self::default() });
        record.project = root.map(|root| ConnectedProject {
            root: root.into(),
            file: section.file.clone(),
            harness_id: None,
        });
        Ok(record)
    }

    /// Gives those of the client's records that can be read, for every project.
    pub(super) fn all(config: &ClientConfig) -> Vec<Self> {
        let start = format!("{}-", config.client.id);
        let is_of_client = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&start))
        };
        let paths = children(&folder(&config.dirs)).filter(is_of_client);
        paths.filter_map(|path| Self::load(&path).ok().flatten()).collect()
    }

    /// Finds the record that the project at `root` got in an earlier place, and updates its paths.
    fn from_before_a_move(config: &ClientConfig, section: &Section, root: &Path) -> Option<Self> {
        // kitbag is never registered in a list that has no key around it.
        if section.keys.is_empty() {
            return None;
        }
        for mut record in Self::all(config) {
            let Some(earlier) = record.project.take() else { continue };
            let moved = |path: &Path| match path.strip_prefix(&earlier.root) {
                Ok(within) => root.join(within),
                Err(_) => path.to_owned(),
            };
            if earlier.root == root
                || moved(&earlier.file) != section.file
                || earlier.harness_id.is_none()
                || earlier.harness_id != id_of_project(&config.dirs, root)
            {
                continue;
            }
            for file in &mut record.files {
                file.path = moved(&file.path);
            }
            for file in &mut record.agent_files {
                file.path = moved(&file.path);
            }
            return Some(record);
        }
        None
    }

    fn load(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let text = edit::text_of(path)?;
        if text.is_empty() {
            return Ok(None);
        }
        match serde_json::from_str::<Self>(&text) {
            Ok(record) if record.version == FORMAT => {
                Ok(Some(Self { path: path.into(), ..record }))
            }
            _ => {
                Err(Diagnostic::new(format!("{} is damaged, or of a later kitbag", path.display()))
                    .hint("delete it to go on; the client's earlier files are among the backups"))
            }
        }
    }

    pub fn push(&mut self, path: &Path, backup: Option<PathBuf>, changes: Vec<SettingsChange>) {
        self.files.push(ChangedFile { path: path.into(), backup, changes });
    }

    pub fn push_agent_file(&mut self, path: &Path, inserted: Vec<String>) {
        self.agent_files.push(ChangedAgentFile { path: path.into(), inserted });
    }

    pub(super) fn has_moved(&self) -> bool {
        self.new_path.is_some()
    }

    /// Gives the project that kitbag's entry was last told to serve.
    pub(super) fn served_project(&self) -> Option<PathBuf> {
        let changes = self.files.iter().flat_map(|file| &file.changes);
        changes.rev().find_map(|change| {
            let args: Vec<String> = serde_json::from_value(change.after.clone()?).ok()?;
            flag_values(&args, "--project").next().map(PathBuf::from)
        })
    }

    /// Gives the root of the project that the registration is for, if it is for one.
    pub(super) fn project_root(&self) -> Option<PathBuf> {
        self.project.as_ref().map(|project| project.root.clone()).or_else(|| self.served_project())
    }

    /// Tells whether `connect` has written this program into kitbag's entry.
    pub fn has_written(&self, program: &str) -> bool {
        let changes = self.files.iter().flat_map(|file| &file.changes);
        changes.flat_map(|change| &change.after).any(|it| *it == program || it[0] == program)
    }

    pub fn save(mut self, dirs: &Dirs, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        if let Some(project) = &mut self.project {
            project.harness_id = id_of_project(dirs, &project.root);
        }
        let text = serde_json::to_string(&self).map_err(|error| {
            Diagnostic::new("the changes cannot be recorded for `disconnect`").cause(error)
        })?;
        let path = self.new_path.as_ref().unwrap_or(&self.path);
        transaction.rewrite(path, &|_| Ok(text.clone()))?;
        if self.has_moved() {
            transaction.discard(&self.path)?;
        }
        Ok(())
    }

    /// Gives the servers that `connect` removed from the client, as they were.
    pub(super) fn replaced_servers(&self, config: &ClientConfig) -> Vec<ClientServer> {
        let mut servers = Vec::new();
        for file in &self.files {
            for SettingsChange { keys, before, after, .. } in &file.changes {
                let (Some((name, list)), Some(written), None) = (keys.split_last(), before, after)
                else {
                    continue;
                };
                let mut sections = config.sections.iter();
                if let Some(section) = sections.find(|it| it.file == file.path && it.keys == list) {
                    servers.push(ClientServer::new(config, section, name.clone(), written.clone()));
                }
            }
        }
        servers
    }
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("connections")
}

/// A copy of a project has another id than the original, and a folder with no harness has none.
fn id_of_project(dirs: &Dirs, root: &Path) -> Option<String> {
    let harness = Location::project(root);
    if !harness.root().is_dir() {
        return None;
    }
    harness_id(dirs, &harness)
}

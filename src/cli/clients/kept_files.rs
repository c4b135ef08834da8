//! Where the user's data and secrets stay once no client starts kitbag.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::cli::editing::target::path_text;
use crate::cli::terminal::output;
use crate::harness::{Harnesses, Location};
use crate::install::data_of_harness;
use crate::platform::folder_link;
use crate::setup::{Editor, SecretFiles};
use crate::util::dirs::Dirs;
use crate::util::files::children;

pub struct KeptFiles {
    pub data: Vec<KeptData>,
    /// The files of variables, and the folder of the logins.
    pub secrets: BTreeSet<String>,
    pub folders: OwnFolders,
}

#[derive(Serialize)]
pub struct KeptData {
    name: String,
    harness: String,
    path: String,
}

#[derive(Serialize)]
pub struct OwnFolders {
    harnesses: Vec<String>,
    state: String,
    cache: String,
}

impl KeptFiles {
    /// Searches the `current` harnesses, and every other that kitbag has met.
    pub fn find(dirs: &Dirs, current: &Harnesses) -> Self {
        let mut data = Vec::new();
        let mut secrets = BTreeSet::new();
        let mut harnesses = Vec::new();
        let mut seen = BTreeSet::new();
        for location in current.locations().cloned().chain(Location::ever_met(dirs)) {
            let harness = path_text(&location.root());
            if !seen.insert(harness.clone()) {
                continue;
            }
            for (name, folder) in data_of_harness(dirs, &location) {
                data.push(KeptData { name, harness: harness.clone(), path: path_text(&folder) });
            }
            for files in secret_files(&location) {
                secrets.extend(files.both().into_iter().filter(|it| it.is_file()).map(path_text));
            }
            if location.root().exists() {
                harnesses.push(harness);
            }
        }
        let logins = dirs.state.join("tokens");
        if children(&logins).next().is_some() {
            secrets.insert(path_text(&logins));
        }
        let folders =
            OwnFolders { harnesses, state: path_text(&dirs.state), cache: path_text(&dirs.cache) };
        Self { data, secrets, folders }
    }

    pub fn print(&self) {
        for KeptData { name, harness, path } in &self.data {
            output::line(&format!("What `{name}` of {harness} has saved stays in {path}."));
        }
        for file in &self.secrets {
            output::line(&format!("Secrets stay in {file}."));
        }
        let OwnFolders { harnesses, state, cache } = &self.folders;
        for harness in harnesses {
            output::line(&format!("Settings and toolkits stay in {harness}."));
        }
        output::line(&format!(
            "kitbag's state is in {state}, with servers' data, logins, and backups that may hold \
             secrets. Its cache is in {cache}."
        ));
    }
}

fn secret_files(location: &Location) -> Vec<SecretFiles> {
    let Some(toolkits) = location.toolkits() else {
        let editor = Editor { location: location.clone() };
        let entries = editor.entries().unwrap_or_default();
        return entries.iter().map(|(name, _)| editor.secret_files(name)).collect();
    };
    let of_folders = children(&toolkits)
        .map(folder_link::through_file)
        .map(|folder| SecretFiles::in_folder(&folder));
    of_folders.chain([SecretFiles::of(location, "")]).collect()
}

//! The names at the top of a toolkit's folder, and reading the files among them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::source::is_source_code;
use crate::Diagnostic;
use crate::harness::settings::json::{self, Node};
use crate::harness::text::{read_text, unless_absent, unreadable};
use crate::platform::folder_link;

pub struct ToolkitFolder {
    pub path: PathBuf,
    /// The file under `toolkits/` that stands for a link to `path`, if that is how it was found.
    pub link_file: Option<PathBuf>,
    /// The names at the top of the folder, without the hidden ones.
    pub names: BTreeSet<String>,
    /// Why the folder cannot be listed. It then has no names, but still counts as a toolkit.
    pub fault: Option<Diagnostic>,
}

impl ToolkitFolder {
    /// Lists the folder at `path`, or gives `None` if that is a file.
    pub fn open(path: PathBuf) -> Option<Self> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            return None;
        }
        Some(match visible_names(&path) {
            Ok(names) => Self { path, link_file: None, names, fault: None },
            Err(fault) => {
                Self { path, link_file: None, names: BTreeSet::new(), fault: Some(fault) }
            }
        })
    }

    /// Does the same for a name under `toolkits/`, which may be a link file.
    pub fn open_in_harness(path: PathBuf) -> Option<Self> {
        let Some(target) = folder_link::target_of_file(&path) else { return Self::open(path) };
        let mut folder = Self::open(target)?;
        if !folder.path.exists() {
            let why = format!("{} is a link to something that is not there", path.display());
            let hint = "restore what it leads to, or remove the link";
            folder.fault = Some(Diagnostic::new(why).hint(hint));
        }
        folder.link_file = Some(path);
        Some(folder)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn has_code(&self) -> bool {
        self.names.iter().any(|name| is_source_code(&self.path.join(name)))
    }

    pub fn json(&self, name: &str) -> Result<Option<Node>, Diagnostic> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        json::parse_required(&text, &self.path.join(name), &self.path).map(Some)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, Diagnostic> {
        if !self.has(name) {
            return Ok(None);
        }
        let file = self.path.join(name);
        read_text(&file).map(Some).map_err(|error| unreadable(&file, &error))
    }
}

/// Lists a folder's names, without hidden ones and those that tools leave behind. A folder that is
/// not there has none.
pub fn visible_names(folder: &Path) -> Result<BTreeSet<String>, Diagnostic> {
    let unwanted = ["node_modules", "__pycache__", "__MACOSX", "lost+found"];
    let list = || {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') && !unwanted.contains(&&*name) {
                names.insert(name);
            }
        }
        Ok(names)
    };
    unless_absent(folder, list()).map(Option::unwrap_or_default)
}

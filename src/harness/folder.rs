//! A toolkit's folder, and reading the files at its top.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::json::{self, Node};
use super::source::is_code;
use super::text::{read_text, unreadable};
use crate::Diagnostic;

pub struct Folder {
    pub path: PathBuf,
    /// The names at its top, hidden ones aside.
    pub names: BTreeSet<String>,
}

impl Folder {
    pub fn open(path: PathBuf) -> Result<Self, Diagnostic> {
        let names = visible_names(&path).map_err(|error| unreadable(&path, &error))?;
        Ok(Self { path, names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn has_code(&self) -> bool {
        self.names.iter().any(|name| is_code(&self.path.join(name)))
    }

    pub fn json(&self, name: &str) -> Result<Option<Node>, Diagnostic> {
        let (Some(text), file) = (self.text(name)?, self.path.join(name)) else { return Ok(None) };
        // An editor is halfway through saving it. To take that as `{}` could drop a sandbox.
        if text.trim().is_empty() {
            let why = Diagnostic::new(format!("{} is empty", file.display()));
            return Err(why.hint("write {} in it"));
        }
        json::parse(&text, &file, &self.path).map(Some)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, Diagnostic> {
        let file = self.path.join(name);
        self.has(name).then(|| read_text(&file).map_err(|e| unreadable(&file, &e))).transpose()
    }
}

pub fn visible_names(folder: &Path) -> std::io::Result<BTreeSet<String>> {
    let names = fs::read_dir(folder)?.flatten().map(|entry| entry.file_name());
    let names = names.map(|name| name.to_string_lossy().into_owned());
    let unwanted = ["node_modules", "__pycache__", "__MACOSX"];
    Ok(names.filter(|name| !name.starts_with('.') && !unwanted.contains(&&**name)).collect())
}

//! One toolkit as its files declare it, before anything is expanded or checked.

use std::path::PathBuf;

use super::fields::{Fields, names_a_server};
use super::guards::{self, WrittenGuards};
use crate::Diagnostic;
use crate::harness::Location;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::folder::ToolkitFolder;
use crate::harness::folder::infer::{Inferred, infer};
use crate::harness::settings::json::{Node, Value};

pub const DEFAULT_VERSION: &str = "0.1.0";

/// A folder, a settings entry, or a folder and the entry that configures it.
pub struct Candidate<'a> {
    pub name: String,
    pub folder: Option<ToolkitFolder>,
    pub entry: Option<&'a Node>,
}

/// What a candidate's files say, with nothing expanded.
pub struct Declaration {
    pub fields: Fields,
    pub inferred: Inferred,
    pub version: String,
}

impl Candidate<'_> {
    pub fn path(&self, location: &Location) -> PathBuf {
        self.folder.as_ref().map_or(&location.settings, |folder| &folder.path).clone()
    }

    /// An entry that has only settings, such as limits on a core toolkit, has no server.
    pub fn has_server(&self) -> bool {
        self.folder.is_some() || self.entry.is_some_and(names_a_server)
    }

    pub fn declaration(&self) -> Result<Declaration, Diagnostic> {
        let mut fields = self.fields()?;
        fields.unwrap_cmd()?;
        let mut inferred = self.folder.as_ref().map(infer).transpose()?.unwrap_or_default();
        let names_a_server = fields.get("command").or(fields.get("url")).is_some();
        if let Some(folder) = &self.folder
            && !names_a_server
        {
            inferred = inferred.with_manifest(folder, fields.get("args").is_some())?;
        }
        let stated = fields.get("version").map(|node| match node.value {
            Value::Flag(_) => Err(node.expected("text", "\"1.0.0\"")),
            _ => node.text(),
        });
        let version = stated.transpose()?.or(inferred.version.take());
        let version = normal_version(version.as_deref().unwrap_or(DEFAULT_VERSION));
        Ok(Declaration { fields, inferred, version })
    }

    /// Reads the keys of the folder's `toolkit.json`, and lays those of the entry over them.
    pub fn fields(&self) -> Result<Fields, Diagnostic> {
        let mut fields = Fields::default();
        for node in self.toolkit_json()?.iter().chain(self.entry) {
            fields.overlay(node)?;
        }
        Ok(fields)
    }

    /// Gives the toolkit's guards, which are known even when the rest of its declaration cannot be
    /// read.
    pub fn guards(&self) -> WrittenGuards {
        WrittenGuards {
            in_settings: guards::written(self.entry),
            in_folder: self.toolkit_json().ok().map(|own| guards::written(own.as_ref())),
        }
    }

    fn toolkit_json(&self) -> Result<Option<Node>, Diagnostic> {
        let Some(folder) = &self.folder else { return Ok(None) };
        match &folder.fault {
            Some(fault) => Err(fault.clone()),
            None => folder.json(TOOLKIT_FILE),
        }
    }
}

fn normal_version(text: &str) -> String {
    let text = text.trim();
    let semver = semver::Version::parse(text.trim_start_matches(['v', '=']));
    semver.map_or_else(|_| text.into(), |version| version.to_string())
}

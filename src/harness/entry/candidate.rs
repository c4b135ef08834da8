//! One toolkit as its files declare it, before anything is expanded or checked.

use std::path::PathBuf;

use super::fields::{Fields, is_git_source, names_a_server};
use super::guards::{self, WrittenGuards};
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::folder::ToolkitFolder;
use crate::harness::folder::infer::{Inferred, infer};
use crate::harness::git_source::{GitSource, shipped};
use crate::harness::settings::json::{Node, Value};
use crate::harness::{Location, Program};

pub const DEFAULT_VERSION: &str = "0.1.0";

/// A folder, a settings entry, or a folder and the entry that configures it.
pub struct Candidate<'a> {
    pub name: String,
    pub folder: Option<ToolkitFolder>,
    pub entry: Option<&'a Node>,
    /// The entry's git source, once it has been looked for. `folder` is then in its checkout.
    pub source: Option<Result<GitSource, Diagnostic>>,
    /// While the source is yet to be fetched, the limits in its last `toolkit.json`.
    pub last_limits: Option<Node>,
}

/// What a candidate's files say, with nothing expanded.
pub struct Declaration {
    pub fields: Fields,
    pub inferred: Inferred,
    pub version: String,
}

impl<'a> Candidate<'a> {
    pub fn new(name: String, folder: Option<ToolkitFolder>, entry: Option<&'a Node>) -> Self {
        Self { name, folder, entry, source: None, last_limits: None }
    }

    /// Gives the toolkit's folder in the harness, or else the file that has its entry.
    pub fn path(&self, location: &Location) -> PathBuf {
        let own_folder = self.folder.as_ref().filter(|_| self.source.is_none());
        own_folder
            .map_or(&location.settings, |it| it.link_file.as_ref().unwrap_or(&it.path))
            .clone()
    }

    /// Gives the entry's `source`. Beside a server, one with no `git+` is another client's key.
    pub fn source_node(&self) -> Option<&'a Node> {
        let node = self.entry?.get("source")?;
        (is_git_source(node) || !self.has_server()).then_some(node)
    }

    /// An entry that has only settings, such as limits on a core toolkit, has no server.
    pub fn has_server(&self) -> bool {
        self.folder.is_some() || self.entry.is_some_and(names_a_server)
    }

    pub fn declaration(&self) -> Result<Declaration, Diagnostic> {
        let source = self.source.clone().transpose()?;
        let mut fields = self.fields()?;
        fields.unwrap_cmd()?;
        let mut inferred = self.folder.as_ref().map(infer).transpose()?.unwrap_or_default();
        let names_a_server = fields.get("command").or(fields.get("url")).is_some();
        if let Some(folder) = &self.folder
            && !names_a_server
        {
            inferred = inferred.with_manifest(folder, fields.get("args").is_some())?;
        }
        if source.is_some() && self.folder.is_none() {
            // Until the source is fetched, git is the one program that the toolkit is known to need.
            inferred.program = Some(Ok(Program::Command("git".into())));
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
        let mut own = self.toolkit_json()?;
        if let Some(node) = &mut own
            && self.source.is_some()
        {
            (*node, fields.warnings) = shipped::permitted(node)?;
        }
        if let Some(node) = own.as_ref().and_then(|own| own.get("source"))
            && is_git_source(node)
        {
            return Err(node
                .error("a toolkit's folder cannot have a `source`")
                .hint("put this entry in settings.json, and delete the folder"));
        }
        for node in own.iter().chain(self.entry) {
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

    pub fn toolkit_json(&self) -> Result<Option<Node>, Diagnostic> {
        let Some(folder) = &self.folder else { return Ok(self.last_limits.clone()) };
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

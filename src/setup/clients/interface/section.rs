//! The places in a client's files that hold servers and rules.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;

use crate::harness::real_path;
use crate::platform::path_syntax;
use crate::util::files::children;
use crate::util::json::items;

/// The key under which most clients list their servers.
pub const MCP_SERVERS: &[&str] = &["mcpServers"];

/// One list of servers in one of a client's files. Neither the list nor the file need exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub level: SettingsLevel,
    pub file: PathBuf,
    /// The keys that lead from the top of the file to the object that holds the servers.
    pub keys: Vec<String>,
    /// This is false for a list that `import` reads although the client itself passes over it.
    pub is_run_by_client: bool,
    /// The list is another client's, which this one runs too. kitbag is registered there only for
    /// that other client.
    pub is_borrowed: bool,
    /// The members that hold settings, and are servers only if they have a `type`.
    pub other_members: &'static [&'static str],
    /// The member that holds the limit on a call, in a list whose entries have an object of
    /// timeouts.
    pub call_timeout_member: Option<&'static str>,
}

/// Whose settings a file holds, and how far they reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsLevel {
    /// The settings are the user's, and hold in every project.
    User,
    /// The settings are the user's, and hold in one project.
    Private,
    /// The settings are in the project's own files, which may be a stranger's.
    Project,
}

/// The path of a [`RuleFile`], and its level.
pub type RulePath = (PathBuf, Option<SettingsLevel>);

/// A file that has rules about tools, or that switches servers off.
#[derive(Clone)]
pub struct RuleFile {
    pub path: PathBuf,
    /// A file that kitbag does not edit, such as an administrator's or another project's, has no
    /// level.
    pub level: Option<SettingsLevel>,
    pub value: Value,
}

/// A client's projects, by their roots.
pub type OtherProjects = IndexMap<String, OtherProject>;

/// What a client keeps for a project other than the one that kitbag is run in.
#[derive(Clone)]
pub struct OtherProject {
    /// The names of the servers that the user has for that project alone.
    pub servers: Vec<String>,
    /// The names of the servers that the user has switched off there.
    pub disabled_servers: Vec<String>,
    /// The project's files of rules, which need not exist.
    pub rule_files: Vec<PathBuf>,
}

impl Section {
    pub fn new(level: SettingsLevel, file: PathBuf, keys: &[&str]) -> Self {
        let keys = keys.iter().map(ToString::to_string).collect();
        Self {
            level,
            file: path_syntax::ordinary(file),
            keys,
            is_run_by_client: true,
            is_borrowed: false,
            other_members: &[],
            call_timeout_member: None,
        }
    }

    pub fn user(file: PathBuf, keys: &[&str]) -> Self {
        Self::new(SettingsLevel::User, file, keys)
    }

    pub fn project(file: PathBuf, keys: &[&str]) -> Self {
        Self::new(SettingsLevel::Project, file, keys)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.keys == other.keys && real_path(&self.file) == real_path(&other.file)
    }

    /// Gives the keys that lead from the top of the file to something within the section.
    pub fn keys_to(&self, more: &[&str]) -> Vec<String> {
        self.keys.iter().cloned().chain(more.iter().map(ToString::to_string)).collect()
    }

    /// Gives the keys of the object that holds the section.
    pub fn parent_keys(&self) -> &[String] {
        &self.keys[..self.keys.len().saturating_sub(1)]
    }
}

/// Gives a section for each of a client's alternative files. Those that exist come first, so that
/// kitbag is registered in a file that is in use.
pub fn existing_first(
    level: SettingsLevel,
    files: impl IntoIterator<Item = PathBuf>,
    keys: &[&str],
) -> Vec<Section> {
    let mut sections: Vec<_> = files.into_iter().map(|it| Section::new(level, it, keys)).collect();
    sections.sort_by_key(|section| !section.file.exists());
    sections
}

/// Gives the files in `folder` that have this extension, in the order of their names.
pub fn rule_files_in(
    folder: &Path,
    extension: &str,
    level: Option<SettingsLevel>,
) -> Vec<RulePath> {
    let has_extension = |file: &PathBuf| file.extension().is_some_and(|it| it == extension);
    let mut files: Vec<_> = children(folder).filter(has_extension).collect();
    files.sort();
    files.into_iter().map(|file| (file, level)).collect()
}

/// Finds the file for a new rule about a server whose section has this level. The file reaches as
/// far as the server does, and in a project a file that is not committed is preferred.
pub fn rule_file_for(files: &[RuleFile], level: SettingsLevel) -> Option<&RuleFile> {
    let at_level = |level| files.iter().find(|file| file.level == Some(level));
    match level {
        SettingsLevel::User => at_level(SettingsLevel::User),
        SettingsLevel::Private | SettingsLevel::Project => {
            at_level(SettingsLevel::Private).or_else(|| at_level(SettingsLevel::Project))
        }
    }
}

/// Tells whether a list of servers has this name, in any case, or has `*`. An item is either a name
/// or an object with a `serverName`.
pub fn lists_server(list: &Value, name: &str) -> bool {
    let mut names = items(list).filter_map(|item| item.get("serverName").unwrap_or(item).as_str());
    names.any(|listed| listed == "*" || listed.eq_ignore_ascii_case(name))
}

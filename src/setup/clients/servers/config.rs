//! One client's settings files, each read once.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::Diagnostic;
use crate::setup::clients::client::Client;
use crate::setup::clients::interface::section::{Level, Section, claude_code_file, repository_top};
use crate::setup::edit;
use crate::util::dirs::Dirs;
use crate::util::json::items;

/// What kitbag reads beside a list of servers. The rest of a file may be megabytes.
const NEIGHBOURS: [&str; 4] =
    ["inputs", "projects", "disabledMcpServers", "disabledMcpjsonServers"];

#[derive(Clone)]
pub struct ClientConfig {
    pub client: Client,
    pub dirs: Dirs,
    /// The project's, then the user's.
    pub sections: Vec<Section>,
    pub project: Option<PathBuf>,
    /// The files with rules and switches for servers, in rising precedence. Some may not exist.
    pub rule_files: Vec<RuleFile>,
    /// Claude Code's other projects, once [`Self::read_other_projects`] has been called.
    pub other_projects: IndexMap<String, OtherProject>,
    documents: HashMap<PathBuf, Result<Value, Diagnostic>>,
}

#[derive(Clone)]
pub struct RuleFile {
    pub path: PathBuf,
    /// `None` for a file that kitbag does not edit: an administrator's, or another project's.
    pub level: Option<Level>,
    pub value: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OtherProject {
    pub mcp_servers: Option<IndexMap<String, IgnoredAny>>,
    pub disabled_mcp_servers: Option<Vec<String>>,
}

impl ClientConfig {
    /// Reads the lists of servers of the user, and of the project with this root.
    pub fn read(client: Client, dirs: &Dirs, project: Option<&Path>) -> Self {
        let sections = client.sections(dirs, project);
        let mut wanted: HashMap<_, Vec<_>> = HashMap::new();
        for section in &sections {
            // Only Codex's `projects` is small enough to read whole.
            let keys =
                NEIGHBOURS.iter().filter(|key| **key != "projects" || client == Client::Codex);
            let beside = keys.map(|key| [section.parent_keys(), &[key.to_string()]].concat());
            let parts = wanted.entry(section.file.clone()).or_default();
            parts.extend(beside.chain([section.keys.clone()]));
        }
        let read =
            |(file, parts): (PathBuf, Vec<_>)| (file.clone(), edit::read_parts(&file, &parts));
        let (project, documents) =
            (project.map(Path::to_owned), wanted.into_iter().map(read).collect());
        let (rule_files, other_projects) = Default::default();
        Self {
            client,
            dirs: dirs.clone(),
            sections,
            project,
            rule_files,
            other_projects,
            documents,
        }
    }

    /// Reads the rules that hold in the folder `here`. Without them, a denial could be lost.
    pub fn read_rule_files(&mut self, dirs: &Dirs, here: &Path) -> Result<(), Diagnostic> {
        for (path, level) in self.client.rule_files(dirs, here) {
            let value = edit::read(&path);
            // The client cannot read an administrator's file either if this user cannot.
            let value = if level.is_some() { value? } else { value.unwrap_or_default() };
            self.rule_files.push(RuleFile { path, level, value });
        }
        Ok(())
    }

    /// Takes these texts for the content of their files, if those are files of rules.
    pub fn replace_rule_files(
        &mut self,
        texts: &IndexMap<PathBuf, String>,
    ) -> Result<(), Diagnostic> {
        for file in &mut self.rule_files {
            if let Some(text) = texts.get(&file.path) {
                file.value = edit::parse(&file.path, text)?;
            }
        }
        Ok(())
    }

    /// The same settings with what `content_of` gives for each file. `None` makes a file empty.
    pub fn with_contents(&self, content_of: impl Fn(&Path) -> Option<Value>) -> Self {
        let content_of = |file: &Path| content_of(file).unwrap_or_else(|| Map::new().into());
        let mut config = self.clone();
        config.other_projects.clear();
        for (file, document) in &mut config.documents {
            *document = Ok(content_of(file));
        }
        for file in &mut config.rule_files {
            file.value = content_of(&file.path);
        }
        config
    }

    /// Reads what Claude Code keeps of its other projects. `with_rules` is for servers that move
    /// into core, where those projects' rules matter too.
    pub fn read_other_projects(&mut self, dirs: &Dirs, with_rules: bool) {
        #[derive(Default, Deserialize)]
        struct State {
            projects: IndexMap<String, OtherProject>,
        }
        if self.client != Client::ClaudeCode {
            return;
        }
        let text = edit::text_of(&claude_code_file(dirs)).unwrap_or_default();
        self.other_projects = serde_json::from_str::<State>(&text).unwrap_or_default().projects;
        self.other_projects
            .retain(|root, _| !self.sections.iter().any(|it| it.keys.contains(root)));
        for (root, project) in &mut self.other_projects {
            project.disabled_mcp_servers.take_if(|_| !with_rules);
            let files = ["settings.json", "settings.local.json"].iter().filter(|_| with_rules);
            for path in files.map(|name| Path::new(root).join(".claude").join(name)) {
                if fs::exists(&path).unwrap_or(false)
                    && !self.rule_files.iter().any(|it| it.path == path)
                {
                    let value = edit::read(&path).unwrap_or_default();
                    self.rule_files.push(RuleFile { path, level: None, value });
                }
            }
        }
    }

    /// The object that holds the section, or null.
    pub fn around(&self, section: &Section) -> &Value {
        let document = self.documents.get(&section.file).and_then(|it| it.as_ref().ok());
        document.and_then(|it| edit::at(it, section.parent_keys())).unwrap_or(&Value::Null)
    }

    /// The section's entries by name.
    pub fn entries(&self, section: &Section) -> Result<Map<String, Value>, Diagnostic> {
        let document = self.documents[&section.file].as_ref().map_err(Diagnostic::clone)?;
        match edit::at(document, &section.keys) {
            None | Some(Value::Null) => Ok(Map::new()),
            Some(Value::Object(members)) if section.keys.is_empty() => {
                let is_server = |it: &Value| it["command"].is_string() || it["url"].is_string();
                Ok(members.clone().into_iter().filter(|(_, member)| is_server(member)).collect())
            }
            Some(Value::Object(servers)) => Ok(servers.clone()),
            Some(_) => {
                let (file, keys) = (section.file.display(), section.keys.join("."));
                Err(Diagnostic::new(format!("{file}: `{keys}` is not an object"))
                    .hint("it should map each server's name to its settings"))
            }
        }
    }

    /// The files that exist and can be read, but have no entry in any section.
    pub fn empty_files(&self) -> Vec<PathBuf> {
        let is_empty = |section| self.entries(section).is_ok_and(|entries| entries.is_empty());
        let mut files: Vec<_> = self.sections.iter().map(|it| it.file.clone()).collect();
        files.retain(|file| {
            file.exists() && self.sections.iter().filter(|it| it.file == *file).all(is_empty)
        });
        files.sort();
        files.dedup();
        files
    }

    /// Why the client does not read the section, if it does not.
    pub fn why_ignored(&self, section: &Section) -> Option<Diagnostic> {
        let root = self.project.as_deref().filter(|_| section.level == Level::Project)?;
        let user = self.sections.last().filter(|_| self.client == Client::Codex)?;
        let level = |root: &Path| {
            self.around(user)["projects"][&*root.to_string_lossy()]["trust_level"].as_str()
        };
        (level(root).or(level(repository_top(root))) != Some("trusted")).then(|| {
            let file = section.file.display();
            Diagnostic::new(format!("Codex does not trust this project, so it ignores {file}"))
                .hint("start Codex here and trust the folder, or connect with --global")
        })
    }

    /// Codex and opencode merge entries of one name, so a project may change just a few keys.
    pub fn amendments(&self, section: &Section, name: &str) -> Map<String, Value> {
        let files = self.rule_files.iter().filter(|it| it.path != section.file);
        let entries =
            files.filter_map(|it| edit::at(&it.value, &section.keys)?.get(name)?.as_object());
        let is_partial = |it: &&Map<_, _>| !it.contains_key("command") && !it.contains_key("url");
        let merges = matches!(self.client, Client::Codex | Client::Opencode);
        entries.filter(|it| merges && is_partial(it)).flat_map(Map::clone).collect()
    }

    /// Whether the user has switched a server off somewhere other than in its entry.
    pub fn is_switched_off(&self, section: &Section, name: &str) -> bool {
        let is_in = |list: &Value| {
            let mut names =
                items(list).filter_map(|it| it.get("serverName").unwrap_or(it).as_str());
            names.any(|it| it == "*" || it.eq_ignore_ascii_case(name))
        };
        let is_left_out =
            |list: &Value| list.as_array().is_some_and(|it| !it.is_empty()) && !is_in(list);
        let arounds = self.sections.iter().map(|section| self.around(section));
        let mut documents = self.rule_files.iter().map(|file| &file.value).chain(arounds);
        let mut elsewhere =
            self.other_projects.values().flat_map(|it| it.disabled_mcp_servers.iter().flatten());
        section.level == Level::User && elsewhere.any(|off| off == name)
            || documents.any(|it| match self.client {
                Client::ClaudeCode => {
                    is_in(&it["disabledMcpServers"])
                        || is_in(&it["deniedMcpServers"])
                        || section.level == Level::Project && is_in(&it["disabledMcpjsonServers"])
                }
                Client::Copilot => is_in(&it["disabledMcpServers"]),
                Client::Gemini => {
                    is_in(&it["mcp"]["excluded"])
                        || is_left_out(&it["mcp"]["allowed"])
                        // The form of `mcp-server-enablement.json`.
                        || it[name.to_lowercase()] == serde_json::json!({"enabled": false})
                }
                _ => false,
            })
    }
}

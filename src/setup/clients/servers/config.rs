//! One client's settings files, each read once.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use serde_json::{Map, Value};

use super::policy::ServerPolicy;
use crate::Diagnostic;
use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::interface::section::{OtherProjects, RuleFile, Section, SettingsLevel};
use crate::setup::edit;
use crate::util::dirs::Dirs;
use crate::util::json::{items, members};

#[derive(Clone)]
pub struct ClientConfig {
    pub client: &'static ClientApp,
    pub dirs: Dirs,
    /// The project's sections, then the user's. kitbag is registered in the first.
    pub sections: Vec<Section>,
    pub project: Option<PathBuf>,
    /// The files with rules and switches for servers, in rising precedence. Some may not exist.
    pub rule_files: Vec<RuleFile>,
    /// The client's other projects, once [`Self::read_other_projects`] has been called.
    pub other_projects: OtherProjects,
    documents: HashMap<PathBuf, Result<Value, Diagnostic>>,
}

impl ClientConfig {
    /// Reads the lists of servers of the user, and of the project with this root.
    pub fn read(client: &'static ClientApp, dirs: &Dirs, project: Option<&Path>) -> Self {
        let sections = client.sections(dirs, project);
        let mut wanted: HashMap<_, Vec<_>> = HashMap::new();
        for section in &sections {
            // Only these parts are parsed, because the rest of a file may be megabytes long.
            let keys = ["inputs"].iter().chain(client.files.keys_beside_servers);
            let beside = keys.map(|key| [section.parent_keys(), &[key.to_string()]].concat());
            let parts = wanted.entry(section.file.clone()).or_default();
            parts.extend(beside.chain([section.keys.clone()]));
        }
        let mut documents = HashMap::new();
        for (file, parts) in wanted {
            let document = edit::read_parts(&file, &parts);
            documents.insert(file, document);
        }
        Self {
            client,
            dirs: dirs.clone(),
            sections,
            project: project.map(Path::to_owned),
            rule_files: Vec::new(),
            other_projects: OtherProjects::new(),
            documents,
        }
    }

    /// Reads the rules that hold in the folder `here`. A file that cannot be read is an error,
    /// since a denial in it would be lost.
    pub fn read_rule_files(&mut self, dirs: &Dirs, here: &Path) -> Result<(), Diagnostic> {
        for (path, level) in self.client.rule_files(dirs, here) {
            let value = edit::read(&path);
            // The client cannot read an administrator's file either if this user cannot.
            let value = if level.is_some() { value? } else { value.unwrap_or_default() };
            self.rule_files.push(RuleFile { path, level, value });
        }
        Ok(())
    }

    /// Uses these texts as the content of their files, where those are files of rules.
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

    /// Gives the same settings with the content that `content_of` gives for each file. `None` makes
    /// a file empty.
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

    /// Reads what the client keeps of its other projects. Pass `with_rules` when servers move into
    /// core, because those projects' rules and switches then matter too.
    pub fn read_other_projects(&mut self, dirs: &Dirs, with_rules: bool) {
        self.other_projects = (self.client.files.all_projects)(dirs);
        self.other_projects
            .retain(|root, _| !self.sections.iter().any(|it| it.keys.contains(root)));
        for project in self.other_projects.values_mut() {
            if !with_rules {
                project.disabled_servers.clear();
                continue;
            }
            for path in project.rule_files.clone() {
                if fs::exists(&path).unwrap_or(false)
                    && !self.rule_files.iter().any(|it| it.path == path)
                {
                    let value = edit::read(&path).unwrap_or_default();
                    self.rule_files.push(RuleFile { path, level: None, value });
                }
            }
        }
    }

    /// Gives the root of the project that the section belongs to. The user's own belong to none.
    pub fn project_of(&self, section: &Section) -> Option<&Path> {
        if section.level == SettingsLevel::User { None } else { self.project.as_deref() }
    }

    /// Gives the object that holds the section, or null.
    pub fn around(&self, section: &Section) -> &Value {
        let document = self.documents.get(&section.file).and_then(|it| it.as_ref().ok());
        document.and_then(|it| edit::at(it, section.parent_keys())).unwrap_or(&Value::Null)
    }

    /// Gives the section's entries by name.
    pub fn entries(&self, section: &Section) -> Result<Map<String, Value>, Diagnostic> {
        let document = self.documents[&section.file].as_ref().map_err(Diagnostic::clone)?;
        match edit::at(document, &section.keys) {
            None | Some(Value::Null) => Ok(Map::new()),
            Some(Value::Object(members)) if section.keys.is_empty() => {
                let is_server = |it: &Value| it["command"].is_string() || it["url"].is_string();
                Ok(members.clone().into_iter().filter(|(_, member)| is_server(member)).collect())
            }
            Some(Value::Object(members)) => {
                let mut servers = members.clone();
                servers.retain(|name, member| {
                    !section.other_members.contains(&name.as_str()) || member["type"].is_string()
                });
                Ok(servers)
            }
            Some(_) => {
                let file = section.file.display();
                let keys = section.keys.join(".");
                Err(Diagnostic::new(format!("{file}: `{keys}` is not an object"))
                    .hint("it should map each server's name to its settings"))
            }
        }
    }

    /// Gives the files that exist and can be read, but have no entry in any section.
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

    /// Says why the client does not read the section, if it does not.
    pub fn why_ignored(&self, section: &Section) -> Option<Diagnostic> {
        if section.level != SettingsLevel::Project {
            return None;
        }
        let root = self.project.as_deref()?;
        let user_settings = self.around(self.sections.last()?);
        (self.client.files.why_untrusted)(&section.file, root, user_settings)
    }

    /// Gives the keys that other files add to a server's entry, in a client that merges entries.
    pub fn amendments(&self, section: &Section, name: &str) -> Map<String, Value> {
        if !self.client.entries.merges_entries {
            return Map::new();
        }
        let files = self.rule_files.iter().filter(|it| it.path != section.file);
        let entries =
            files.filter_map(|it| edit::at(&it.value, &section.keys)?.get(name)?.as_object());
        let is_partial = |it: &&Map<_, _>| !it.contains_key("command") && !it.contains_key("url");
        entries.filter(is_partial).flat_map(Map::clone).collect()
    }

    /// Gives each hook in the files of rules, with its file. A hook has a `matcher`, and its
    /// actions under `hooks`.
    pub fn hooks(&self) -> impl Iterator<Item = (&Path, &Value)> {
        self.rule_files.iter().flat_map(|file| {
            let hooks = members(&file.value["hooks"]).flat_map(|(_, hooks)| items(hooks));
            hooks.map(|hook| (&*file.path, hook))
        })
    }

    /// Gives each of this server's tools that a hook calls, with the hook's file.
    pub fn tools_called_by_hooks(&self, server: &str) -> Vec<(&Path, &str)> {
        let mut called = Vec::new();
        for (file, hook) in self.hooks() {
            for action in items(&hook["hooks"]) {
                if action["type"] == "mcp_tool" && action["server"] == server {
                    called.push((file, action["tool"].as_str().unwrap_or_default()));
                }
            }
        }
        called
    }

    pub fn server_policy(&self) -> ServerPolicy<'_> {
        ServerPolicy::new(&self.rule_files, &self.other_projects)
    }

    /// Tells whether the user has switched a server off somewhere other than in its entry.
    pub fn is_switched_off(&self, section: &Section, name: &str) -> bool {
        let arounds = self.sections.iter().map(|section| self.around(section));
        let mut documents = self.rule_files.iter().map(|file| &file.value).chain(arounds);
        let mut elsewhere = self.other_projects.values().flat_map(|it| &it.disabled_servers);
        let is_switched_off = self.client.entries.is_switched_off;
        section.level == SettingsLevel::User && elsewhere.any(|off| off == name)
            || documents.any(|settings| is_switched_off(settings, name, section.level))
    }
}

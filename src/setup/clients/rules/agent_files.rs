//! The rules about tools in the files of a client's subagents, skills and commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::agent_paths::{AgentPath, agent_paths, unreadable};
use super::front_matter::{self, Field, Insertion, Word};
use super::server_rules::ServerRules;
use crate::Diagnostic;
use crate::harness::{read_text_lossy, real_path};
use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::interface::agents::{AgentFormat, KeyMeaning};
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place, Spelling, as_glob};
use crate::setup::clients::record::ConnectRecord;
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::edit;
use crate::util::dirs::Dirs;

#[derive(Default)]
pub struct AgentFiles(Vec<AgentFile>);

pub struct AgentFile {
    pub path: PathBuf,
    /// The text as it was read.
    original: String,
    /// The text with what has been inserted since.
    text: String,
    pub inserted: Vec<String>,
    is_editable: bool,
}

/// Gives the names to add for a pattern. It is told whether the file takes wildcards, and whether
/// the pattern keeps tools from the agent.
type MoreNames<'a> = dyn Fn(&str, bool, bool) -> Result<Vec<String>, Diagnostic> + 'a;

/// One place where a file names a server's tools.
struct Mention<'a> {
    meaning: KeyMeaning,
    field: &'a Field<'a>,
    word: Word<'a>,
    rule: ClientRule,
}

impl AgentFiles {
    pub fn read(config: &ClientConfig, dirs: &Dirs, here: &Path) -> Result<Self, Diagnostic> {
        let mut files = Vec::new();
        let mut paths = agent_paths(config, dirs, here)?;
        // An earlier `connect` may have been run in another project, whose rules still hold.
        for section in &config.sections {
            for changed in ConnectRecord::read(config, section)?.agent_files {
                let real = real_path(&changed.path);
                if real.is_file() && paths.iter().all(|it| real_path(&it.path) != real) {
                    paths.push(AgentPath { path: changed.path, is_own: true });
                }
            }
        }
        for AgentPath { path, is_own } in paths {
            let is_read_only = fs::metadata(&path).is_ok_and(|it| it.permissions().readonly());
            let exact = edit::text_of(&path).ok();
            let is_editable = is_own && !is_read_only && exact.is_some();
            // A file that is not UTF-8 cannot be edited, but it still counts: a client replaces the
            // bad bytes, and obeys the rest.
            let text = match exact.map_or_else(|| read_text_lossy(&path), Ok) {
                Ok(text) => text,
                Err(error) if is_own => return Err(unreadable(&path, &error)),
                Err(_) => continue,
            };
            let original = text.clone();
            files.push(AgentFile { path, original, text, inserted: Vec::new(), is_editable });
        }
        Ok(Self(files))
    }

    /// Tells whether any file names the server's tools.
    pub fn concern(&self, rules: &ServerRules) -> bool {
        self.0.iter().any(|file| !mentions(&front_matter::fields(&file.text), rules).is_empty())
    }

    /// Says why a file's rules for the server would not hold under kitbag's names, if they would
    /// not. `is_indirect` says that kitbag offers search mode or scripts.
    pub fn obstacle(&self, rules: &ServerRules, is_indirect: bool) -> Option<String> {
        self.0.iter().find_map(|file| {
            let why = file.obstacle(rules, is_indirect)?;
            Some(format!("{} {why}", file.path.display()))
        })
    }

    /// Gives globs of the server's own names for the tools that some file keeps from its agent.
    pub fn limited_tools(&self, rules: &ServerRules) -> Vec<String> {
        let mut globs = Vec::new();
        for file in &self.0 {
            if file.configures_server(rules) {
                globs.push("*".to_owned());
            }
            let fields = front_matter::fields(&file.text);
            for mention in mentions(&fields, rules) {
                if mention.meaning == KeyMeaning::Opaque {
                    globs.push("*".to_owned());
                } else if mention.rule.decision != Decision::Allow {
                    globs.extend(rules.own_pattern(&mention.rule).map(as_glob));
                }
            }
        }
        globs
    }

    /// Gives every rule that keeps a tool from an agent or makes it ask, whichever server the rule
    /// names.
    pub fn denials(&self, client: &ClientApp) -> Vec<ClientRule> {
        let mut rules = Vec::new();
        for field in self.fields() {
            let Some(meaning @ (KeyMeaning::Denials | KeyMeaning::Permissions)) =
                meaning(client, &field)
            else {
                continue;
            };
            for word in field.words() {
                if decision(meaning, &field, &word) == Decision::Deny {
                    rules.push(ClientRule::new(Decision::Deny, word.text.into(), place(client)));
                }
            }
        }
        rules
    }

    /// Tells whether a hook, or another field that is not a plain list, has this name in it.
    pub fn is_in_hook(&self, client: &ClientApp, name: &str) -> bool {
        let mut opaque = self.fields().filter(|it| meaning(client, it) == Some(KeyMeaning::Opaque));
        opaque.any(|field| field.words().iter().any(|word| word.text.contains(name)))
    }

    /// Tells whether a hook in one of the files calls a tool of this server.
    pub fn has_hook_that_calls(&self, server: &str) -> bool {
        let mut hooks = self.fields().filter(|field| field.value().contains("mcp_tool"));
        hooks.any(|field| field.words().iter().any(|word| word.text == server))
    }

    /// Gives the value of each hook, and of each other field that is not a plain list, with its
    /// file.
    pub fn opaque_values(&self, client: &ClientApp) -> Vec<(&Path, &str)> {
        let mut values = Vec::new();
        for file in &self.0 {
            for field in front_matter::fields(&file.text) {
                if meaning(client, &field) == Some(KeyMeaning::Opaque) {
                    values.push((&*file.path, field.value()));
                }
            }
        }
        values
    }

    /// Adds beside each tool's name or pattern the names that `more_names` gives for it. It fails if
    /// a limit cannot get them.
    pub fn add_names(
        &mut self,
        client: &ClientApp,
        more_names: &MoreNames,
    ) -> Result<(), Diagnostic> {
        let takes_globs = place(client).takes_globs;
        for file in &mut self.0 {
            let mut insertions = Vec::new();
            for field in front_matter::fields(&file.text) {
                let meaning = match meaning(client, &field) {
                    None | Some(KeyMeaning::Servers | KeyMeaning::Opaque) => continue,
                    Some(meaning) => meaning,
                };
                let words = field.words();
                for word in &words {
                    let is_limit = decision(meaning, &field, word) == Decision::Deny;
                    let mut names = more_names(word.text, takes_globs, is_limit)?;
                    names.retain(|name| words.iter().all(|present| present.text != name));
                    for name in names {
                        let insertion = match meaning {
                            _ if !file.is_editable => None,
                            KeyMeaning::Permissions => field.member_beside(word, &name),
                            _ => Some(field.item_beside(word, &name)),
                        };
                        if insertion.is_none() && is_limit {
                            let path = file.path.display();
                            let why = format!(
                                "{path} limits `{}`, and kitbag cannot edit that",
                                word.text
                            );
                            return Err(
                                Diagnostic::new(why).hint(format!("name `{name}` there too"))
                            );
                        }
                        insertions.extend(insertion);
                    }
                }
            }
            for Insertion { at, text } in insertions.into_iter().rev() {
                file.text.insert_str(at, &text);
                file.inserted.push(text);
            }
        }
        Ok(())
    }

    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.0.iter().flat_map(|file| front_matter::fields(&file.text))
    }

    /// Adds kitbag's name for each tool beside the server's name for it. The server's name stays,
    /// for whoever shares the file and has no kitbag. `prefix` starts most of kitbag's names, as in
    /// `notes__`.
    pub fn carry(&mut self, rules: &ServerRules, prefix: Option<&str>, warnings: &mut Vec<String>) {
        for file in &mut self.0 {
            let insertions = insertions(&file.text, rules, prefix);
            if !insertions.is_empty() && !file.is_editable {
                warnings.push(format!(
                    "{} approves tools of `{}`, and that was not carried over",
                    file.path.display(),
                    rules.server
                ));
                continue;
            }
            for Insertion { at, text } in insertions.into_iter().rev() {
                file.text.insert_str(at, &text);
                file.inserted.push(text);
            }
        }
    }

    pub fn into_changed(self) -> Vec<AgentFile> {
        self.0.into_iter().filter(|file| !file.inserted.is_empty()).collect()
    }
}

impl AgentFile {
    /// Gives the text to write over `current`, unless the file has been edited since it was read.
    pub fn text_over(&self, current: &str) -> Result<String, Diagnostic> {
        if current == self.original {
            return Ok(self.text.clone());
        }
        let why = Diagnostic::new(format!("{} was edited meanwhile", self.path.display()));
        Err(why.hint("run the command again"))
    }

    fn obstacle(&self, rules: &ServerRules, is_indirect: bool) -> Option<&'static str> {
        if self.configures_server(rules) {
            return Some("has settings of its own for this server");
        }
        let fields = front_matter::fields(&self.text);
        mentions(&fields, rules).iter().find_map(|Mention { meaning, field, word, rule }| {
            match meaning {
                KeyMeaning::Approvals => None,
                KeyMeaning::Servers => Some("gives its agent this server by name"),
                KeyMeaning::Opaque => {
                    Some("names its tools in a hook, or in a form that is not a list")
                }
                _ if is_indirect => {
                    Some("has rules for its tools, whose names search mode and scripts hide")
                }
                _ if !self.is_editable => Some("names its tools, and is not kitbag's to edit"),
                // A list of denials takes no wildcard for a part of a server, which is what a
                // toolkit is of kitbag. Naming each tool would miss those that come later.
                KeyMeaning::Denials if rule.matcher.is_some() => {
                    Some("denies its agent the whole server, which cannot be said of a toolkit")
                }
                KeyMeaning::Permissions if field.member_beside(word, "").is_none() => {
                    Some("has a rule for its tools that is not a line of its own")
                }
                _ => None,
            }
        })
    }

    /// Tells whether the agent is a file of settings that has some for this server.
    fn configures_server(&self, rules: &ServerRules) -> bool {
        let Some(AgentFormat::Toml { servers_key }) = format_of(rules.client) else { return false };
        match edit::parse(&self.path, &self.text) {
            Ok(settings) => settings[servers_key].get(rules.server).is_some(),
            Err(_) => self.text.contains(rules.server),
        }
    }
}

/// Gives the insertions that add kitbag's names to a file, in the order of the text.
fn insertions(text: &str, rules: &ServerRules, prefix: Option<&str>) -> Vec<Insertion> {
    let fields = front_matter::fields(text);
    let mut insertions = Vec::new();
    let mut added = Vec::new();
    // In a map the last rule wins, so a new name is written beside the last rule that matches.
    for Mention { meaning, field, word, rule } in mentions(&fields, rules).into_iter().rev() {
        let present = field.words();
        for name in rules.new_names(&rule, prefix) {
            let name = rules.client.tool_name(rules.kitbag, &name);
            let is_added = added.contains(&(field.key, name.clone()));
            if is_added || present.iter().any(|word| word.text == name) {
                continue;
            }
            if meaning == KeyMeaning::Permissions {
                insertions.extend(field.member_beside(&word, &name));
            } else {
                insertions.push(field.item_beside(&word, &name));
            }
            added.push((field.key, name));
        }
    }
    insertions.sort_by_key(|insertion| insertion.at);
    insertions
}

fn mentions<'a>(fields: &'a [Field<'a>], rules: &ServerRules) -> Vec<Mention<'a>> {
    let all_tools = rules.client.tool_name(rules.server, "*");
    let whole_server = all_tools.trim_end_matches('*').trim_end_matches(['_', '/']);
    let mut mentions = Vec::new();
    for field in fields {
        let Some(meaning) = meaning(rules.client, field) else { continue };
        for word in field.words() {
            let is_whole_server = match meaning {
                KeyMeaning::Servers => word.text == rules.server,
                KeyMeaning::Opaque => word.text.contains(whole_server),
                KeyMeaning::Permissions => false,
                _ => word.text == whole_server,
            };
            let pattern = if is_whole_server { &all_tools } else { word.text };
            let rule = ClientRule::new(
                decision(meaning, field, &word),
                pattern.into(),
                place(rules.client),
            );
            let is_plain_list = !matches!(meaning, KeyMeaning::Servers | KeyMeaning::Opaque);
            if is_whole_server
                || is_plain_list && rules.concerns(&rule) && !rules.covers_kitbag(&rule)
            {
                mentions.push(Mention { meaning, field, word, rule });
            }
        }
    }
    mentions
}

fn meaning(client: &ClientApp, field: &Field) -> Option<KeyMeaning> {
    let Some(AgentFormat::Markdown { keys, .. }) = format_of(client) else { return None };
    if let Some((_, meaning)) = keys.iter().find(|(key, _)| *key == field.key) {
        return Some(*meaning);
    }
    // Text before the first key may be anything, and any list may take its items from a YAML anchor.
    if field.key.is_empty() || field.value().starts_with('&') {
        return Some(KeyMeaning::Opaque);
    }
    None
}

fn format_of(client: &ClientApp) -> Option<AgentFormat> {
    client.agents.as_ref().map(|agents| agents.format)
}

fn decision(meaning: KeyMeaning, field: &Field, word: &Word) -> Decision {
    let value = field.value_of(word).map(|value| value.trim_matches(['"', '\'']));
    match meaning {
        KeyMeaning::Allowlist | KeyMeaning::Approvals | KeyMeaning::Servers => Decision::Allow,
        KeyMeaning::Permissions if matches!(value, Some("true" | "allow")) => Decision::Allow,
        _ => Decision::Deny,
    }
}

/// Makes the place of a rule in front matter. Such a rule is written into the text, so only
/// `takes_globs` has a meaning here.
fn place(client: &ClientApp) -> Place {
    Place {
        file: PathBuf::new(),
        level: None,
        keys: Vec::new(),
        takes_globs: matches!(
            format_of(client),
            Some(AgentFormat::Markdown { takes_globs: true, .. })
        ),
        spell: Rc::new(|name| Spelling::Item(name.into())),
    }
}

//! Carrying the connected clients' rules over to the names that a renamed toolkit's tools get.
//!
//! A rule for the new names is written beside the old one. Only an approval is taken out, since an
//! old limit does no harm, and may hold for another project's toolkit of that name.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::connect::entry::flag_values;
use super::interface::ClientApp;
use super::interface::rule::{Decision, ListedTool, matcher};
use super::interface::rule_reader::texts;
use super::interface::section::{Section, SettingsLevel};
use super::known::ALL_CLIENTS;
use super::projects::known_projects;
use super::record::ConnectRecord;
use super::rules::{AgentFiles, RuleEdits, rules_for};
use super::servers::config::ClientConfig;
use super::servers::policy::ALLOWED;
use super::servers::translate::kitbag_command;
use crate::Diagnostic;
use crate::catalog::looks_hashed;
use crate::harness::{Location, Scope, real_path};
use crate::setup::edit::{SettingsEdit, Transaction};
use crate::setup::rename::names::NameChange;
use crate::util::dirs::Dirs;
use crate::util::json::{items, members};

pub struct ClientRenaming<'a> {
    pub dirs: &'a Dirs,
    /// The harness of the renamed toolkit.
    pub harness: &'a Location,
    /// The root of the project that the command is run in.
    pub here: Option<&'a Path>,
    pub change: &'a NameChange,
}

/// What a rename has done besides renaming.
#[derive(Default)]
pub struct RenameReport {
    /// The clients' files that have got rules for the new names.
    pub client_files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// One entry that starts kitbag, with the rules that hold in one folder.
struct RenamedEntry<'a> {
    change: &'a NameChange,
    /// The entry's section is the first.
    config: ClientConfig,
    name: String,
    written: Value,
}

impl ClientRenaming<'_> {
    /// With no transaction, this only finds out whether every rule can be carried over.
    pub fn run(
        &self,
        mut transaction: Option<&mut Transaction>,
    ) -> Result<RenameReport, Diagnostic> {
        let mut report = RenameReport::default();
        for client in ALL_CLIENTS {
            for project in self.projects(client) {
                let config = ClientConfig::read(client, self.dirs, project.as_deref());
                for section in &config.sections {
                    let entries = config.entries(section).unwrap_or_else(|fault| {
                        let fault = fault.within("any rules there were not carried over");
                        report.warnings.push(fault.to_string());
                        Default::default()
                    });
                    for (name, written) in entries {
                        if kitbag_command(&name, &written)
                            .is_some_and(|(_, args)| self.is_served(&args))
                        {
                            let entry =
                                self.read_entry(client, project.as_deref(), section, name)?;
                            self.follow(&entry, transaction.as_deref_mut(), &mut report)?;
                        }
                    }
                }
            }
        }
        report.client_files.sort();
        report.client_files.dedup();
        report.warnings.sort();
        report.warnings.dedup();
        Ok(report)
    }

    /// Gives the projects in which the client may be served the toolkit. `None` stands for every
    /// other folder.
    fn projects(&self, client: &'static ClientApp) -> Vec<Option<PathBuf>> {
        if self.harness.is_project() {
            return vec![Some(self.harness.base.clone())];
        }
        let mut roots = known_projects(client, self.dirs);
        let here = self.here.map(Path::to_owned).or_else(|| std::env::current_dir().ok());
        roots.extend(here.filter(|here| !roots.contains(here)));
        [None].into_iter().chain(roots.into_iter().filter(|it| it.exists()).map(Some)).collect()
    }

    /// Tells whether a kitbag with these arguments serves the harness.
    fn is_served(&self, args: &[String]) -> bool {
        let named = |flag| {
            let path = Path::new(flag_values(args, flag).next()?);
            let in_home = path.strip_prefix("~").map(|rest| self.dirs.home.join(rest));
            Some(in_home.unwrap_or(path.into()))
        };
        // What a relative path or a variable leads to cannot be told, so it may be the harness.
        let may_be =
            |path: PathBuf, own: &Path| path.is_relative() || real_path(&path).starts_with(own);
        let Location { scope, folder, settings, base } = self.harness;
        match (named("--config"), scope, folder) {
            (config, _, None) => config.is_some_and(|file| may_be(file, &real_path(settings))),
            (Some(_), ..) => false,
            (None, Scope::Core, _) => {
                may_be(named("--core").unwrap_or(self.dirs.core.clone()), base)
            }
            (None, Scope::Project, _) => named("--project").is_none_or(|root| may_be(root, base)),
        }
    }

    /// Reads the files afresh, since following an earlier entry may have changed them.
    fn read_entry(
        &self,
        client: &'static ClientApp,
        project: Option<&Path>,
        section: &Section,
        name: String,
    ) -> Result<RenamedEntry<'_>, Diagnostic> {
        let mut config = ClientConfig::read(client, self.dirs, project);
        config.sections.sort_by_key(|other| other != section);
        config.read_rule_files(self.dirs, project.unwrap_or(&self.dirs.home))?;
        let written = config.entries(section)?.remove(&name).unwrap_or_default();
        Ok(RenamedEntry { change: self.change, config, name, written })
    }

    fn follow(
        &self,
        entry: &RenamedEntry,
        transaction: Option<&mut Transaction>,
        report: &mut RenameReport,
    ) -> Result<(), Diagnostic> {
        let config = &entry.config;
        let here = config.project.as_deref().unwrap_or(&self.dirs.home);
        let mut agent_files = AgentFiles::read(config, self.dirs, here)?;
        entry.check_hooks(&agent_files)?;
        agent_files.add_names(config.client, &|pattern, takes_globs, is_limit| {
            let names = entry.new_names(pattern, takes_globs, is_limit, false)?;
            Ok(names.iter().map(|name| entry.client_name(name)).collect())
        })?;
        let entry_edits = entry.list_edits()?;
        let rule_edits = entry.rule_edits(self.harness.scope, &mut report.warnings)?;
        let Some(transaction) = transaction else { return Ok(()) };

        // `disconnect` takes the new rules out of the files in which `connect` wrote the old ones.
        let mut record = ConnectRecord::read(config, &config.sections[0])?;
        for file in agent_files.into_changed() {
            transaction.rewrite(&file.path, &|current| file.text_over(current))?;
            transaction.back_up(&file.path)?;
            if record.agent_files.iter().any(|changed| changed.path == file.path) {
                record.push_agent_file(&file.path, file.inserted);
            }
            report.client_files.push(file.path);
        }
        let mut write = |file: &Path, edits: &[SettingsEdit]| {
            let changes = transaction.edit(file, edits)?;
            if !changes.is_empty() {
                let backup = transaction.back_up(file)?;
                if record.files.iter().any(|changed| changed.path == file) {
                    record.push(file, backup, changes);
                }
                report.client_files.push(file.into());
            }
            Ok::<_, Diagnostic>(())
        };
        for (file, edits) in by_file(entry_edits) {
            write(&file, &edits)?;
        }
        for (file, edits) in by_file(rule_edits.into_edits()?) {
            write(&file, &edits)?;
        }
        if record.files.is_empty() {
            return Ok(());
        }
        self.follow_in_record(&mut record)?;
        record.save(self.dirs, transaction)
    }

    fn follow_in_record(&self, record: &mut ConnectRecord) -> Result<(), Diagnostic> {
        let NameChange { old, new, is_old_name_in_use, .. } = self.change;
        for replacement in record.replacements.values_mut() {
            if replacement.toolkit == *old && !is_old_name_in_use {
                replacement.toolkit.clone_from(new);
            }
        }
        for patterns in [&mut record.hidden_from_indirect_calls, &mut record.hidden_as_blocked] {
            for pattern in patterns.clone() {
                let renamed = self.change.toolkit_pattern(&pattern)?;
                patterns.extend(renamed.filter(|renamed| !patterns.contains(renamed)));
            }
        }
        Ok(())
    }
}

impl RenamedEntry<'_> {
    fn client_name(&self, exposed: &str) -> String {
        self.config.client.tool_name(&self.name, exposed)
    }

    /// Gives the new exposed names, or a pattern of them, that a rule with this pattern must be
    /// written for. With `must_repeat`, those that it matches already are among them.
    fn new_names(
        &self,
        pattern: &str,
        takes_globs: bool,
        is_limit: bool,
        must_repeat: bool,
    ) -> Result<Vec<String>, Diagnostic> {
        let matches = |pattern: &str, exposed: &str| {
            let name = self.client_name(exposed);
            matcher(pattern).map_or(pattern == name, |glob| glob.is_match(&name))
        };
        for tool in self.change.tools() {
            for [old, new] in tool.successors() {
                if pattern == self.client_name(old) {
                    return Ok(if old == new { Vec::new() } else { vec![new.clone()] });
                }
            }
        }
        let own = pattern.strip_prefix(&self.client_name(""));
        let mut glob = own.and_then(|own| self.change.exposed_pattern(own));
        if let (None, Some([old, new]), Some(head)) =
            (&glob, self.change.prefixes(), pattern.strip_suffix('*'))
        {
            let covers = |start: &str| self.client_name(start).starts_with(head);
            if takes_globs && covers(&old) && (must_repeat || !covers(&new)) {
                glob = Some(format!("{new}*"));
            }
        }
        let may_be_of_kitbag = own.is_some()
            || matcher(pattern).is_some_and(|_| {
                self.client_name("")
                    .starts_with(pattern.split(['*', '?']).next().unwrap_or_default())
            });
        if is_limit
            && may_be_of_kitbag
            && (glob.is_some() || has_word(pattern, &self.change.old))
            && (glob.is_none() || looks_hashed(pattern))
        {
            self.change.require_list(pattern)?;
        }
        let covering = glob.as_ref().filter(|_| takes_globs).map(|glob| self.client_name(glob));
        let mut names = Vec::from_iter(glob);
        for tool in self.change.tools() {
            let [old, new] = &tool.exposed;
            let is_covered = covering.as_ref().is_some_and(|glob| matches(glob, new));
            if old != new
                && (matches(pattern, old)
                    || is_limit && tool.old_names().any(|old| matches(pattern, old)))
                && !is_covered
                && (must_repeat || !matches(pattern, new))
            {
                names.push(new.clone());
            }
        }
        Ok(names)
    }

    /// Fails if a hook names the toolkit's tools and not their new names. Its script may name them
    /// too, so kitbag never rewrites a hook.
    fn check_hooks(&self, agent_files: &AgentFiles) -> Result<(), Diagnostic> {
        let NameChange { old, new, .. } = self.change;
        let client = self.config.client;
        let changed = self.change.tools().iter().flat_map(|tool| tool.successors());
        let changed = changed.filter(|[old, new]| old != new);
        let changed: Vec<_> = changed.collect();
        let would_miss = |text: &str| {
            let without_own_server = text.replace(&client.tool_name(old, ""), "");
            let names_prefix = self.change.prefixes().is_some()
                && (text.contains(&self.name) && has_word(text, old)
                    || without_own_server.contains(&format!("{old}__")) && has_word(text, old));
            let names_tool = changed.iter().any(|[old, _]| has_word(text, old));
            let knows_new =
                has_word(text, new) || changed.iter().any(|[_, new]| has_word(text, new));
            (names_prefix || names_tool) && !knows_new
        };
        let matchers =
            self.config.hooks().filter_map(|(file, it)| Some((file, it["matcher"].as_str()?)));
        let mut hooks = matchers.chain(agent_files.opaque_values(client));
        let mut calls = self.config.tools_called_by_hooks(&self.name).into_iter();
        let found =
            hooks.find(|(_, text)| would_miss(text)).or(calls.find(|(_, tool)| would_miss(tool)));
        let Some((file, _)) = found else { return Ok(()) };
        Err(Diagnostic::new(format!("{} names its tools in a hook, or in a form that kitbag does not rewrite", file.display()))
            .hint(format!("name `{new}` there too, or give the toolkit `\"prefix\": \"{old}\"`, which keeps its tools' names")))
    }

    /// Gives the edits for the lists in the entry itself: its `--hide`, and its filters of tools.
    fn list_edits(&self) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
        let section = &self.config.sections[0];
        let (command, args) = kitbag_command(&self.name, &self.written).unwrap_or_default();
        let mut flags = Vec::new();
        for pattern in flag_values(&args, "--hide") {
            let renamed = self.change.toolkit_pattern(pattern)?;
            for pattern in renamed.map_or_else(|| self.change.missed_by(pattern), |it| vec![it]) {
                if flag_values(&args, "--hide").all(|present| present != pattern) {
                    flags.push(Value::from(format!("--hide={pattern}")));
                }
            }
        }

        let mut edits = Vec::new();
        // An entry may have its command line in an object of its own.
        let nested = members(&self.written)
            .filter(|(key, _)| ["transport", "command"].contains(&key.as_str()));
        let nested = nested.flat_map(|(outer, object)| {
            members(object).map(move |(key, it)| (vec![&**outer, key], it))
        });
        for (keys, value) in
            members(&self.written).map(|(key, it)| (vec![&**key], it)).chain(nested)
        {
            let Some(mut list) = value.as_array().cloned() else { continue };
            if keys.ends_with(&["args"]) || keys == ["command"] {
                list.extend_from_slice(&flags);
            } else if keys[0].to_lowercase().ends_with("tools") {
                for tool in texts(value) {
                    let names = self.new_names(&self.client_name(tool), true, true, false)?;
                    let names: Vec<_> = names
                        .into_iter()
                        .map(Value::from)
                        .filter(|it| !list.contains(it))
                        .collect();
                    list.extend(names);
                }
            }
            let keys = section.keys_to(&[&[&*self.name], &keys[..]].concat());
            edits.push((section.file.clone(), SettingsEdit::set(&keys, list)));
        }
        if !flags.is_empty() {
            edits.extend(self.allowlist_edits([vec![command], args].concat(), &flags)?);
        }
        Ok(edits)
    }

    /// Follows the entry's new flags in each list that allows its exact command.
    fn allowlist_edits(
        &self,
        command: Vec<String>,
        flags: &[Value],
    ) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
        let longer: Vec<_> =
            command.iter().cloned().map(Value::from).chain(flags.iter().cloned()).collect();
        let old = json!({"serverCommand": command});
        let new = json!({"serverCommand": longer});
        let mut edits = Vec::new();
        for file in &self.config.rule_files {
            let list = &file.value[ALLOWED];
            if !items(list).any(|item| *item == old) {
                continue;
            }
            if file.level.is_none() {
                let why = format!(
                    "{} allows kitbag's exact command, which needs another `--hide`",
                    file.path.display()
                );
                return Err(
                    Diagnostic::new(why).hint("have your administrator allow kitbag by its name")
                );
            }
            let list: Vec<_> =
                items(list).map(|item| if *item == old { &new } else { item }).cloned().collect();
            edits.push((file.path.clone(), SettingsEdit::set(&[ALLOWED], list)));
        }
        Ok(edits)
    }

    fn rule_edits(
        &self,
        scope: Scope,
        warnings: &mut Vec<String>,
    ) -> Result<RuleEdits, Diagnostic> {
        let as_listed =
            |exposed: &String| ListedTool { own: exposed.clone(), exposed: None, asks: false };
        let tools: Vec<_> =
            self.change.tools().iter().map(|it| as_listed(&it.exposed[0])).collect();
        let rules = rules_for(&self.config, &self.name, (&self.name, &self.written), &tools);
        let title = self.config.client.title;
        let mut edits = RuleEdits::default();
        for rule in &rules.rules {
            let is_limit = rule.decision != Decision::Allow;
            let takes_globs = rule.place.takes_globs;
            let names =
                self.new_names(&rule.pattern, takes_globs, is_limit, edits.may_override())?;
            if rule.place.level.is_none() && !names.is_empty() {
                let outcome = if is_limit {
                    "is now your own for the new names"
                } else {
                    "was not carried over"
                };
                warnings.push(format!(
                    "an administrator's rule `{}` in {title} {outcome}",
                    rule.pattern
                ));
                if !is_limit {
                    continue;
                }
            }
            for name in &names {
                edits.add(&rule.place, name);
            }
            let own = rule.pattern.strip_prefix(&self.client_name(""));
            let is_of_the_toolkit =
                own.is_some_and(|own| self.change.exposed_pattern(own).is_some());
            if !is_limit && is_of_the_toolkit && !self.change.is_old_name_in_use {
                let reach = if scope == Scope::Core {
                    rule.place.level
                } else {
                    Some(SettingsLevel::Project)
                };
                edits.retire(&rules, rule, reach);
            }
        }
        Ok(edits)
    }
}

fn by_file(edits: Vec<(PathBuf, SettingsEdit)>) -> IndexMap<PathBuf, Vec<SettingsEdit>> {
    let mut files: IndexMap<_, Vec<_>> = IndexMap::new();
    for (file, edit) in edits {
        files.entry(file).or_default().push(edit);
    }
    files
}

/// Tells whether `word` stands in the text, with no letter or digit on either side.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

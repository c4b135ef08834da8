//! Keeps a harness ready to commit: its `.gitignore` hides what is personal, and its `.env.example`
//! names the variables that the shared settings need.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::edit::{self, Transaction, dotenv};
use super::{Editor, template};
use crate::Diagnostic;
use crate::harness::file_names::{ENV_FILE, EXAMPLE_ENV_FILE, LOCAL_ENV_FILE, LOCAL_SETTINGS_FILE};
use crate::harness::{Dotenv, git, is_passed_on, is_secret_name, secret_placeholders};
use crate::util::json::members;

const HEADING: &str = "# `kitbag setup` asks for these values, and shows the comment above each.\n\
                       # This file is committed, so write no value in it.\n";
/// The start of each description that kitbag writes.
const STOCK: &str = "The toolkit `";

/// Tells whether kitbag wrote this description, and not a person.
pub fn is_stock(description: &str) -> bool {
    description.starts_with(STOCK)
}

impl Editor {
    /// Makes git ignore a project's personal files before they exist, so that neither one that is
    /// written by hand nor a teammate's first secret shows up as a change. The same goes for
    /// what Python writes beside a toolkit's source.
    pub fn ignore_personal_files(&self, transaction: &mut Transaction) {
        let Some(folder) = self.location.folder.as_ref().filter(|_| self.location.is_project())
        else {
            return;
        };
        let rules = folder.join(".gitignore");
        let mut names = vec![ENV_FILE, LOCAL_ENV_FILE, LOCAL_SETTINGS_FILE, "__pycache__"];
        names.retain(|name| git::is_tracked(&folder.join(name)) == Ok(false));
        let extend = |text: &str| {
            // A rule that names the file, even to let git see it, is the team's decision.
            let is_named = |name: &str| text.lines().any(|it| it.trim_matches(['!', '/']) == name);
            let lacking = names.iter().filter(|name| !is_named(name));
            Ok(dotenv::appended(text, &lacking.map(|name| format!("{name}\n")).collect::<String>()))
        };
        if !rules.is_symlink()
            && let Err(why) = transaction.rewrite(&rules, &extend)
        {
            tracing::warn!("{}", why.within("git may not ignore your personal files"));
        }
    }

    /// Warns of a link that git would commit, and that leads nowhere in a teammate's clone.
    pub(super) fn warn_if_link_leaves_project(&self, link: &Path, target: &Path) {
        let is_shared = self.location.is_project() && git::is_in_repository(link) == Ok(true);
        if is_shared && !target.starts_with(&self.location.base) {
            tracing::warn!(
                "{} is outside the project, so your teammates will get only a link to it; to share \
                 it, move it in or add its git URL, and to keep it to yourself, use --global",
                target.display()
            );
        }
    }

    /// Adds to `.env.example` the variables that these entries of the shared settings need, by
    /// toolkit. The file only describes, so a failure is no reason to refuse a toolkit.
    pub(super) fn add_to_example(
        &self,
        entries: &[(String, Map<String, Value>)],
        transaction: &mut Transaction,
    ) {
        let Some(folder) = self.location.folder.as_ref().filter(|_| !self.location.is_local())
        else {
            return;
        };
        let from_commands = secret_placeholders(&self.location);
        let mut descriptions = BTreeMap::new();
        for (toolkit, entry) in entries {
            let entry = json!(entry);
            for name in template::unset(&entry, |name| from_commands.contains_key(name)) {
                let is_supplied = name == "PORT" || (is_passed_on(&name) && !is_secret_name(&name));
                if !is_supplied {
                    let description = describe(toolkit, &entry, &name);
                    descriptions.entry(name).or_insert(description);
                }
            }
        }
        if descriptions.is_empty() {
            return;
        }
        let file = folder.join(EXAMPLE_ENV_FILE);
        let extend = |text: &str| {
            let named = Dotenv::parse(text).variables;
            let mut lines = if text.is_empty() { HEADING.to_owned() } else { String::new() };
            for (name, description) in descriptions.iter().filter(|it| !named.contains_key(it.0)) {
                lines += &format!("\n# {description}\n{name}=\n");
            }
            Ok(dotenv::appended(text, &lines))
        };
        // Through a link, the blank values might land in a file of real ones.
        if !file.is_symlink()
            && let Err(why) =
                transaction.rewrite(&file, &extend).and_then(|()| self.unignore(&file, transaction))
        {
            tracing::warn!("{}", why.within(format!("{EXAMPLE_ENV_FILE} is not up to date")));
        }
    }

    /// Takes out of `.env.example` what kitbag wrote there for the `removed` entries, where no other
    /// toolkit of the team's refers to the variable. What a person wrote stays.
    pub fn remove_from_example(&self, removed: &[(String, Value)], transaction: &mut Transaction) {
        let Some(folder) = self.location.folder.as_ref().filter(|_| !self.location.is_local())
        else {
            return;
        };
        let file = folder.join(EXAMPLE_ENV_FILE);
        let in_use = self.referred_variables(&[]);
        let named = template::variables(&json!(removed)).into_iter().map(|(name, _)| name);
        let unused: HashSet<_> = named.filter(|name| !in_use.contains(name)).collect();
        if unused.is_empty() || file.is_symlink() || !file.is_file() {
            return;
        }
        let is_stale = |paragraph: &str| match paragraph.lines().collect::<Vec<_>>()[..] {
            [comment, line] => {
                comment.strip_prefix("# ").is_some_and(is_stock)
                    && line.strip_suffix('=').is_some_and(|name| unused.contains(name))
            }
            _ => false,
        };
        let prune = |text: &str| {
            let paragraphs = text.strip_suffix('\n').unwrap_or(text).split("\n\n");
            let kept: Vec<_> = paragraphs.filter(|paragraph| !is_stale(paragraph)).collect();
            Ok(kept.join("\n\n") + if text.ends_with('\n') { "\n" } else { "" })
        };
        let pruned = transaction.rewrite(&file, &prune).and_then(|()| {
            if edit::text_of(&file)? == HEADING { transaction.discard(&file) } else { Ok(()) }
        });
        if let Err(why) = pruned {
            tracing::warn!("{}", why.within(format!("{EXAMPLE_ENV_FILE} is not up to date")));
        }
    }

    /// Gives a toolkit its new name in the descriptions that kitbag has written in `.env.example`.
    pub(super) fn rename_in_example(&self, old: &str, new: &str, transaction: &mut Transaction) {
        let Some(folder) = &self.location.folder else { return };
        let file = folder.join(EXAMPLE_ENV_FILE);
        let [old, new] = [old, new].map(|name| format!("# {STOCK}{name}`"));
        if file.is_file()
            && !file.is_symlink()
            && let Err(why) = transaction.rewrite(&file, &|text| Ok(text.replace(&old, &new)))
        {
            tracing::warn!("{}", why.within(format!("{EXAMPLE_ENV_FILE} is not up to date")));
        }
    }

    /// Lets git see the example in spite of a rule such as `.env*`, which many projects have.
    fn unignore(&self, example: &Path, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        if !self.location.is_project()
            || !git::is_in_repository(example)?
            || !git::is_ignored(example)?
            || git::is_ignored(&self.location.settings)?
        {
            return Ok(());
        }
        let rule = format!("!{EXAMPLE_ENV_FILE}\n");
        let rules = example.with_file_name(".gitignore");
        transaction.rewrite(&rules, &|text| Ok(dotenv::appended(text, &rule)))
    }
}

/// Says what the toolkit does with the variable, which helps a teammate to find its value.
fn describe(toolkit: &str, entry: &Value, variable: &str) -> String {
    let key_under = |section: &str| {
        let refers = |value: &Value| template::variables(value).iter().any(|it| it.0 == variable);
        members(&entry[section]).find(|(_, value)| refers(value)).map(|(key, _)| key.escape_debug())
    };
    let role = match (key_under("env"), key_under("headers")) {
        (Some(name), _) => format!("gets this as {name}"),
        (_, Some(header)) => format!("sends this in the header {header}"),
        _ => "needs this".to_owned(),
    };
    format!("{STOCK}{toolkit}` {role}.")
}

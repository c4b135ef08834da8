//! The files in which a harness keeps the values that its toolkits were given.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use super::edit::{Transaction, dotenv, has_other_names};
use super::{Draft, secrets, variable_name};
use crate::Diagnostic;
use crate::harness::file_names::{ENV_FILE, LOCAL_ENV_FILE};
use crate::harness::{Dotenv, GivenValue, Location, git, secret_placeholders};
use crate::util::files::link_target;

/// A `.env` and the `.env.local` that wins over it. Neither need exist.
pub struct SecretFiles {
    pub usual: PathBuf,
    pub local: PathBuf,
}

impl SecretFiles {
    /// A lone settings file has no `.env`, so each of its toolkits gets a pair of its own.
    pub fn of(location: &Location, toolkit: &str) -> Self {
        if let (Some(usual), Some(local)) = (location.env(), location.local_env()) {
            return Self { usual, local };
        }
        let name = toolkit.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        Self {
            usual: location.base.join(format!(".env.{name}")),
            local: location.base.join(format!(".env.{name}.local")),
        }
    }

    /// Gives the pair of files in a toolkit's own folder.
    pub fn in_folder(folder: &Path) -> Self {
        Self { usual: folder.join(ENV_FILE), local: folder.join(LOCAL_ENV_FILE) }
    }

    /// Gives both files, in rising precedence.
    pub fn both(&self) -> [&Path; 2] {
        [&self.usual, &self.local]
    }

    /// Gives the file for a new secret. That is the usual file only if git is known not to track it
    /// and it has no other hard link.
    pub fn for_new_secret(&self) -> &Path {
        if has_other_names(&self.usual) {
            return &self.local;
        }
        match git::is_tracked(&link_target(&self.usual)) {
            Ok(false) => &self.usual,
            Ok(true) | Err(_) => &self.local,
        }
    }

    pub fn values(&self) -> BTreeMap<String, String> {
        self.both().into_iter().flat_map(|file| read(file).variables).collect()
    }

    pub fn given_values(&self) -> Vec<GivenValue> {
        self.both().into_iter().flat_map(|file| read(file).given).collect()
    }

    /// Gives the file whose value of the variable wins.
    pub fn holding(&self, variable: &str) -> Option<&Path> {
        self.both().into_iter().rfind(|file| read(file).variables.contains_key(variable))
    }

    /// Removes the comments that mark values as given to these toolkits. A removed toolkit may have
    /// left its values behind, and a new toolkit of the same name was not given them.
    pub fn forget_given_values(
        &self,
        toolkits: &[String],
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        let is_stale = |given: &GivenValue| toolkits.contains(&given.toolkit);
        let is_kept = |line: &&str| !GivenValue::parse(line).is_some_and(|it| is_stale(&it));
        for file in self.both().into_iter().filter(|file| read(file).given.iter().any(is_stale)) {
            transaction
                .rewrite(file, &|text| Ok(text.split_inclusive('\n').filter(is_kept).collect()))?;
        }
        Ok(())
    }

    /// Removes from `.env.local` those of the `unused` variables that kitbag stored there for the
    /// toolkit. Lines that a person wrote stay.
    pub fn remove_given_values(
        &self,
        toolkit: &str,
        unused: &[String],
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        let Dotenv { variables, given, .. } = read(&self.local);
        let mut lines = String::new();
        for mark in given.iter().filter(|it| it.toolkit == toolkit && unused.contains(&it.variable))
        {
            lines += &mark.line();
            lines.extend(variables.get(&mark.variable).map(|it| dotenv::line(&mark.variable, it)));
        }
        if lines.is_empty() {
            return Ok(());
        }
        transaction.rewrite(&self.local, &|text| Ok(dotenv::without(text, &lines)))
    }
}

/// The secrets that are about to be added to one file.
pub(super) struct NewSecrets {
    /// The lines to append to the file.
    pub lines: String,
    /// Every name that has a value in the harness, with that value.
    taken: BTreeMap<String, String>,
    /// The names that the file has. The file gets a line even for a value that the other file of
    /// the pair has too, since a tracked `.env` may change with any pull.
    written: HashSet<String>,
    /// Several toolkits share the file, so each new value gets a comment that names its toolkit.
    is_shared: bool,
}

impl NewSecrets {
    /// Starts on the secrets for `file`, which is one of `files`.
    pub fn new(location: &Location, files: &SecretFiles, file: &Path) -> Self {
        let mut taken = files.values();
        taken.extend(secret_placeholders(location));
        let written = read(file).variables.into_keys().collect();
        Self { lines: String::new(), taken, written, is_shared: location.folder.is_some() }
    }

    /// Takes the secrets out of the draft, and gives the variables that now stand for them. A
    /// variable that has another value is never reused. Nor is an unset one that is `referred` to,
    /// because the entry that refers to it would then act with this toolkit's secret.
    pub fn take_from(&mut self, draft: &mut Draft, referred: &HashSet<String>) -> Vec<String> {
        let mut variables = Vec::new();
        let mut store = |label: &str, secret: &str| {
            let name = self.free_name(&variable_name(&draft.name, label), secret, referred);
            if !variables.contains(&name) {
                if self.is_shared {
                    let mark = GivenValue { variable: name.clone(), toolkit: draft.name.clone() };
                    self.lines += &mark.line();
                }
                variables.push(name.clone());
            }
            self.taken.insert(name.clone(), secret.into());
            if self.written.insert(name.clone()) {
                self.lines += &dotenv::line(&name, secret);
            }
            name
        };
        secrets::extract(&mut draft.entry, &draft.secrets, &mut store);
        secrets::extract(&mut draft.local_entry, &draft.secrets, &mut store);
        variables
    }

    fn free_name(&self, wanted: &str, secret: &str, referred: &HashSet<String>) -> String {
        let is_free = |name: &String| {
            self.taken.get(name).map_or(!referred.contains(name), |value| value == secret)
                && env::var_os(name).is_none_or(|value| value == secret)
        };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        [wanted.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }
}

/// Reads a file as empty if it cannot be read, since that is reported with the harness's faults.
fn read(file: &Path) -> Dotenv {
    Dotenv::read(file).unwrap_or_default()
}

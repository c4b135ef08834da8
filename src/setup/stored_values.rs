//! Storing one value in a harness's secret files, and taking it out again.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::edit::{Transaction, dotenv};
use super::{Editor, SecretFiles};
use crate::Diagnostic;
use crate::harness::{Dotenv, GivenValue, ValuePlace, VariableUse, git};
use crate::util::files::link_target;
use crate::util::json::list;

/// Linux passes no longer variable to a program, counting its name.
pub const MOST_VALUE_BYTES: usize = 127 * 1024;

impl Editor {
    /// Stores a value so that it reaches the toolkits behind `uses`, all of which are this
    /// harness's. Gives the files that hold it.
    pub fn store_value(
        &self,
        (name, value): (&str, &str),
        uses: &[&VariableUse],
        transaction: &mut Transaction,
    ) -> Result<Vec<PathBuf>, Diagnostic> {
        check_value(name, value)?;
        if self.location.folder.is_some() {
            let marks: Vec<_> = uses
                .iter()
                .filter(|it| needs_a_mark(it) && !it.names_anothers_value(uses))
                .map(|it| GivenValue { variable: name.into(), toolkit: it.toolkit.clone() })
                .collect();
            return Ok(vec![write(&self.secret_files(""), (name, value), &marks, transaction)?]);
        }
        if uses.is_empty() {
            return Err(Diagnostic::new(format!("no toolkit takes `{name}`"))
                .cause("beside a lone settings file, each toolkit has a .env of its own")
                .hint(format!("first write ${{{name}}} in an entry")));
        }
        let mut files = Vec::new();
        for VariableUse { toolkit, .. } in uses {
            let file = write(&self.secret_files(toolkit), (name, value), &[], transaction)?;
            self.list_as_env_file(toolkit, &file, transaction)?;
            files.push(file);
        }
        Ok(files)
    }

    /// Takes a variable out of the files that git does not track, with the marks that give it to
    /// toolkits. Gives the files that had it.
    pub fn remove_value(
        &self,
        name: &str,
        transaction: &mut Transaction,
    ) -> Result<Vec<PathBuf>, Diagnostic> {
        let mut toolkits = vec![String::new()];
        if self.location.folder.is_none() {
            toolkits = self.entries()?.into_iter().map(|(toolkit, _)| toolkit).collect();
        }
        let mut changed = Vec::new();
        for files in toolkits.iter().map(|toolkit| self.secret_files(toolkit)) {
            for file in files.both() {
                let Dotenv { variables, damaged, given, .. } = Dotenv::read(file)?;
                let has_it = variables.contains_key(name)
                    || damaged.contains_key(name)
                    || given.iter().any(|mark| mark.variable == name);
                if has_it && !git::is_tracked(&link_target(file))? {
                    transaction.rewrite(file, &|text| dotenv::without_variable(text, name))?;
                    changed.push(file.to_owned());
                }
            }
        }
        Ok(changed)
    }

    /// Makes an entry of a lone settings file read `file`, which stands beside it.
    fn list_as_env_file(
        &self,
        toolkit: &str,
        file: &Path,
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        let entry = self.entries()?.into_iter().find(|(name, _)| name == toolkit);
        let mut listed = list(entry.map_or(Value::Null, |(_, entry)| entry["envFile"].clone()));
        let file_name = json!(file.file_name().unwrap_or_default().to_string_lossy());
        if listed.last() == Some(&file_name) {
            return Ok(());
        }
        // The last file wins.
        listed.retain(|other| *other != file_name);
        listed.push(file_name);
        let edits = self.entry_edits(vec![(toolkit, "envFile", listed.into())])?;
        transaction.edit(&self.location.settings, &edits).map(drop)
    }
}

/// Refuses a value that no program could be given. The error never quotes it.
pub fn check_value(name: &str, value: &str) -> Result<(), Diagnostic> {
    let refused = Diagnostic::new(format!("`{name}` was not set"));
    if value.is_empty() {
        let hint = format!("`kitbag secret remove {name}` takes a value away");
        return Err(refused.cause("the value is empty").hint(hint));
    }
    let hint = "keep it in a file, and set the variable to that file's path";
    if value.len() > MOST_VALUE_BYTES {
        let most = MOST_VALUE_BYTES / 1024;
        return Err(refused.cause(format!("the value is larger than {most} KiB")).hint(hint));
    }
    if value.contains('\0') {
        return Err(refused.cause("a variable cannot hold a NUL character").hint(hint));
    }
    Ok(())
}

/// Tells whether the harness's value reaches the toolkit only if it is marked as given to it. A
/// value in the shell keeps its place in the usual order.
fn needs_a_mark(variable: &VariableUse) -> bool {
    match variable.place {
        _ if !variable.is_referred_to => true,
        Some(ValuePlace::Toolkit) => true,
        Some(ValuePlace::Environment) => !variable.has_value,
        _ => false,
    }
}

fn write(
    files: &SecretFiles,
    (name, value): (&str, &str),
    marks: &[GivenValue],
    transaction: &mut Transaction,
) -> Result<PathBuf, Diagnostic> {
    let local = Dotenv::read(&files.local).unwrap_or_default();
    let is_decided_locally = local.variables.contains_key(name)
        || local.damaged.contains_key(name)
        || local.given.iter().any(|mark| mark.variable == name);
    let file = if is_decided_locally { &*files.local } else { files.for_new_secret() };
    // Adding no lines makes the file private, or fails if that cannot be done.
    transaction.add_secrets(file, "")?;
    let change = |text: &str| dotenv::with_variable(text, (name, value), marks);
    transaction.rewrite(file, &change)?;
    Ok(file.into())
}

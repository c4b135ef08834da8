//! Keeping a client's file from git while it names paths of this machine.
//!
//! The rule goes into the repository's `info/exclude`, which unlike a `.gitignore` is never
//! committed.

use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::{git, real_path};
use crate::setup::edit::{Transaction, dotenv};

/// This comment stands above each rule, and tells it from the user's own.
const MARK: &str = "# `kitbag connect` has written paths of this machine into this file:";

/// Makes git ignore the file, and gives a sentence for the user if git would have staged it. With
/// no transaction, it only gives the sentence.
pub fn exclude(
    file: &Path,
    transaction: Option<&mut Transaction>,
) -> Result<Option<String>, Diagnostic> {
    let Some((rules, lines)) = rule_for(file)? else { return Ok(None) };
    let shown = file.display();
    if git::is_tracked(file)? {
        return Ok(Some(format!(
            "git tracks {shown}, which names paths of this machine: do not commit that, or connect \
             with --portable"
        )));
    }
    if git::is_ignored(file)? {
        return Ok(None);
    }
    if let Some(transaction) = transaction {
        transaction
            .rewrite(&rules, &|text| Ok(dotenv::appended(&text.replace(&lines, ""), &lines)))?;
        if !git::is_ignored(file)? {
            return Ok(Some(format!(
                "{shown} names paths of this machine, and a .gitignore has git take it: do not \
                 commit it, or connect with --portable"
            )));
        }
    }
    Ok(Some(format!(
        "{shown} names paths of this machine, so {} keeps it from git; --portable writes an entry \
         to commit",
        rules.display()
    )))
}

/// Takes out the rule that [`exclude`] has written for the file, if there is one.
pub fn include(file: &Path, transaction: &mut Transaction) -> Result<(), Diagnostic> {
    match rule_for(file) {
        Ok(Some((rules, lines))) if rules.exists() => {
            transaction.rewrite(&rules, &|text| Ok(text.replace(&lines, "")))
        }
        // A repository that cannot be read must not keep a user from disconnecting.
        _ => Ok(()),
    }
}

/// Gives the path of `info/exclude` and the lines for the file, or `None` outside a repository.
fn rule_for(file: &Path) -> Result<Option<(PathBuf, String)>, Diagnostic> {
    let Some((work_tree, rules)) = git::exclude_file(file)? else { return Ok(None) };
    let file = real_path(file);
    let Ok(within) = file.strip_prefix(work_tree) else { return Ok(None) };
    let mut pattern = String::new();
    for character in within.to_string_lossy().chars() {
        if "*?[\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(if character.is_control() { '?' } else { character });
    }
    Ok(Some((rules, format!("{MARK}\n/{pattern}\n"))))
}

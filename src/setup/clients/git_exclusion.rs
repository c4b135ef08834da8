//! Keeping a client's file from git while it names paths of this machine, or is one person's.
//!
//! The rule goes into the repository's `info/exclude`, which unlike a `.gitignore` is never
//! committed.

use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::{git, real_path};
use crate::platform::path_syntax::with_slashes;
use crate::setup::edit::{self, Transaction, dotenv};

/// This comment stands above each rule, and tells it from the user's own.
const MARK: &str = "# `kitbag connect` has written paths of this machine into this file:";
const PERSONAL_MARK: &str = "# This file holds one person's settings:";

/// Makes git ignore the file, and gives a sentence for the user if git would have staged it. With
/// no transaction, it only gives the sentence.
pub fn exclude(
    file: &Path,
    transaction: Option<&mut Transaction>,
) -> Result<Option<String>, Diagnostic> {
    let Some((rules, lines)) = rule_for(file, MARK)? else { return Ok(None) };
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

/// Makes git ignore a file that the client means for one person. The rule stays for good.
pub fn exclude_personal(file: &Path, transaction: &mut Transaction) -> Result<(), Diagnostic> {
    let Some((rules, lines)) = rule_for(file, PERSONAL_MARK)? else { return Ok(()) };
    if git::is_tracked(file)? || git::is_ignored(file)? {
        return Ok(());
    }
    transaction.rewrite(&rules, &|text| Ok(dotenv::appended(&text.replace(&lines, ""), &lines)))
}

/// Tells whether the rule that [`exclude`] writes for the file is there.
pub fn is_excluded(file: &Path) -> bool {
    // A repository that cannot be read must not keep a user from disconnecting.
    let Ok(Some((rules, lines))) = rule_for(file, MARK) else { return false };
    edit::text_of(&rules).is_ok_and(|text| text.contains(&lines))
}

/// Takes out the rule that [`exclude`] has written for the file, and gives a sentence for the user
/// if there is one. With no transaction, it only gives the sentence.
pub fn include(
    file: &Path,
    transaction: Option<&mut Transaction>,
) -> Result<Option<String>, Diagnostic> {
    if !is_excluded(file) {
        return Ok(None);
    }
    let Some((rules, lines)) = rule_for(file, MARK)? else { return Ok(None) };
    if let Some(transaction) = transaction {
        transaction.rewrite(&rules, &|text| Ok(text.replace(&lines, "")))?;
    }
    Ok(Some(format!(
        "{} no longer keeps {} from git, so look at that file before you commit it",
        rules.display(),
        file.display()
    )))
}

/// Gives the path of `info/exclude` and the lines for the file, or `None` outside a repository.
fn rule_for(file: &Path, mark: &str) -> Result<Option<(PathBuf, String)>, Diagnostic> {
    let Some((work_tree, rules)) = git::exclude_file(file)? else { return Ok(None) };
    let file = real_path(file);
    let Ok(within) = file.strip_prefix(work_tree) else { return Ok(None) };
    let mut pattern = String::new();
    for character in with_slashes(within).chars() {
        if "*?[\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(if character.is_control() { '?' } else { character });
    }
    Ok(Some((rules, format!("{mark}\n/{pattern}\n"))))
}

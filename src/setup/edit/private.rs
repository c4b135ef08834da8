//! Keeping a file from git and from the machine's other users.

use std::path::Path;

use ignore::gitignore::GitignoreBuilder;

use super::file::unchangeable;
use crate::Diagnostic;
use crate::harness::git;
use crate::platform::file_status::FileStatus;
use crate::platform::permissions;

/// Tells whether the text of a `.gitignore` hides the file of this name beside it. Those rules win
/// over all others, and they also hold in a repository that is made later.
pub(super) fn hides(rules: &str, name: &str) -> bool {
    let mut builder = GitignoreBuilder::new("");
    for line in rules.lines() {
        // git passes over a pattern that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().is_ok_and(|rules| rules.matched(name, false).is_ignore())
}

/// Tells whether `git add` would take the file, which need not exist yet.
pub(super) fn is_seen_by_git(file: &Path) -> Result<bool, Diagnostic> {
    Ok(git::is_in_repository(file)? && !git::is_ignored(file)?)
}

/// Fails for a file that git tracks, which no rule can make it ignore.
pub fn check_untracked(file: &Path) -> Result<(), Diagnostic> {
    if !git::is_tracked(file)? {
        return Ok(());
    }
    let quoted = shell_words::quote(&file.to_string_lossy()).into_owned();
    Err(Diagnostic::new(format!("git tracks {}, so nothing private can go there", file.display()))
        .hint(format!("run `git rm --cached {quoted}`, which keeps the file, and try again")))
}

/// Tells whether the file has other hard links. Replacing the file would part it from those, and
/// making it private would change their permissions too.
pub fn has_other_names(file: &Path) -> bool {
    FileStatus::of(file).is_ok_and(|status| status.is_file() && status.link_count() > 1)
}

pub(super) fn check_has_one_name(file: &Path) -> Result<(), Diagnostic> {
    if !has_other_names(file) {
        return Ok(());
    }
    let file = file.display();
    Err(Diagnostic::new(format!("{file} has other hard links, so no secret can go there"))
        .hint("replace it with a copy of itself, and try again"))
}

pub(super) fn check_ignored(file: &Path) -> Result<(), Diagnostic> {
    if !is_seen_by_git(file)? {
        return Ok(());
    }
    let rules = file.with_file_name(".gitignore");
    Err(Diagnostic::new(format!("git would commit {}, so it was not written", file.display()))
        .cause(format!("git does not follow the rule for it in {}", rules.display()))
        .hint("git reads no .gitignore that is a link or is in UTF-16: make it a plain UTF-8 file"))
}

/// Takes away the rights of the group and of others, if the file exists.
pub(super) fn restrict_to_owner(file: &Path) -> Result<(), Diagnostic> {
    permissions::restrict_to_owner(file).map_err(|error| unchangeable(file, &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_matches_decides() {
        for rules in [".env", "/.env", ".env*", "*", "!.env\n.env"] {
            assert!(hides(rules, ".env"), "{rules}");
        }
        for rules in ["", "# .env", " .env", ".env/", ".env\n!.env*", "*\n!.e?v", ".env.local"] {
            assert!(!hides(rules, ".env"), "{rules}");
        }
    }
}

//! Checks that secrets cannot leak through git, or to other users of the machine.

use std::path::{Path, PathBuf};

use super::finding::{Finding, Severity};
use crate::harness::file_names::{ENV_FILE, TOOLKIT_FILE};
use crate::harness::{Dotenv, Harnesses, Location, Plan, Sensitive, Verdict, git, read_text_lossy};
use crate::platform::permissions::{command_to_make_private, is_readable_by_everyone};

pub fn check(harnesses: &Harnesses, plan: &Plan) -> Vec<Finding> {
    let mut findings = Vec::new();
    for file in plan.inputs.iter().filter(|file| is_dotenv_with_secrets(file)) {
        let quoted = shell_words::quote(&file.to_string_lossy()).into_owned();
        if would_commit(file, &mut findings) {
            findings.push(Finding::new(
                Severity::Error,
                format!("{} holds secrets, and git does not ignore it", file.display()),
                format!(
                    "add it to .gitignore; if it was committed, run `git rm --cached {quoted}` \
                     and replace the secrets"
                ),
            ));
        }
        if is_readable_by_everyone(file) {
            let message = format!("{} holds secrets, and other users may read it", file.display());
            findings.push(Finding::new(Severity::Warning, message, command_to_make_private(file)));
        }
    }
    if let Some(file) = harnesses.project().and_then(Location::local_settings)
        && would_commit(&file, &mut findings)
    {
        let message = format!("{} is one person's, and git does not ignore it", file.display());
        findings.push(Finding::new(Severity::Warning, message, "add it to .gitignore"));
    }
    for (name, file) in inline_secrets(harnesses, plan) {
        if would_commit(&file, &mut findings) {
            findings.push(Finding::new(
                Severity::Error,
                format!("a secret of `{name}` is in {}, which git does not ignore", file.display()),
                "move it to a .env, and write ${NAME} in its place",
            ));
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok("none was found exposed"));
    }
    findings
}

fn is_dotenv_with_secrets(file: &Path) -> bool {
    if !file.file_name().is_some_and(|name| name.to_string_lossy().contains(ENV_FILE)) {
        return false;
    }
    let variables = Dotenv::read(file).unwrap_or_default().variables;
    let mut sensitive = Sensitive::default();
    for (name, value) in &variables {
        sensitive.stored(name, value);
    }
    sensitive.finish() != Default::default()
}

/// Gives each toolkit whose own entry spells out a secret, with the file that has the entry.
fn inline_secrets<'a>(
    harnesses: &'a Harnesses,
    plan: &'a Plan,
) -> impl Iterator<Item = (&'a str, PathBuf)> {
    plan.entries.iter().filter_map(|entry| {
        let Verdict::Run(spec) = &entry.verdict else { return None };
        let own = spec.folder.as_ref().map(|folder| folder.join(TOOLKIT_FILE));
        let harness = harnesses.locations().find(|location| location.scope == entry.scope)?;
        let spells =
            |file: &PathBuf| read_text_lossy(file).is_ok_and(|it| spec.secrets.mask(&it) != it);
        Some((&*entry.name, own.into_iter().chain([harness.settings.clone()]).find(spells)?))
    })
}

/// Tells whether git tracks the file, or would. A repository that cannot be read is added to
/// `findings`.
fn would_commit(file: &Path, findings: &mut Vec<Finding>) -> bool {
    if !file.exists() {
        return false;
    }
    let answer = match git::is_in_repository(file) {
        Ok(true) => git::is_ignored(file).map(|is_ignored| !is_ignored),
        other => other,
    };
    answer.unwrap_or_else(|fault| {
        let message = format!("git cannot say whether it ignores {}", file.display());
        findings.push(Finding::new(Severity::Warning, message, fault.to_string()));
        false
    })
}

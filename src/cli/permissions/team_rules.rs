//! Asking before a command loosens a rule that the team has committed.

use std::collections::BTreeSet;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure};
use crate::cli::terminal::{output, prompt};
use crate::harness::{Origin, Policy, SECTIONS, Sourced, git, real_path};
use crate::setup::edit;

/// Fails unless the user agrees to change, for everyone, those of the `rules` that git has. Each
/// comes with its toolkit's name, and is stricter than what `command` is about to write.
pub fn confirm_loosening(
    context: &CommandContext,
    rules: &[(&str, Sourced<Policy>)],
    command: &str,
) -> Result<(), CommandFailure> {
    let mut seen = BTreeSet::new();
    let mut is_any_committed = false;
    for (toolkit, Sourced { value, origin }) in rules {
        if seen.insert((toolkit, &origin.file, &origin.pattern)) && is_committed(toolkit, origin) {
            output::note(&format!("Your team has committed `{value}` in {origin}."));
            is_any_committed = true;
        }
    }
    if !is_any_committed || context.yes {
        return Ok(());
    }
    output::note(&format!("`{command} --local` changes it for you alone."));
    let may_ask = !context.json && prompt::is_possible();
    if may_ask && context.confirm("Change the team's settings instead?") {
        return Ok(());
    }
    let why = Diagnostic::new("the team's rule stays as it is");
    Err(CommandFailure::usage(why.hint("add --local for yourself, or --yes for the whole team")))
}

/// Tells whether git's index has a policy where the rule stands. A rule that the user has only just
/// written is their own, even in a file that git tracks.
fn is_committed(toolkit: &str, Origin { file, pattern }: &Origin) -> bool {
    let Some(text) = git::staged_text(&real_path(file)) else { return false };
    let Ok(staged) = edit::parse(file, text.trim_start_matches('\u{feff}')) else { return true };
    // A `toolkit.json` is an entry by itself.
    let mut entries = SECTIONS.iter().map(|section| &staged[section][toolkit]).chain([&staged]);
    entries.any(|entry| !entry["tools"][pattern]["policy"].is_null())
}

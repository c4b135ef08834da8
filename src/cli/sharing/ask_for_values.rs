//! The step of `setup` that asks for the values which toolkits lack, and stores them.

use std::collections::{BTreeSet, HashSet};

use crate::cli::context::{CommandContext, CommandFailure};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::{output, prompt};
use crate::harness::file_names::ENV_FILE;
use crate::harness::{Scope, Urgency, VariableUse};
use crate::setup::{NeededValue, check_value, toolkits_of};

/// A value that is to be stored in one harness.
struct Answer<'a> {
    name: &'a str,
    value: String,
    scope: Scope,
    uses: Vec<&'a VariableUse>,
}

/// The questions that one run of `setup` has put, so that it puts none twice.
#[derive(Default)]
pub struct ValueQuestions {
    /// Each variable's name, with the toolkits that lacked it.
    asked: HashSet<(String, Vec<String>)>,
}

impl ValueQuestions {
    /// Asks for each value that is lacking, and says whether any was stored. Nothing is stored
    /// before the last answer, so that Ctrl-C leaves the files as they were.
    pub fn ask(&mut self, context: &CommandContext) -> Result<bool, CommandFailure> {
        let target = TargetHarness::open(context, false)?;
        let mut values = NeededValue::all(&target.harnesses);
        values.retain(|value| {
            let toolkits = toolkits_of(value.lacking(Urgency::Suggested));
            let question = (value.name.clone(), toolkits.into_iter().map(String::from).collect());
            value.is_worth_asking_for() && self.asked.insert(question)
        });
        if !values.is_empty() {
            output::note("\nThe toolkits need these values. Enter alone skips one.");
        }
        let mut answers = Vec::new();
        for value in &values {
            answers.extend(ask_for(value, &target)?);
        }
        for scope in [Scope::Core, Scope::Project] {
            let answers: Vec<_> = answers.iter().filter(|answer| answer.scope == scope).collect();
            if !answers.is_empty() {
                store(TargetHarness::open(context, scope == Scope::Core)?, &answers)?;
            }
        }
        Ok(!answers.is_empty())
    }
}

/// Gives an answer for each harness whose toolkits lack the value, unless the user skips it.
fn ask_for<'a>(
    needed: &'a NeededValue,
    target: &TargetHarness,
) -> Result<Vec<Answer<'a>>, CommandFailure> {
    let name = needed.name.as_str();
    let lacking = needed.lacking(Urgency::Suggested);
    let mut heading = format!("\n{name}");
    if !lacking.is_empty() {
        heading += &format!(", for {}", toolkits_of(lacking.iter().copied()).join(", "));
    }
    if !needed.is_missing() {
        heading += " (optional)";
    }
    output::note(&heading);
    if let Some(description) = &needed.description {
        output::note(&format!("  {description}"));
    }

    let mut answers = Vec::new();
    let mut typed = None;
    for scope in [Scope::Core, Scope::Project] {
        let uses: Vec<_> = lacking.iter().copied().filter(|it| it.scope == scope).collect();
        let is_for_nobody = lacking.is_empty() && scope == target.editor.location.scope;
        if uses.is_empty() && !is_for_nobody {
            continue;
        }
        let value = if needed.stored_in.contains(&scope) {
            share_stored(needed, &uses, &TargetHarness::open(target.context, scope == Scope::Core)?)
        } else {
            typed.get_or_insert_with(|| read_hidden(name)).clone()
        };
        answers.extend(value.map(|value| Answer { name, value, scope, uses }));
    }
    Ok(answers)
}

fn read_hidden(name: &str) -> Option<String> {
    let read = prompt::hidden(name).and_then(|value| {
        if value.is_empty() {
            return Ok(None);
        }
        check_value(name, &value).map(|()| Some(value))
    });
    read.unwrap_or_else(|why| {
        output::error(&why);
        None
    })
}

/// Offers the value that the harness has under this name to the toolkits that do not get it yet. It
/// may be another service's, so it is neither passed on unasked nor replaced.
fn share_stored(
    needed: &NeededValue,
    uses: &[&VariableUse],
    target: &TargetHarness,
) -> Option<String> {
    let name = &needed.name;
    let others = toolkits_of(needed.uses.iter().filter(|it| it.has_value));
    let owners =
        if others.is_empty() { String::new() } else { format!(" for {}", others.join(", ")) };
    let toolkits = toolkits_of(uses.iter().copied()).join(", ");
    let question = format!("A {name} is stored already{owners}. Give it to {toolkits}?");
    if prompt::confirm(&question, others.is_empty()) {
        return target.editor.secret_files("").values().remove(name);
    }
    let own_file = uses.iter().find_map(|it| it.folder.as_ref()).map(|it| it.join(ENV_FILE));
    let harness = target.editor.location.root();
    output::note(&match own_file.filter(|file| file.starts_with(&harness)) {
        Some(file) => format!("A value of its own can go in {}.", path_text(&file)),
        None => {
            format!(r#"For a value of its own, give it "env": {{"{name}": "${{OTHER_NAME}}"}}."#)
        }
    });
    None
}

fn store(mut target: TargetHarness, answers: &[&Answer]) -> Result<(), CommandFailure> {
    let mut transaction = target.begin("setup")?;
    let mut files = BTreeSet::new();
    for Answer { name, value, uses, .. } in answers {
        let stored = target.editor.store_value((name, value), uses, &mut transaction);
        files.extend(stored.map_err(CommandFailure::usage)?.iter().map(|file| path_text(file)));
    }
    transaction.commit()?;
    let names: Vec<_> = answers.iter().map(|answer| answer.name).collect();
    let files = Vec::from_iter(files).join(" and ");
    output::note(&format!("\nStored {} in {files}.", names.join(", ")));
    Ok(())
}

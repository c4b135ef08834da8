//! `kitbag secret`

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output::{self, BAD, DIM, GOOD, PLAIN};
use crate::cli::terminal::prompt;
use crate::harness::{Dotenv, Location, Scope, ValuePlace, VariableUse, decode};
use crate::setup::{MOST_VALUE_BYTES, NeededValue, check_value, toolkits_of};

const EXAMPLES: &str = "\
Examples:
  kitbag secret list
  kitbag secret set JIRA_TOKEN                 asks for the value, and does not show it
  kitbag secret set SIGNING_KEY < key.pem
  kitbag secret remove JIRA_TOKEN";

/// List, set and remove the values that toolkits need
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Secret {
    #[command(subcommand)]
    action: SecretAction,
    /// Use the core harness, even in a project
    #[arg(long, global = true)]
    global: bool,
}

#[derive(clap::Subcommand)]
enum SecretAction {
    /// Show the variables that the toolkits need and which are set, but never a value
    List,
    /// Store a value, from a hidden prompt or from stdin
    Set {
        /// The variable's name
        name: String,
        /// These are taken only to be refused, since clap's own error would quote the secret.
        #[arg(hide = true)]
        stray_words: Vec<String>,
    },
    /// Delete a stored value
    Remove {
        /// The variable's name
        name: String,
    },
}

impl Secret {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let target = TargetHarness::open(context, self.global)?;
        match self.action {
            SecretAction::List => list(&target),
            SecretAction::Set { name, stray_words } => {
                if name.contains('=') || !stray_words.is_empty() {
                    let why = Diagnostic::new("a value is not taken from the command line")
                        .cause("the shell's history would keep it, and other users can see it")
                        .hint("run `kitbag secret set NAME` alone, or pipe the value into it");
                    return Err(CommandFailure::usage(why));
                }
                set(target_for(target, &name)?, &name).await?;
            }
            SecretAction::Remove { name } => remove(target_for(target, &name)?, &name).await?,
        }
        Ok(Exit::Success)
    }
}

fn list(target: &TargetHarness) {
    let mut values = NeededValue::all(&target.harnesses);
    if target.editor.location.scope == Scope::Core && target.harnesses.project().is_some() {
        for value in &mut values {
            value.uses.retain(|it| it.scope == Scope::Core);
            value.stored_in.retain(|scope| *scope == Scope::Core);
        }
        values.retain(|value| !value.uses.is_empty() || !value.stored_in.is_empty());
    }
    if target.context.json {
        let described = values.iter().map(|value| {
            json!({
                "name": value.name, "set": value.is_set(), "missing": value.is_missing(),
                "from": places_of(value), "toolkits": toolkits_of(&value.uses),
                "description": value.description,
            })
        });
        output::json(&json!({"secrets": described.collect::<Vec<_>>()}));
        return;
    }
    if values.is_empty() {
        output::note("No toolkit needs a value.");
        return;
    }
    let row = |value: &NeededValue| {
        let state = if value.is_missing() {
            (BAD, "missing".to_owned())
        } else if value.is_set() {
            let places: Vec<_> = places_of(value).into_iter().map(words_for).collect();
            (GOOD, format!("set in {}", places.join(" and ")))
        } else {
            (DIM, "optional".to_owned())
        };
        let toolkits = toolkits_of(&value.uses).join(", ");
        let description = value.description.clone().unwrap_or_default();
        [(PLAIN, value.name.clone()), state, (PLAIN, toolkits), (DIM, description)]
    };
    output::table(["NAME", "STATE", "TOOLKITS", "DESCRIPTION"], values.iter().map(row));
}

async fn set(mut target: TargetHarness<'_>, name: &str) -> Result<(), CommandFailure> {
    let value = read_value(&needed(&target, name)).map_err(CommandFailure::usage)?;
    check_value(name, &value).map_err(CommandFailure::usage)?;

    let mut transaction = target.begin(&format!("secret set {name}"))?;
    let scope = target.editor.location.scope;
    let before = needed(&target, name);
    let uses = receivers(&before, &target.editor.location);
    target.trust_if_new(&mut transaction)?;
    let stored = target.editor.store_value((name, &value), &uses, &mut transaction);
    let files = texts_of(&stored.map_err(CommandFailure::usage)?);
    transaction.commit()?;
    hosts::reread(&target.context.dirs, &target.harnesses).await;

    let toolkits = toolkits_of(uses);
    let result = json!({"name": name, "harness": scope, "files": files, "toolkits": toolkits});
    let whom =
        if toolkits.is_empty() { "".into() } else { format!(", for {}", toolkits.join(", ")) };
    target.context.print(result, &format!("Stored {name} in {}{whom}.", files.join(" and ")));
    if before.uses.is_empty() {
        output::note(&format!("No toolkit takes it yet. An entry refers to it as ${{{name}}}."));
    }
    for variable in &needed(&target, name).uses {
        let toolkit = &variable.toolkit;
        match variable.place {
            Some(ValuePlace::Toolkit) if target.editor.location.folder.is_none() => {}
            Some(place) if variable.scope == scope && place != ValuePlace::Harness => {
                let place = words_for(place);
                output::warning(&format!("`{toolkit}` still takes {name} from {place}"));
            }
            None if variable.scope == Scope::Core && scope != Scope::Core => {
                output::note(&format!("`{toolkit}` is in core, and needs it set with --global."));
            }
            None => {
                output::note(&format!("`{toolkit}` does not get it; `kitbag setup` offers that."))
            }
            _ => {}
        }
    }
    Ok(())
}

/// Chooses the toolkits that a new value is meant for. Two toolkits may mean different services'
/// keys by one name, so none gets a value that is more likely another's.
fn receivers<'a>(needed: &'a NeededValue, harness: &Location) -> Vec<&'a VariableUse> {
    let mut uses: Vec<_> = needed.uses.iter().filter(|it| it.scope == harness.scope).collect();
    let takes_from = |it: &VariableUse, place| it.has_value && it.place == Some(place);
    if harness.folder.is_some() && !uses.iter().all(|it| takes_from(it, ValuePlace::Toolkit)) {
        uses.retain(|it| !takes_from(it, ValuePlace::Toolkit));
    }
    // A value that replaces a stored one goes to no folder that did not get the old one.
    if uses.iter().any(|it| takes_from(it, ValuePlace::Harness)) {
        uses.retain(|it| it.is_referred_to || it.place == Some(ValuePlace::Harness));
    }
    let all = uses.clone();
    uses.retain(|it| !it.names_anothers_value(&all));
    uses
}

async fn remove(mut target: TargetHarness<'_>, name: &str) -> Result<(), CommandFailure> {
    let mut transaction = target.begin(&format!("secret remove {name}"))?;
    let removed = target.editor.remove_value(name, &mut transaction);
    let files = texts_of(&removed.map_err(CommandFailure::usage)?);
    transaction.commit()?;
    hosts::reread(&target.context.dirs, &target.harnesses).await;

    let location = &target.editor.location;
    let text = if files.is_empty() {
        format!("No value of {name} was stored for {}.", path_text(&location.root()))
    } else {
        format!("Removed {name} from {}.", files.join(" and "))
    };
    let result = json!({
        "name": name, "harness": location.scope, "files": files, "removed": !files.is_empty(),
    });
    target.context.print(result, &text);

    let after = needed(&target, name);
    if after.stored_in.contains(&location.scope)
        && let Some(file) = target.editor.secret_files("").holding(name)
    {
        output::warning(&format!("git tracks {}, so {name} stays in it", path_text(file)));
    } else if after.stored_in.contains(&Scope::Core) {
        output::note(&format!("Core has a {name} too, which --global removes."));
    }
    for variable in after.uses.iter().filter(|it| it.has_value) {
        if let Some(place) = variable.place.filter(|place| *place != ValuePlace::Harness) {
            let toolkit = &variable.toolkit;
            output::note(&format!("`{toolkit}` takes {name} from {}.", words_for(place)));
        }
    }
    Ok(())
}

/// Checks the name, and chooses the harness for it. That is core if only core's toolkits take the
/// variable, since they never see a project's values.
fn target_for<'a>(
    target: TargetHarness<'a>,
    name: &str,
) -> Result<TargetHarness<'a>, CommandFailure> {
    if !Dotenv::is_name(name) {
        // The word is not quoted, since it may be a value that was typed in the name's place.
        let why = Diagnostic::new("that is no variable's name");
        return Err(CommandFailure::usage(why.hint("use letters, digits and `_`, as in API_KEY")));
    }
    let NeededValue { uses, stored_in, .. } = needed(&target, name);
    let is_only_for_core = !uses.is_empty() && uses.iter().all(|it| it.scope == Scope::Core);
    if target.is_project() && is_only_for_core && !stored_in.contains(&Scope::Project) {
        return TargetHarness::open(target.context, true);
    }
    Ok(target)
}

fn needed(target: &TargetHarness, name: &str) -> NeededValue {
    let found = NeededValue::all(&target.harnesses).into_iter().find(|it| it.name == name);
    let mut needed = found.unwrap_or_default();
    needed.name = name.into();
    needed
}

/// Reads the value from a hidden prompt, or else all of stdin without any byte-order mark and its
/// last line end.
fn read_value(needed: &NeededValue) -> Result<String, Diagnostic> {
    if io::stdin().is_terminal() {
        needed.description.iter().for_each(output::note);
        return prompt::hidden(&needed.name);
    }
    let unreadable = || Diagnostic::new(format!("`{}` was not set", needed.name));
    let mut bytes = Vec::new();
    // This is enough to tell that a value is too long, even in UTF-16.
    let read = io::stdin().take(4 * MOST_VALUE_BYTES as u64).read_to_end(&mut bytes);
    read.map_err(|error| unreadable().cause(error))?;
    let (text, _) = decode(&bytes).map_err(|_| {
        unreadable().cause("the value is not UTF-8 text").hint("encode it first, as with base64")
    })?;
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(line.unwrap_or(&text).to_owned())
}

fn places_of(value: &NeededValue) -> BTreeSet<ValuePlace> {
    if value.uses.is_empty() && value.is_set() {
        return [ValuePlace::Harness].into();
    }
    value.uses.iter().filter(|it| it.has_value).filter_map(|it| it.place).collect()
}

fn words_for(place: ValuePlace) -> &'static str {
    match place {
        ValuePlace::Toolkit => "the toolkit's own file",
        ValuePlace::Environment => "the environment",
        ValuePlace::Command => "kitbag.secrets",
        ValuePlace::Harness => ".env",
    }
}

fn texts_of(files: &[PathBuf]) -> Vec<String> {
    files.iter().map(|file| path_text(file)).collect()
}

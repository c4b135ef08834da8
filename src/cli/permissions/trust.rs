//! `kitbag trust`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::harness::{
    Harnesses, Location, Pending, Preview, Selection, TrustGrant, WaitingChange, real_path,
};
use crate::{Diagnostic, harness};

const COVERS_SEEN: &str = "\nTrust covers your own later changes too. When git brings a change to \
                           what runs, or a looser rule, that waits for `kitbag trust`.";
const COVERS_ALL: &str = "\nThis trust covers all later changes, also those that git brings.";

/// Show what this project would run, or what git has changed, and ask to trust it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag trust\n  kitbag trust --always\n  kitbag trust --revoke\n  kitbag trust --list"
)]
pub struct Trust {
    /// Also trust all later changes, so that none waits after a pull; a plain `kitbag trust` ends
    /// this
    #[arg(long, conflicts_with_all = ["revoke", "list"])]
    always: bool,
    /// Stop trusting this project, or the one at DIR, which need not exist any more
    #[arg(long, value_name = "DIR", conflicts_with = "list")]
    revoke: Option<Option<PathBuf>>,
    /// List the trusted projects
    #[arg(long)]
    list: bool,
}

impl Trust {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let record = harness::Trust::new(&context.dirs);
        match self.revoke {
            Some(Some(root)) => {
                revoke(context, &record, &std::path::absolute(&root).unwrap_or(root))?
            }
            Some(None) => revoke(context, &record, &project(context)?.base)?,
            None if self.list => list(context, &record.list()),
            None if self.always => grant(context, &record, TrustGrant::Always)?,
            None => grant(context, &record, TrustGrant::Seen)?,
        }
        if !self.list
            && let Ok(harnesses) = context.harnesses()
        {
            hosts::reread(&context.dirs, &harnesses).await;
        }
        Ok(Exit::Success)
    }
}

fn project(context: &CommandContext) -> Result<Location, CommandFailure> {
    context.harnesses()?.project().cloned().ok_or_else(|| {
        let why = Diagnostic::new("there is no project harness here");
        CommandFailure::usage(
            why.hint("run this in or below a folder that has .ciri/, without --config"),
        )
    })
}

fn grant(
    context: &CommandContext,
    record: &harness::Trust,
    wanted: TrustGrant,
) -> Result<(), CommandFailure> {
    let project = project(context)?;
    let root = project.base.display();
    if !project.root().is_dir() {
        return Err(CommandFailure::usage(Diagnostic::new(format!(
            "{root} has no .ciri/ to trust"
        ))));
    }
    let commit = Pending::at_current_commit(&project.base);
    let toolkits = harness::preview(&project).map_err(CommandFailure::usage)?;
    let secrets = harness::preview_secrets(&project);
    let standing = record.standing(&project.base)?;
    let is_trusted = standing.allows_run(false);
    let mut pending = Pending::default();
    if standing.grant == TrustGrant::Seen
        || (standing.grant == TrustGrant::Named && !standing.is_first_use)
    {
        pending = find_pending(context, &project)?;
    }

    if !is_trusted || pending.changes.is_empty() {
        describe(&project, &toolkits, &secrets);
    }
    describe_changes(&pending.changes);
    output::note(if wanted == TrustGrant::Always { COVERS_ALL } else { COVERS_SEEN });
    let question = if wanted == TrustGrant::Always && standing.grant != wanted {
        Some(("Trust this project, whatever it holds later?", "is not trusted always"))
    } else if !is_trusted {
        Some(("Trust this project?", "stays untrusted"))
    } else if !pending.changes.is_empty() {
        Some(("Trust these changes?", "has changes that stay untrusted"))
    } else {
        None
    };
    if let Some((question, refusal)) = question
        && !context.confirm(question)
    {
        let refused = Diagnostic::new(format!("{root} {refusal}"));
        return Err(refused.hint("answer `y`, or pass --yes").into());
    }

    if standing.grant == TrustGrant::Seen || wanted == TrustGrant::Always {
        record.accept(&project.base, &pending, wanted)?;
    } else {
        accept_as_it_is(context, record, &project, &commit)?;
    }
    let mut result = json!({"project": root.to_string(), "trusted": true, "toolkits": toolkits});
    if !secrets.is_empty() {
        result["secrets"] = json!(secrets);
    }
    if !pending.changes.is_empty() {
        result["changes"] = pending.changes.iter().map(change_as_json).collect();
    }
    if wanted == TrustGrant::Always {
        result["always"] = true.into();
    }
    context.print(result, &format!("{root} is trusted."));
    Ok(())
}

/// Returns the changes that wait for trust, also those in toolkits that are disabled here.
fn find_pending(context: &CommandContext, project: &Location) -> Result<Pending, CommandFailure> {
    let core = context.harnesses()?.locations().next().and_then(|core| core.folder.clone());
    let selection = Selection { core, project: Some(project.base.clone()), config: None };
    let mut harnesses =
        Harnesses::locate(&selection, &context.dirs).map_err(CommandFailure::usage)?;
    let mut pending = harnesses.read().pending;
    pending.include(harnesses.read_shared().pending);
    Ok(pending)
}

/// Records all that a project holds as seen. `commit` is where the project stood when it was shown,
/// and it must not have moved since.
fn accept_as_it_is(
    context: &CommandContext,
    record: &harness::Trust,
    project: &Location,
    commit: &Pending,
) -> Result<(), CommandFailure> {
    if Pending::at_current_commit(&project.base).heads != commit.heads {
        let why = Diagnostic::new("git has moved the project on since it was shown");
        return Err(why.hint("run `kitbag trust` again").into());
    }
    record.accept(&project.base, commit, TrustGrant::Seen)?;
    // Submodules and uncommitted files are not in that commit, so they are accepted in a second
    // step.
    Ok(record.accept(&project.base, &find_pending(context, project)?, TrustGrant::Seen)?)
}

/// Prints the changes that wait. Every line of a file is indented, so that none can pass for
/// kitbag's own words.
fn describe_changes(changes: &[WaitingChange]) {
    if !changes.is_empty() {
        output::note("These changes wait for your trust:");
    }
    for change in changes {
        output::note(&format!("\n  {} {}.", change.title(), change.origin));
        for toolkit in &change.toolkits {
            output::note(&format!("  It bears on the toolkit `{}`.", toolkit.escape_debug()));
        }
        for line in change.difference() {
            output::note(&format!("    {line}"));
        }
    }
}

fn change_as_json(change: &WaitingChange) -> Value {
    json!({
        "file": change.file(),
        "part": Some(change.part()).filter(|part| !part.is_empty()),
        "toolkits": change.toolkits,
        "difference": change.difference().join("\n"),
    })
}

/// Prints what the project would run. It goes to stderr, as the question that follows it does.
fn describe(project: &Location, toolkits: &[Preview], secrets: &[Preview]) {
    let root = project.base.display();
    let (toolkits, others): (Vec<_>, Vec<_>) = toolkits.iter().partition(|it| it.runs);
    output::note(&match toolkits[..] {
        [] => format!("{root} has no toolkits yet."),
        _ => format!("{root} has these toolkits, which would run with your permissions:"),
    });
    toolkits.into_iter().for_each(print);
    if !others.is_empty() {
        output::note("\nThese entries have only settings, and run nothing:");
        others.into_iter().for_each(print);
    }
    if !secrets.is_empty() {
        output::note("\nIt gets these secrets from commands, which would run outside any sandbox:");
        secrets.iter().for_each(print);
    }
}

/// Prints one toolkit or secret. Every line of a command is indented, so that none can pass for
/// kitbag's own words.
fn print(Preview { name, actions, .. }: &Preview) {
    output::note(&format!("\n  {}", name.replace('\n', "\\n")));
    for line in actions.iter().flat_map(|action| action.lines()) {
        output::note(&format!("    {line}"));
    }
}

fn revoke(
    context: &CommandContext,
    record: &harness::Trust,
    root: &Path,
) -> Result<(), Diagnostic> {
    let state = if record.revoke(root)? { "is no longer" } else { "was not" };
    let root = real_path(root).display().to_string();
    context.print(json!({"project": root, "trusted": false}), &format!("{root} {state} trusted."));
    Ok(())
}

fn list(context: &CommandContext, roots: &[PathBuf]) {
    match roots {
        _ if context.json => output::json(&json!({"projects": roots})),
        [] => output::note("No project is trusted."),
        _ => {
            for root in roots {
                output::line(&root.display());
            }
        }
    }
}

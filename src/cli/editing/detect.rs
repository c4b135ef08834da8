//! `kitbag sync --detect`

use serde_json::{Value, json};

use super::target::{TargetHarness, path_text};
use crate::cli::context::{CommandContext, CommandFailure};
use crate::cli::terminal::output::{self, DIM, PLAIN};
use crate::setup::detect::{self, Detection, Proposal};

/// Proposes toolkits for the project, and adds them if the user agrees. Returns what `--json` says
/// of each.
pub async fn propose(context: &CommandContext) -> Result<Vec<Value>, CommandFailure> {
    let target = TargetHarness::open(context, false)?;
    target.require_trust()?;
    let here = target.here();
    let detection = detect::detect(&target.harnesses, &target.plan, &context.dirs, &here).await;
    let Detection { project, proposals, notes, .. } = detection.map_err(CommandFailure::usage)?;
    notes.iter().for_each(output::warning);
    if proposals.is_empty() {
        output::note("Found nothing new to propose a toolkit for.");
        return Ok(Vec::new());
    }

    print(&proposals, context.json);
    let added = context.confirm("Add these toolkits?");
    let described = proposals.iter().map(|Proposal { draft, reason, runs, needs, .. }| {
        json!({"name": draft.name, "reason": reason, "runs": runs, "needs": needs, "added": added})
    });
    let described = described.collect();
    if added {
        let mut in_project = context.clone();
        in_project.selection.project = Some(project.base);
        let target =
            if target.is_project() { target } else { TargetHarness::locate(&in_project, false)? };
        add(proposals, target)?;
    } else {
        output::note("Nothing was added. With --yes, they are added without asking.");
    }
    Ok(described)
}

fn add(proposals: Vec<Proposal>, mut target: TargetHarness) -> Result<(), CommandFailure> {
    let (drafts, needs): (Vec<_>, Vec<_>) =
        proposals.into_iter().map(|it| (it.draft, it.needs)).unzip();
    let names: Vec<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
    let mut transaction = target.begin("sync --detect")?;
    target.trust_if_new(&mut transaction)?;
    target.editor.add(drafts, &mut transaction).map_err(CommandFailure::usage)?;
    transaction.commit()?;
    for (name, needs) in names.iter().zip(needs).filter(|(_, needs)| !needs.is_empty()) {
        let needs = needs.join(" and ");
        let file = path_text(&target.editor.secrets_file(name));
        output::warning(&format!(
            "`{name}` is disabled: set {needs} in {file}, then run `kitbag enable {name}`"
        ));
    }
    Ok(())
}

/// Prints the proposals. With `--json` they go to stderr: stdout is for the result, but the user
/// must still see what they are asked about.
fn print(proposals: &[Proposal], to_stderr: bool) {
    if to_stderr {
        for Proposal { draft, reason, runs, .. } in proposals {
            output::note(&format!("{}: {reason}; runs {runs}", draft.name));
        }
        return;
    }
    let row = |proposal: &Proposal| {
        [
            (PLAIN, proposal.draft.name.clone()),
            (PLAIN, proposal.reason.clone()),
            (DIM, proposal.runs.to_owned()),
        ]
    };
    output::table(["TOOLKIT", "BECAUSE", "RUNS"], proposals.iter().map(row));
}

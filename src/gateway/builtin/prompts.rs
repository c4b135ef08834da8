//! The prompts `sync` and `build_toolkit`.

use serde::Deserialize;

use super::add::{host_harnesses, project_folder};
use crate::Diagnostic;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::Json;
use crate::mcp::caller::{Client, View};
use crate::setup::addition::HarnessesAsRead;
use crate::setup::detect::{Detection, Proposal};

/// Claude Code gives each argument of a prompt one word and drops the rest, but it shows the model
/// the whole command.
const MAY_BE_CUT: &str = "If I typed more words after the command, go by all of them.";

#[derive(Deserialize)]
pub struct SyncArguments {
    name: Option<String>,
    /// In a client that gives each argument one word, this tells a sentence that begins with a
    /// toolkit's name from that name alone.
    request: Option<String>,
}

#[derive(Deserialize)]
pub struct BuildArguments {
    need: Option<String>,
}

/// Syncs, unless the arguments are words other than a toolkit's name. Those are a request for
/// toolkits.
pub async fn sync(toolkits: &Toolkits, arguments: &SyncArguments, client: &Client) -> String {
    let words = [&arguments.name, &arguments.request].into_iter().filter_map(filled);
    let words = words.collect::<Vec<_>>().join(" ");
    if words.is_empty() {
        return synced(toolkits, None, client).await;
    }
    // The files are read now, since the toolkit may have been made a moment ago.
    let harnesses = host_harnesses(toolkits).await;
    let mut names: Vec<_> = harnesses.plan.entries.iter().map(|it| it.name.as_str()).collect();
    names.retain(|name| toolkits.knows_of(name, client));
    if names.contains(&words.as_str()) {
        return synced(toolkits, Some(&words), client).await;
    }
    let present = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let steps = steps_for_request(&harnesses, client).await;
    format!(
        "I have a request about my toolkits, the MCP servers that kitbag runs: {words}\n\
         {MAY_BE_CUT}\n\nThe toolkits that I have: {present}. If I have only misspelt one of these \
         names, call kitbag__sync with it.\n\n{steps}"
    )
}

async fn synced(toolkits: &Toolkits, name: Option<&str>, client: &Client) -> String {
    let report = Json::of(&toolkits.sync(name, client).await);
    let notice = toolkits.untrusted_notice().unwrap_or_default();
    format!(
        "kitbag has synced its toolkits. Tell me in brief what changed and what failed.\n\n{}\n\n{notice}",
        report.text()
    )
}

async fn steps_for_request(harnesses: &HarnessesAsRead, client: &Client) -> String {
    let view = &client.view;
    // What the host's project holds is no business of a client that is held to a profile.
    if view.profile.is_some() {
        return "This client is held to a profile, so it cannot add toolkits. Tell me that whoever \
                runs the host can, with `kitbag sync --detect`, `kitbag add` or `kitbag new`."
            .into();
    }
    let found = match detect(harnesses, view).await {
        Ok(detection) => describe(&detection, view),
        Err(why) => format!("kitbag could not look at the project's stack: {why}"),
    };
    let add = if view.builder {
        "call kitbag__add with its name there, npm:PACKAGE, pypi:PACKAGE or its URL as `source`"
    } else {
        "run `kitbag add SOURCE` once I agree, with its name there, npm:PACKAGE, pypi:PACKAGE or \
         its URL"
    };
    format!(
        "{found}\n\nFor any other service, look for a server in the MCP Registry with `kitbag find \
         WORDS` in a shell, and {add}. Do not read the project's `.env` files, and never ask me for \
         a secret's value: kitbag hands each toolkit its own.\n\n\
         If there is no such server, build a toolkit:\n\n{}",
        build_steps(view)
    )
}

async fn detect(harnesses: &HarnessesAsRead, view: &View) -> Result<Detection, Diagnostic> {
    harnesses.detect(&project_folder(harnesses, view)?).await
}

fn describe(Detection { project, proposals, notes, .. }: &Detection, view: &View) -> String {
    let root = project.base.display();
    let mut text = if proposals.is_empty() {
        format!("kitbag has looked at the stack in {root}, and has no new toolkit to propose.")
    } else if view.builder {
        format!(
            "kitbag has detected these toolkits for the stack in {root}. For each that my request \
             calls for, call kitbag__add with its `source`. kitbag will ask me to approve it."
        )
    } else {
        format!(
            "kitbag has detected these toolkits for the stack in {root}. Once I agree, add them all \
             with `kitbag sync --detect --yes` in a shell there. `kitbag remove NAME` takes one out."
        )
    };
    for Proposal { draft, reason, runs, needs, .. } in proposals {
        text += &format!("\n- source `{}`: {reason}. It runs {runs}.", draft.name);
        if !needs.is_empty() {
            text += &format!(" It stays disabled until I set {}.", needs.join(" and "));
        }
    }
    if !notes.is_empty() {
        text += &format!("\n\nIt has also noticed:\n- {}", notes.join("\n- "));
    }
    text
}

pub fn build_toolkit(arguments: &BuildArguments, view: &View) -> String {
    let need = match filled(&arguments.need) {
        Some(need) => format!("{need}\n{MAY_BE_CUT}"),
        None => "(ask me, unless our conversation has already said)".to_owned(),
    };
    format!("Build a kitbag toolkit for this need: {need}\n\n{}", build_steps(view))
}

fn build_steps(view: &View) -> String {
    let scaffold = if view.builder {
        "Call kitbag__new with a short name and a language."
    } else {
        "In a shell, run `kitbag new NAME` with a short name, and --python, --node or --typescript."
    };
    include_str!("build_toolkit.md").replace("{scaffold}", scaffold)
}

/// Returns an argument's text, if it has any. Clients send an unfilled argument as empty text.
fn filled(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

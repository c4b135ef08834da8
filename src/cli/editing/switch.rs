//! `kitbag enable` and `kitbag disable`

use serde_json::json;

use super::target::{TargetHarness, path_text};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::harness::Verdict;
use crate::setup::{Editor, edit::SettingsEdit};

#[derive(clap::Args)]
pub struct Switch {
    name: String,
    /// Change the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Change it for yourself alone, in settings.local.json
    #[arg(long)]
    local: bool,
}

impl Switch {
    pub async fn run(self, context: &CommandContext, on: bool) -> CommandResult {
        let name = &self.name;
        let mut target = TargetHarness::open_at(context, self.global, self.local)?;
        let state = if on { "enabled" } else { "disabled" };
        let command = format!("{} {name}", if on { "enable" } else { "disable" });
        let mut transaction = target.begin(&command)?;
        target.follow_toolkit(name)?;
        let changed = is_on(&target, name)? != Some(on);
        if changed {
            target.editor.ignore_if_local(&mut transaction)?;
            let edits = edits(&target.editor, name, on).map_err(CommandFailure::usage)?;
            transaction
                .edit(&target.editor.location.settings, &edits)
                .map_err(CommandFailure::usage)?;
        }
        let target = TargetHarness::open(context, self.global)?;
        if is_on(&target, name)? == Some(!on) {
            let why = Diagnostic::new(format!("`{name}` cannot be {state}"));
            if !self.local && self.has_local_entry(context) {
                let why = why.cause("settings.local.json decides it").hint("add --local");
                return Err(CommandFailure::usage(why));
            }
            let why = why
                .cause("two toolkits of this harness have that name")
                .hint(format!("rename one, in {}", path_text(&target.editor.location.settings)));
            return Err(CommandFailure::usage(why));
        }
        transaction.commit()?;
        if !on {
            hosts::reread(&context.dirs, &target.harnesses).await;
        }

        let harness = target.editor.location.scope;
        let since = if changed { "now" } else { "already" };
        let result = json!({"name": name, "harness": harness, "enabled": on, "changed": changed});
        context.print(result, &format!("`{name}` is {since} {state}."));
        match &target.toolkit(name)?[0].verdict {
            Verdict::Broken(why) => output::warning(why),
            Verdict::Shadowed => output::warning("it is shadowed by one in core: see --global"),
            _ => {}
        }
        Ok(Exit::Success)
    }

    fn has_local_entry(&self, context: &CommandContext) -> bool {
        let Ok(local) = TargetHarness::open_at(context, self.global, true) else { return false };
        local.editor.entries().iter().flatten().any(|(name, _)| *name == self.name)
    }
}

/// Returns the edits that set whichever of `enabled`, `disabled` and `isActive` the entry has, or
/// else `enabled`.
fn edits(editor: &Editor, name: &str, on: bool) -> Result<Vec<SettingsEdit>, Diagnostic> {
    let entry = editor.entries()?.into_iter().find(|it| it.0 == name).unwrap_or_default().1;
    let mut members = vec![
        (name, "enabled", json!(on)),
        (name, "disabled", json!(!on)),
        (name, "isActive", json!(on)),
    ];
    members.retain(|(_, key, _)| entry.get(key).is_some());
    if members.is_empty() {
        members.push((name, "enabled", json!(on)));
    }
    editor.entry_edits(members)
}

/// Says whether the toolkit is enabled. That is unknown for one that is broken, shadowed or
/// untrusted.
fn is_on(target: &TargetHarness, name: &str) -> Result<Option<bool>, CommandFailure> {
    Ok(match target.toolkit(name)?[0].verdict {
        Verdict::Run(_) => Some(true),
        Verdict::Disabled => Some(false),
        Verdict::Broken(_) | Verdict::Shadowed | Verdict::Untrusted => None,
    })
}

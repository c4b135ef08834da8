//! `kitbag enable` and `kitbag disable`

use serde_json::json;

use super::target::{TargetHarness, path_text};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::harness::{DISABLED_CORE, Entry, Scope, Verdict};
use crate::setup::Editor;
use crate::setup::edit::{self, SettingsEdit, Transaction};
use crate::util::json::list;

#[derive(clap::Args)]
pub struct Switch {
    /// The toolkit's name
    name: String,
    /// Change the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Make the change for yourself alone, in settings.local.json; in a project, this works on a
    /// core toolkit too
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
        if self.is_for_core_toolkit(&target, on) {
            return switch_core_toolkit(target, transaction, name, on).await;
        }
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
            Verdict::Shadowed => {
                output::warning("it is shadowed by one in core: see --global, or `disable --local`")
            }
            _ => {}
        }
        Ok(Exit::Success)
    }

    /// Tells whether the command means a core toolkit, in this project alone. `disable --local` takes
    /// out core's toolkit before the project's own of that name, and `enable` goes the other way.
    fn is_for_core_toolkit(&self, target: &TargetHarness, on: bool) -> bool {
        let plan = &target.plan;
        let named = || plan.entries.iter().filter(|entry| entry.name == self.name);
        if !target.is_project() || !named().any(|entry| entry.scope == Scope::Core) {
            return false;
        }
        let own = named().find(|it| it.scope == Scope::Project && it.verdict != Verdict::Shadowed);
        match (on, own) {
            (false, _) => self.local && own.is_none(),
            (true, Some(own)) => self.local && own.verdict != Verdict::Disabled,
            (true, None) if plan.disabled_core.contains(&self.name) => true,
            (true, None) => self.local && named().all(|entry| entry.scope == Scope::Core),
        }
    }

    fn has_local_entry(&self, context: &CommandContext) -> bool {
        let Ok(local) = TargetHarness::open_at(context, self.global, true) else { return false };
        local.editor.entries().iter().flatten().any(|(name, _)| *name == self.name)
    }
}

/// Takes a core toolkit out of the project, or lets it back in, through the local settings.
async fn switch_core_toolkit(
    mut target: TargetHarness<'_>,
    mut transaction: Transaction,
    name: &str,
    on: bool,
) -> CommandResult {
    let file = target.local_settings()?;
    let settings = edit::read(&file).map_err(CommandFailure::usage)?;
    let keys = ["kitbag", DISABLED_CORE];
    let mut names = list(edit::at(&settings, &keys).cloned().unwrap_or_default());
    let changed = names.contains(&json!(name)) == on;
    if changed {
        names.retain(|listed| listed != name);
        if !on {
            names.push(json!(name));
        }
        let edit = if names.is_empty() {
            SettingsEdit::remove(&keys)
        } else {
            SettingsEdit::set(&keys, names)
        };
        target.trust_if_new(&mut transaction)?;
        transaction.ignore(&file)?;
        transaction.edit(&file, &[edit]).map_err(CommandFailure::usage)?;
    }
    transaction.commit()?;
    hosts::reread(&target.context.dirs, &target.harnesses).await;

    let since = if changed { "now" } else { "already" };
    let state = if on { "enabled" } else { "disabled" };
    let result = json!({"name": name, "harness": Scope::Core, "enabled": on, "changed": changed});
    let text = format!("The core toolkit `{name}` is {since} {state} in this project, for you.");
    target.context.print(result, &text);
    let plan = target.harnesses.read();
    match plan.entries.iter().find(|entry| entry.name == name) {
        Some(Entry {
            scope: Scope::Project,
            verdict: Verdict::Run(_) | Verdict::Broken(_),
            ..
        }) => {
            output::note(&format!("The project's own `{name}` runs in its place."));
        }
        Some(Entry { verdict: Verdict::Disabled, .. }) if on => {
            output::warning("core has it disabled everywhere: see --global");
        }
        _ => {}
    }
    Ok(Exit::Success)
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

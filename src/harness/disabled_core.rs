//! Takes core toolkits out of one project, for the person whose local settings name them.

use super::entry::context::HarnessContext;
use super::settings::SettingsFile;
use super::settings::keys::DISABLED_CORE;
use super::{Entry, Plan, Scope, Verdict};

/// Disables the core toolkits that a project's settings name. At this point `plan` has only core's
/// toolkits.
pub fn disable(context: &HarnessContext, settings: &SettingsFile, plan: &mut Plan) {
    let Some(node) = settings.options.as_ref().and_then(|it| it.get(DISABLED_CORE)) else { return };
    // In the team's file, the option would let a project put its own toolkit in the place of one
    // that the user has chosen.
    let location = context.location;
    if !location.is_project() || location.local_settings().as_ref() != Some(&node.origin.file) {
        let problem = format!("`{DISABLED_CORE}` counts only in a project's settings.local.json");
        plan.warnings.push(node.remark(problem));
        return;
    }
    let names = node.texts();
    for entry in plan.entries.iter_mut().filter(|it| it.verdict != Verdict::Shadowed) {
        match &names {
            Ok(names) if names.contains(&entry.name) => {
                entry.verdict = Verdict::Disabled;
                plan.disabled_core.push(entry.name.clone());
            }
            Ok(_) => {}
            Err(_) if entry.verdict == Verdict::Disabled => {}
            // A list that cannot be read may name any of them.
            Err(fault) => entry.verdict = Verdict::Broken(fault.clone()),
        }
    }
}

/// Puts each disabled core toolkit behind the project's own of that name, if there is one, since a
/// name belongs to its first entry.
pub fn give_way(plan: &mut Plan) {
    for name in &plan.disabled_core {
        let is_own = |it: &Entry| it.scope == Scope::Project && it.verdict != Verdict::Shadowed;
        if !plan.entries.iter().any(|entry| entry.name == *name && is_own(entry)) {
            continue;
        }
        let mut core: Vec<_> =
            plan.entries.extract_if(.., |it| it.scope == Scope::Core && it.name == *name).collect();
        for entry in &mut core {
            entry.verdict = Verdict::Shadowed;
        }
        plan.entries.extend(core);
    }
}

//! Lists the toolkits of one harness in order, and decides what becomes of each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::contents::Obstacles;
use super::entry::candidate::{Candidate, DEFAULT_VERSION, Declaration};
use super::entry::context::HarnessContext;
use super::entry::expander::Expander;
use super::entry::fields::{Fields, names_a_server};
use super::entry::{guards, project_limits, resolve, rules, source};
use super::folder::ToolkitFolder;
use super::folder::infer;
use super::secrets::variables;
use super::settings::SettingsFile;
use super::settings::json::Node;
use super::settings::values::near_miss;
use super::{Entry, Location, Plan, Scope, Verdict};
use crate::Diagnostic;

const SHADOWED_RULES: &str =
    "its rules under `tools` do not apply: put them in the entry of the toolkit that has this name";
/// A shorter name is one slip away from too many others to be taken for a misspelling.
const SHORTEST_MISSPELT: usize = 4;

/// Adds an entry to the plan for each toolkit of one harness. Core must be discovered first, since
/// the first toolkit to use a name keeps it.
pub fn discover(
    context: &HarnessContext,
    settings: &SettingsFile,
    folder_names: &BTreeSet<String>,
    obstacles: &Obstacles,
    plan: &mut Plan,
) {
    let mut taken = HashSet::new();
    if !context.is_shared {
        taken.extend(plan.entries.iter().map(|entry| entry.name.clone()));
    }
    let candidates = candidates(context.location, folder_names, &settings.entries, plan);
    // While a project is read, these are the names of core's toolkits.
    let in_core: Vec<_> = plan.entries.iter().map(|entry| entry.name.clone()).collect();
    // The project's own server takes the name of a core toolkit that is disabled here.
    let gives_way = |name: &String| {
        plan.disabled_core.contains(name)
            && candidates.iter().any(|it| it.name == *name && it.has_server())
    };
    taken.retain(|name| !gives_way(name));
    let misnamed = guards_under_misspelt_names(&candidates, &in_core);
    let misplaced_for = |name: &str| settings.misplaced_guards.get(name).or(misnamed.get(name));
    for mut candidate in candidates {
        let limits_core = in_core.contains(&candidate.name);
        if limits_core && context.is_shared && !candidate.has_server() {
            // The entry only limits the core toolkit, so it has nothing to lock.
            continue;
        }
        if context.trusted && !taken.contains(&candidate.name) {
            source::attach(context, &mut candidate, plan);
        }
        let mut entry = Entry {
            name: candidate.name.clone(),
            scope: context.location.scope,
            path: candidate.path(context.location),
            version: DEFAULT_VERSION.into(),
            warnings: Vec::new(),
            guards: candidate.guards(),
            verdict: Verdict::Shadowed,
        };
        let misplaced = misplaced_for(&candidate.name);
        // The running version lacks a misplaced guard, so that counts as a change of guards.
        entry.guards.in_settings.extend(misplaced.map(Diagnostic::to_string));
        let declaration = candidate.declaration();
        if let Ok(declaration) = &declaration {
            entry.version.clone_from(&declaration.version);
            entry.warnings.clone_from(&declaration.fields.warnings);
        }
        let tools = match &declaration {
            Ok(declaration) => declaration.fields.get("tools"),
            Err(_) => candidate.entry.and_then(|entry| entry.get("tools")),
        };
        let rules = rules::written(tools);
        entry.verdict = if !taken.insert(candidate.name.clone()) {
            if limits_core && !context.is_shared {
                entry.warnings.extend(project_limits::apply(context, &candidate, obstacles, plan));
            } else if !rules.is_empty() {
                entry.warnings.push(SHADOWED_RULES.into());
            }
            Verdict::Shadowed
        } else if !context.trusted {
            Verdict::Untrusted
        } else {
            let obstacle = obstacle(declaration.as_ref().ok(), misplaced, obstacles);
            decide(context, &candidate, declaration, obstacle, plan).unwrap_or_else(|fault| {
                // Any new file in the folder might mend the toolkit, so the folder is watched.
                plan.inputs.extend(candidate.folder.iter().map(|folder| folder.path.clone()));
                Verdict::Broken(fault)
            })
        };
        if let Some(uses) = &mut plan.variable_uses {
            uses.extend(variables::uses(context, &candidate, &entry));
        }
        plan.entries.push(entry);
    }
    if context.location.scope == Scope::Project && !context.is_shared && !in_core.is_empty() {
        let misplaced = |name: &str| misplaced_for(name).cloned();
        project_limits::check_none_is_missed(context, settings, misplaced, plan);
    }
}

/// Finds the entries that have guards but nothing to run, and gives their faults by the name of the
/// toolkit that each was most likely meant for. A short name, or one that differs only in a number,
/// is taken to be another name on purpose.
fn guards_under_misspelt_names(
    candidates: &[Candidate],
    in_core: &[String],
) -> HashMap<String, Diagnostic> {
    let is_real = |it: &&Candidate| it.has_server() || in_core.contains(&it.name);
    let (real, strays): (Vec<_>, Vec<_>) = candidates.iter().partition(is_real);
    let names = real.iter().map(|candidate| &candidate.name).chain(in_core);
    let names: Vec<_> = names.map(String::as_str).collect();
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let mut faults = HashMap::new();
    for entry in strays.iter().filter_map(|stray| stray.entry) {
        if let Some(meant) = near_miss(&entry.key, &names)
            && meant.len() >= SHORTEST_MISSPELT
            && letters(meant) != letters(&entry.key)
            && !guards::written(Some(entry)).is_empty()
        {
            let fault = entry.error(format_args!("`{}` limits no toolkit", entry.key));
            let hint = format!("did you mean `{meant}`? If not, remove that entry");
            faults.insert(meant.to_owned(), fault.hint(hint));
        }
    }
    faults
}

/// Gives the reason why a toolkit may not run even if its entry can be resolved, which is that it
/// might lack one of its limits.
fn obstacle(
    declaration: Option<&Declaration>,
    misplaced_guard: Option<&Diagnostic>,
    obstacles: &Obstacles,
) -> Option<Diagnostic> {
    let fields = declaration.map(|declaration| &declaration.fields);
    let guard_fault = fields.and_then(|fields| fields.guard_fault.as_ref()).or(misplaced_guard);
    if let Some(fault) = obstacles.settings.as_ref().or(guard_fault) {
        return Some(fault.clone());
    }
    if obstacles.variables.is_none() && obstacles.damaged_variables.is_empty() {
        return None;
    }
    let used = fields?.variables();
    if obstacles.variables.is_some() && !used.is_empty() {
        return obstacles.variables.clone();
    }
    used.iter().find_map(|name| obstacles.damaged_variables.get(name)).cloned()
}

fn decide(
    context: &HarnessContext,
    candidate: &Candidate,
    declaration: Result<Declaration, Diagnostic>,
    obstacle: Option<Diagnostic>,
    plan: &mut Plan,
) -> Result<Verdict, Diagnostic> {
    // The settings can switch off a folder that is too broken to say anything itself.
    let mut settings_only = Fields::default();
    if let Some(entry) = candidate.entry {
        settings_only.overlay(entry)?;
    }
    let fields = declaration.as_ref().map_or(&settings_only, |declaration| &declaration.fields);
    let is_enabled = resolve::is_enabled(Expander::new(context, None, plan), fields);
    if context.is_shared {
        if is_enabled == Ok(false) || !candidate.has_server() {
            plan.exempt_from_lock.push((context.location.scope, candidate.name.clone()));
        }
    } else {
        match is_enabled {
            Ok(true) => {}
            Ok(false) => return Ok(Verdict::Disabled),
            Err(fault) => return Err(obstacle.unwrap_or(fault)),
        }
    }
    check_name(&candidate.name).map_err(|fault| match candidate.entry {
        Some(entry) => fault.within(entry.remark("this entry's name cannot be used")),
        None => fault,
    })?;
    if let Some(fault) = obstacle {
        return Err(fault);
    }
    let spec = resolve::spec(context, candidate, declaration?, plan)
        .map_err(|fault| variables::several_unset(context, candidate).unwrap_or(fault))?;
    Ok(Verdict::Run(Arc::new(spec)))
}

/// Lists the toolkits that a harness declares: its folders by name, and then the entries that
/// configure none of those folders.
pub fn candidates<'a>(
    location: &Location,
    folder_names: &BTreeSet<String>,
    entries: &'a [Node],
    plan: &mut Plan,
) -> Vec<Candidate<'a>> {
    let mut entries: Vec<&Node> = entries.iter().collect();
    let mut candidates = Vec::new();
    let toolkits = location.toolkits();
    plan.inputs.extend(toolkits.clone());
    for name in folder_names.iter().cloned() {
        let Some(folder) =
            toolkits.as_ref().and_then(|it| ToolkitFolder::open_in_harness(it.join(&name)))
        else {
            continue;
        };
        plan.inputs.extend(infer::inputs(&folder));
        plan.inputs.extend(folder.link_file.clone());
        if folder.fault.is_none() && !infer::has_manifest(&folder) {
            plan.inputs.push(folder.path.clone());
            if entries.iter().any(|entry| entry.key == name && names_a_server(entry)) {
                continue;
            }
            if !infer::may_hold_a_server(&folder) {
                // When git removes a toolkit, it leaves only folders and hidden files, which
                // deserve no warning.
                if folder.names.iter().any(|name| folder.path.join(name).is_file()) {
                    let path = folder.path.display();
                    plan.warnings.push(format!("{path} is skipped: it has no manifest or code"));
                }
                continue;
            }
        }
        let own = entries.iter().position(|entry| entry.key == name && !names_a_server(entry));
        let entry = own.map(|index| entries.remove(index));
        candidates.push(Candidate::new(name, Some(folder), entry));
    }
    let alone = |entry: &'a Node| Candidate::new(entry.key.clone(), None, Some(entry));
    candidates.extend(entries.into_iter().map(alone));
    candidates
}

/// Refuses a name that a toolkit cannot have. A `/` is allowed, as in `owner/server`, so long as
/// the name cannot be taken for a path.
pub fn check_name(name: &str) -> Result<(), Diagnostic> {
    let why = if name == "kitbag" {
        "it is reserved for the built-in tools"
    } else if name.split('/').any(|part| part.trim().is_empty() || part.starts_with('.')) {
        "it is empty, or looks like a path"
    } else if name.contains(|c: char| c.is_control() || c == '\\') {
        "it holds a control character or a backslash"
    } else if name.len() > 255 {
        "it is longer than 255 bytes"
    } else {
        return Ok(());
    };
    Err(Diagnostic::new(format!("a toolkit cannot be called `{}`", name.escape_debug()))
        .cause(why)
        .hint("choose another name, best of letters, digits, `-` and `_`"))
}

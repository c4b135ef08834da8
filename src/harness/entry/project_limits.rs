//! Applies a project's entry to the core toolkit that has the same name.
//!
//! The core toolkit runs, and the entry's rules and filters hold for it beside its own. Only the
//! keys that restrict are read, and those run no code, so the project need not be trusted.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::candidate::Candidate;
use super::context::HarnessContext;
use super::expander::Expander;
use super::fields::Fields;
use super::launch;
use super::rules::{self, Rule, Rules};
use crate::Diagnostic;
use crate::harness::contents::{Contents, Obstacles};
use crate::harness::settings::SettingsFile;
use crate::harness::settings::json::{Node, Value};
use crate::harness::spec::{OnChange, ProjectLimits};
use crate::harness::{Entry, Globs, Plan, Scope, Verdict};
use crate::util::secrets::Secrets;

const FILTERS: [&str; 3] = ["includeTools", "excludeTools", "onChange"];
/// The keys of a rule that would change a tool, or what is sent to it.
const NOT_APPLIED: [&str; 3] = ["description", "annotations", "value"];

/// A project's limits, with what is needed to add them to the core toolkit's spec.
struct Restrictions {
    limits: ProjectLimits,
    on_change: Option<OnChange>,
    secrets: Secrets,
}

/// Adds the limits of `candidate` to the core toolkit of its name, if there is one. Returns
/// warnings about the project's entry.
pub fn apply(
    context: &HarnessContext,
    candidate: &Candidate,
    obstacles: &Obstacles,
    plan: &mut Plan,
) -> Vec<String> {
    let is_namesake = |entry: &Entry| entry.scope == Scope::Core && entry.name == candidate.name;
    let Some(position) = plan.entries.iter().position(is_namesake) else { return Vec::new() };
    let mut warnings = Vec::new();
    let read = read(context, candidate, obstacles, plan, &mut warnings);

    let core = &mut plan.entries[position];
    let guards = candidate.guards();
    core.guards.in_settings += &guards.in_settings;
    core.guards.in_settings += &guards.in_folder.unwrap_or_default();
    match (read, &mut core.verdict) {
        (Ok(Restrictions { limits, on_change, secrets }), Verdict::Run(spec)) => {
            let spec = Arc::make_mut(spec);
            spec.exposure.project_limits.push(limits);
            spec.exposure.on_change =
                spec.exposure.on_change.max(on_change.unwrap_or(OnChange::Allow));
            if !secrets.values().is_empty() {
                spec.secrets = Secrets::union([&spec.secrets, &secrets]);
            }
        }
        (Ok(_), _) => {}
        (Err(fault), _) => hold_back(core, fault),
    }
    warnings
}

/// Holds back each core toolkit for which the project may have limits that cannot be found: in a
/// file that cannot be read, or under a misspelt name.
pub fn check_none_is_missed(
    context: &HarnessContext,
    settings: &SettingsFile,
    misplaced: impl Fn(&str) -> Option<Diagnostic>,
    plan: &mut Plan,
) {
    // The faults of an untrusted project are not in the plan.
    let may_have_faults = !context.trusted || !plan.unreadable.is_empty();
    let mut faults = Vec::new();
    if may_have_faults {
        faults.extend(Contents::read(context.location).faults());
    }
    for core in plan.entries.iter_mut().filter(|entry| entry.scope == Scope::Core) {
        let unread = faults.iter().find(|(path, _)| may_limit(context, settings, path, &core.name));
        if let Some(fault) = unread.map(|(_, fault)| fault.clone()).or(misplaced(&core.name)) {
            hold_back(core, fault);
        }
    }
}

/// Tells whether `path`, which cannot be read, may have limits for the toolkit that `settings`
/// lack. `settings` hold the file's last good content if this host has ever read it.
fn may_limit(context: &HarnessContext, settings: &SettingsFile, path: &Path, name: &str) -> bool {
    if context.location.toolkits().as_deref() == Some(path) {
        let folder = path.join(name).symlink_metadata();
        return context.trusted && folder.is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
    }
    let is_from_file = |entry: &Node| {
        entry.members().unwrap_or_default().iter().any(|member| member.origin.file == *path)
    };
    let mut last_read = settings.entries.iter().filter(|entry| is_from_file(entry));
    // Opening anything but a regular file could wait for ever.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return false;
    }
    match fs::read(path) {
        Ok(bytes) => mentions(&bytes, name) && !last_read.any(|entry| entry.key == name),
        // An untrusted project may be another user's, which is no reason to stop.
        Err(_) => context.trusted && last_read.next().is_none(),
    }
}

/// Tells whether `name` stands as a word in the text, which may be damaged or in UTF-16.
fn mentions(bytes: &[u8], name: &str) -> bool {
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Fails a core toolkit. Its guards count as changed, so a version that runs takes no tool calls.
fn hold_back(core: &mut Entry, fault: Diagnostic) {
    core.guards.in_settings += &fault.to_string();
    if let Verdict::Run(_) = core.verdict {
        let summary = "this project may have rules for it that cannot be read";
        core.verdict = Verdict::Broken(fault.within(summary));
    }
}

fn read(
    context: &HarnessContext,
    candidate: &Candidate,
    obstacles: &Obstacles,
    plan: &mut Plan,
    warnings: &mut Vec<String>,
) -> Result<Restrictions, Diagnostic> {
    let fields = candidate.fields()?;
    if let Some(fault) = &fields.guard_fault {
        return Err(fault.clone());
    }
    let tools = fields.get("tools").map(|tools| only_restrictions(tools, 0, warnings));
    let folder = candidate.folder.as_ref().map(|folder| folder.path.as_path());
    let mut values = Expander::new(context, folder, plan);
    values.toolkit = Some(&candidate.name);

    let mut limiting = FILTERS.iter().filter_map(|key| fields.get(key)).chain(&tools);
    if let Some(node) = limiting.find(|node| Fields::uses_variables(node)) {
        // A refusal quotes its rule, and would show the agent any variable that the rule asks for.
        if !context.trusted {
            let fault = node.error("a rule uses a variable, and the project is not trusted");
            return Err(fault.hint("look at the project with `kitbag trust`"));
        }
        if let Some(fault) = &obstacles.variables {
            return Err(fault.clone());
        }
        // The project's own server does not run, so its other variables need not be set.
        let _ = launch::read_variables(&mut values, &fields);
    }

    let limits = read_limits(&mut values, candidate, &fields, tools.as_ref());
    let on_change = values.read(fields.get("onChange"), |node| node.one_of(&OnChange::CHOICES));
    let secrets = values.sensitive.finish();
    let masked = |fault: Diagnostic| fault.map_text(|text| secrets.mask(text).into());
    Ok(Restrictions {
        limits: limits.map_err(masked)?,
        on_change: on_change.map_err(masked)?,
        secrets,
    })
}

fn read_limits(
    values: &mut Expander,
    candidate: &Candidate,
    fields: &Fields,
    tools: Option<&Node>,
) -> Result<ProjectLimits, Diagnostic> {
    // The project's prefix is not applied, but a pattern may begin with it. Such a pattern gets the
    // toolkit's name instead, which always matches.
    let prefix = fields.get("prefix").and_then(|prefix| prefix.text().ok()).unwrap_or_default();
    let by_name = |globs: Globs| {
        let renamed = |pattern: &String| match pattern.split_once("__") {
            Some((start, rest)) if start == prefix => {
                format!("{}__{rest}", globset::escape(&candidate.name))
            }
            _ => pattern.clone(),
        };
        Globs::new(globs.patterns().iter().map(renamed).collect()).unwrap_or(globs)
    };
    let home = values.context.home;
    let list = values.read(tools, |node| rules::read(node, home))?.unwrap_or_default();
    let list = list.into_iter().map(|rule| Rule { tools: by_name(rule.tools), says: rule.says });
    let exclude = values.read(fields.get("excludeTools"), Node::globs)?;
    Ok(ProjectLimits {
        path: candidate.path(values.context.location),
        has_own_server: candidate.has_server(),
        include: values.read(fields.get("includeTools"), Node::globs)?.map(by_name),
        exclude: exclude.map(by_name).unwrap_or_default(),
        rules: Rules::new(list.collect()),
    })
}

/// Gives `node` without the keys that are not applied, and adds a warning for each. `depth` is 0
/// for `tools`, so the keys of a rule are at 1, and those of an argument's rule at 3.
fn only_restrictions(node: &Node, depth: usize, warnings: &mut Vec<String>) -> Node {
    let Value::Object(members) = &node.value else { return node.clone() };
    let mut kept = Vec::new();
    for member in members {
        let holds_keys = depth == 1 || depth == 3;
        let is_left_out = holds_keys && NOT_APPLIED.contains(&member.key.as_str());
        // A new name is kept only so that the patterns which use it still match.
        if !member.is_null() && (is_left_out || (depth == 1 && member.key == "name")) {
            let key = &member.key;
            let problem =
                format!("`{key}` is not applied: a project can only restrict a core toolkit");
            warnings.push(member.remark(problem));
        }
        if !is_left_out {
            kept.push(only_restrictions(member, depth + 1, warnings));
        }
    }
    node.with(Value::Object(kept))
}

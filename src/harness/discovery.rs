//! Listing the toolkits of one harness in order, and deciding what becomes of each.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::Arc;

use super::candidate::{Candidate, DEFAULT_VERSION, Declaration};
use super::context::{Context, Expander};
use super::fields::{Fields, names_a_server};
use super::folder::{Folder, visible_names};
use super::infer;
use super::json::Node;
use super::text::unreadable;
use super::{Entry, Location, Plan, Verdict, resolve, rules};
use crate::Diagnostic;

const SHADOWED_RULES: &str =
    "its rules under `tools` do not apply: put them in the entry of the toolkit that has this name";

pub fn discover(context: &Context, entries: &[Node], plan: &mut Plan) {
    let earlier = plan.entries.iter().filter(|_| !context.is_shared);
    let mut taken: HashSet<_> = earlier.map(|entry| entry.name.clone()).collect();
    for candidate in candidates(context.location, entries, plan) {
        let mut entry = Entry {
            name: candidate.name.clone(),
            scope: context.location.scope,
            path: candidate.path(context.location),
            version: DEFAULT_VERSION.into(),
            warnings: Vec::new(),
            verdict: Verdict::Shadowed,
        };
        let declaration = candidate.declaration();
        if let Ok(declaration) = &declaration {
            entry.version.clone_from(&declaration.version);
            entry.warnings.clone_from(&declaration.fields.warnings);
        }
        let own_rules = declaration.as_ref().ok().map(|it| it.fields.get("tools"));
        let rules = rules::written(own_rules.unwrap_or_else(|| candidate.entry?.get("tools")));
        entry.verdict = if !taken.insert(candidate.name.clone()) {
            entry.warnings.extend((!rules.is_empty()).then(|| SHADOWED_RULES.into()));
            Verdict::Shadowed
        } else if !context.trusted {
            Verdict::Untrusted
        } else {
            decide(context, &candidate, declaration, plan).unwrap_or_else(|fault| {
                // Any new file might mend it.
                plan.inputs.extend(candidate.folder.iter().map(|folder| folder.path.clone()));
                if !rules.is_empty() {
                    plan.unread_rules.insert(candidate.name.clone(), (rules, fault.clone()));
                }
                Verdict::Broken(fault)
            })
        };
        plan.entries.push(entry);
    }
}

fn decide(
    context: &Context,
    candidate: &Candidate,
    declaration: Result<Declaration, Diagnostic>,
    plan: &mut Plan,
) -> Result<Verdict, Diagnostic> {
    // The settings can switch off a folder that is too broken to say anything itself.
    let mut settings_only = Fields::default();
    candidate.entry.map(|entry| settings_only.overlay(entry)).transpose()?;
    let fields = declaration.as_ref().map_or(&settings_only, |declaration| &declaration.fields);
    if !context.is_shared && !resolve::is_enabled(Expander::new(context, None, plan), fields)? {
        return Ok(Verdict::Disabled);
    }
    check_name(&candidate.name).map_err(|fault| match candidate.entry {
        Some(entry) => fault.within(entry.remark("this entry's name cannot be used")),
        None => fault,
    })?;
    if let Some(fault) = context.hidden_rules {
        return Err(fault.clone().within("its rules may be in a file that cannot be read"));
    }
    let spec = resolve::spec(context, candidate, declaration?, plan)?;
    Ok(Verdict::Run(Arc::new(spec)))
}

/// Folders by name, then the entries that configure none of them.
pub fn candidates<'a>(
    location: &Location,
    entries: &'a [Node],
    plan: &mut Plan,
) -> Vec<Candidate<'a>> {
    let mut entries: Vec<&Node> = entries.iter().collect();
    let mut candidates = Vec::new();
    for (name, folder) in folders(location, plan) {
        plan.inputs.extend(infer::inputs(&folder));
        if !infer::has_manifest(&folder) {
            plan.inputs.push(folder.path.clone());
            if entries.iter().any(|entry| entry.key == name && names_a_server(entry)) {
                continue;
            }
            if !infer::may_hold_a_server(&folder) {
                // What git leaves of a removed toolkit holds only folders and hidden files.
                if folder.names.iter().any(|name| folder.path.join(name).is_file()) {
                    let path = folder.path.display();
                    plan.warnings.push(format!("{path} is skipped: it has no manifest or code"));
                }
                continue;
            }
        }
        let own = entries.iter().position(|entry| entry.key == name && !names_a_server(entry));
        let entry = own.map(|index| entries.remove(index));
        candidates.push(Candidate { name, folder: Some(folder), entry });
    }
    let alone =
        |entry: &'a Node| Candidate { name: entry.key.clone(), folder: None, entry: Some(entry) };
    candidates.extend(entries.into_iter().map(alone));
    candidates
}

fn folders(location: &Location, plan: &mut Plan) -> Vec<(String, Folder)> {
    let Some(toolkits) = location.toolkits() else { return Vec::new() };
    plan.inputs.push(toolkits.clone());
    let names = visible_names(&toolkits).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            plan.warnings.push(unreadable(&toolkits, &error).to_string());
        }
        Default::default()
    });
    let open = |name: String| {
        let path = toolkits.join(&name);
        let folder = (!path.is_file()).then(|| Folder::open(path))?;
        Some((name, folder.map_err(|fault| plan.warnings.push(fault.to_string())).ok()?))
    };
    names.into_iter().filter_map(open).collect()
}

/// A `/` is allowed, as in `owner/server`, so long as the name cannot be taken for a path.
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

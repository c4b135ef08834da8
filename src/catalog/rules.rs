//! Which of an entry's rules apply to a tool, and how they change its definition.

use std::sync::Arc;

use super::names::{looks_hashed, prefixed_positions, without_prefix};
use crate::harness::{Policy, Prefix, Rule, Rules, Spec, ToolRule};
use crate::mcp::listing::{Item, Kind};
use crate::mcp::{Json, Object};

/// Combines all rules that match the tool whose own name is `tool`, if any does. For a core
/// toolkit, the project's rules count too where they are stricter.
pub fn rule_for(spec: &Spec, tool: &str) -> Option<Arc<ToolRule>> {
    let mut rule = rule_of_entry(spec, &spec.exposure.rules, tool);
    for limits in &spec.exposure.project_limits {
        if let Some(of_project) = rule_of_entry(spec, &limits.rules, tool) {
            rule.get_or_insert_default().restrict_by(of_project);
        }
    }
    rule.map(Arc::new)
}

/// Combines the rules of one entry that match a tool. For each key, the first rule that has it
/// wins.
pub fn rule_of_entry(spec: &Spec, rules: &Rules, tool: &str) -> Option<ToolRule> {
    let mut all: Option<ToolRule> = None;
    for (_, rule) in rules_matching(spec, rules, tool) {
        all.get_or_insert_default().fill_from(&rule.says);
    }
    all
}

pub(super) fn is_denied(spec: &Spec, tool: &str) -> bool {
    let denies = |rules: &Rules| {
        let mut matching = rules_matching(spec, rules, tool);
        let policy = matching.find_map(|(_, rule)| rule.says.policy.as_ref());
        policy.is_some_and(|policy| policy.value == Policy::Deny)
    };
    denies(&spec.exposure.rules) || spec.exposure.project_limits.iter().any(|it| denies(&it.rules))
}

/// Returns the own name of the denied tool that `exposed` would name. It needs no list, so it gives
/// `None` for a renamed or hashed name, which only a list can resolve.
pub fn denied_by_name<'a>(spec: &Spec, exposed: &'a str) -> Option<&'a str> {
    let own = match &spec.exposure.prefix {
        Prefix::None => exposed,
        prefix => without_prefix(&spec.name, prefix, exposed)?,
    };
    let is_new_name =
        spec.exposure.rules.list.iter().any(|it| it.says.name.as_deref() == Some(own));
    if is_new_name || looks_hashed(exposed) || !is_denied(spec, own) {
        return None;
    }
    Some(own)
}

/// Returns those of `rules` that match a tool, with their positions. A pattern is matched against
/// the tool's own name, or against its exposed name if the pattern begins with the prefix.
pub(super) fn rules_matching<'a>(
    spec: &Spec,
    rules: &'a Rules,
    tool: &str,
) -> impl Iterator<Item = (usize, &'a Rule)> + use<'a> {
    let mut positions = matching_own_name(spec, rules, tool);
    let mut new_names = Vec::from_iter(first_name(rules, &positions));
    // A project's patterns may use the name that core gives the tool, or the one that it would give.
    if !std::ptr::eq(rules, &spec.exposure.rules) {
        new_names.extend(new_name(spec, &spec.exposure.rules, tool));
    }
    for name in new_names {
        positions.extend(rules.positions(|globs| prefixed_positions(spec, globs, name)));
        positions.sort_unstable();
        positions.dedup();
    }
    positions.into_iter().map(|position| (position, &rules.list[position]))
}

/// Returns the name that one of `rules` gives the tool, before the prefix is added.
pub(super) fn new_name<'a>(spec: &Spec, rules: &'a Rules, tool: &str) -> Option<&'a str> {
    first_name(rules, &matching_own_name(spec, rules, tool))
}

fn first_name<'a>(rules: &'a Rules, positions: &[usize]) -> Option<&'a str> {
    positions.iter().find_map(|position| rules.list[*position].says.name.as_deref())
}

fn matching_own_name(spec: &Spec, rules: &Rules, tool: &str) -> Vec<usize> {
    if rules.list.is_empty() {
        return Vec::new();
    }
    rules.positions(|globs| [globs.positions(tool), prefixed_positions(spec, globs, tool)].concat())
}

/// Applies a rule to a tool's definition, all but its name. Returns `None` if the rule changes
/// nothing.
pub(super) fn redefine(tool: &Item, rule: &ToolRule) -> Option<Item> {
    let mut object = tool.object();
    if let Some(description) = &rule.description {
        object.set("description", &**description);
    }
    if let Some(annotations) = &rule.annotations {
        object.set("annotations", annotations.clone());
    }
    if rule.name.is_some() {
        // Clients show a title in place of the name, so the old title would hide the new name.
        object.remove("title");
    }
    if rule.fixed().next().is_some() {
        let schema = object.object("inputSchema").unwrap_or_default();
        object.set("inputSchema", without_fixed(schema, rule));
    }
    if object == tool.object() {
        return None;
    }
    let (redefined, _warnings) = Item::new(Kind::Tool, &object.into());
    redefined
}

/// Takes the arguments that the rule fixes out of an input schema, since a client cannot choose
/// them.
fn without_fixed(mut schema: Object, rule: &ToolRule) -> Object {
    let is_fixed = |name: &str| rule.fixed().any(|(fixed, _)| fixed == name);
    if let Some(properties) = schema.object("properties") {
        let mut kept = Object::default();
        for (name, property) in properties.iter().filter(|(name, _)| !is_fixed(name)) {
            kept.push(&name, property.clone());
        }
        schema.set("properties", kept);
    }
    if schema.has("required") {
        let mut required = schema.items("required");
        required.retain(|name| !name.as_str().is_some_and(|name| is_fixed(&name)));
        schema.set("required", Json::array(required));
    }
    schema
}

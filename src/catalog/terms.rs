//! The terms on which a listed tool is called: its rule, and the new names of its arguments.

use std::sync::Arc;

use super::rules::rule_for;
use crate::harness::{ArgumentRule, Spec, ToolRule};
use crate::mcp::ArgumentNames;
use crate::mcp::listing::Item;

#[derive(Clone, Default)]
pub struct CallTerms {
    /// The rule, which here names each argument as the toolkit does.
    pub rule: Option<Arc<ToolRule>>,
    pub argument_names: Option<Arc<ArgumentNames>>,
}

impl CallTerms {
    /// Works out the terms of a tool, as its toolkit has listed it.
    pub fn of(spec: &Spec, tool: &Item) -> Self {
        let mut rule = rule_for(spec, &tool.key);
        let argument_names = ArgumentNames::of(&tool.json);
        if let (Some(rule), Some(names)) = (&mut rule, &argument_names) {
            use_own_names(Arc::make_mut(rule), names, tool);
        }
        Self { rule, argument_names: argument_names.map(Arc::new) }
    }

    pub fn is_empty(&self) -> bool {
        self.rule.is_none() && self.argument_names.is_none()
    }
}

/// Rewrites a rule that names an argument as clients see it, or as they may have seen it when the
/// rule was written. If the rule has several of an argument's names, the limits under each hold.
fn use_own_names(rule: &mut ToolRule, names: &ArgumentNames, tool: &Item) {
    let written = rule.clone();
    let properties = tool.json.get("inputSchema").and_then(|schema| schema.get("properties"));
    for (_, own) in names.iter() {
        for name in ArgumentNames::candidates(own) {
            let fixed = written.arguments.get(&name).and_then(|limits| limits.value.clone());
            if let Some(value) = fixed {
                rule.arguments.entry(own.into()).or_default().value.get_or_insert(value);
            }
            for (_, limits) in written.argument_rules().filter(|(other, _)| **other == name) {
                let limits = ArgumentRule { value: None, ..limits.clone() };
                rule.further_arguments.push((own.into(), limits));
            }
            let is_also_an_argument = properties.as_ref().is_some_and(|it| it.get(&name).is_some());
            if !is_also_an_argument {
                rule.arguments.shift_remove(&name);
                rule.further_arguments.retain(|(other, _)| *other != name);
            }
        }
    }
}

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
            use_own_names(Arc::make_mut(rule), names);
        }
        Self { rule, argument_names: argument_names.map(Arc::new) }
    }

    pub fn is_empty(&self) -> bool {
        self.rule.is_none() && self.argument_names.is_none()
    }
}

/// Rewrites a rule that names an argument as clients see it. If the rule has both of an argument's
/// names, the limits under each of them hold.
fn use_own_names(rule: &mut ToolRule, names: &ArgumentNames) {
    for (served, own) in names.iter() {
        let Some(limits) = rule.arguments.shift_remove(served) else { continue };
        let under_own_name = rule.arguments.entry(own.into()).or_default();
        if under_own_name.value.is_none() {
            under_own_name.value.clone_from(&limits.value);
        }
        rule.further_arguments.push((own.into(), ArgumentRule { value: None, ..limits }));
    }
    for (name, _) in &mut rule.further_arguments {
        *name = names.own(name).to_owned();
    }
}

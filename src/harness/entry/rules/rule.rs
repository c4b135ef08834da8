//! Rules, validated and with every `${…}` expanded.

use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;

use indexmap::IndexMap;
use serde::Serialize;

use crate::harness::Globs;
use crate::mcp::Json;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The rules of the local settings, then of the shared settings, then of the folder, each in
    /// the order written.
    pub list: Vec<Rule>,
    /// The patterns are compiled at first use, since most readings of the settings find the same
    /// rules again.
    patterns: OnceLock<Vec<Globs>>,
}

impl Rules {
    pub fn new(list: Vec<Rule>) -> Self {
        Self { list, patterns: OnceLock::new() }
    }

    /// Gives the positions of the rules that `find` picks, in order. `find` gets many rules'
    /// patterns at once and returns positions among them, so that a name is not matched rule by
    /// rule.
    pub fn positions(&self, find: impl Fn(&Globs) -> Vec<usize>) -> Vec<usize> {
        let mut positions = Vec::new();
        let mut first = 0;
        for patterns in self.patterns.get_or_init(|| self.compile()) {
            positions.extend(find(patterns).into_iter().map(|position| first + position));
            first += patterns.patterns().len();
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    fn compile(&self) -> Vec<Globs> {
        let all = self.list.iter().flat_map(|rule| rule.tools.patterns()).cloned();
        match Globs::new(all.collect()) {
            Ok(together) => vec![together],
            // Each pattern is valid, but together they pass the limit on an expression's size.
            Err(_) => self.list.iter().map(|rule| rule.tools.clone()).collect(),
        }
    }
}

impl PartialEq for Rules {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The rule's one pattern of tools' names.
    pub tools: Globs,
    pub says: ToolRule,
}

/// What one rule says, or what all the rules for one tool come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolRule {
    pub policy: Option<Sourced<Policy>>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub annotations: Option<Json>,
    pub arguments: IndexMap<String, ArgumentRule>,
    /// A project's rules on the arguments of a core toolkit's tool. They fix no value.
    pub further_arguments: Vec<(String, ArgumentRule)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArgumentRule {
    pub value: Option<Json>,
    pub allow: Option<Sourced<Globs>>,
    pub deny: Option<Sourced<Globs>>,
    /// Absolute paths, whose links are followed at each call.
    pub under: Option<Sourced<Vec<PathBuf>>>,
}

/// What happens to a call of a tool, from the least strict to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// A value with the rule that gave it, so that a refusal can name that rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub pattern: String,
    pub file: PathBuf,
}

impl ToolRule {
    pub fn policy(&self) -> Policy {
        self.policy.as_ref().map(|policy| policy.value).unwrap_or_default()
    }

    /// Takes from a later rule each key that this one lacks.
    pub fn fill_from(&mut self, later: &Self) {
        fill(&mut self.policy, &later.policy);
        fill(&mut self.name, &later.name);
        fill(&mut self.description, &later.description);
        fill(&mut self.annotations, &later.annotations);
        for (name, later) in &later.arguments {
            let own = self.arguments.entry(name.clone()).or_default();
            fill(&mut own.value, &later.value);
            fill(&mut own.allow, &later.allow);
            fill(&mut own.deny, &later.deny);
            fill(&mut own.under, &later.under);
        }
    }

    /// Adds the restrictions of `other`: its policy if that is stricter, and its limits on
    /// arguments.
    pub fn restrict_by(&mut self, other: Self) {
        if other.policy() > self.policy() {
            self.policy = other.policy;
        }
        for (name, rule) in other.arguments {
            if rule.allow.is_some() || rule.deny.is_some() || rule.under.is_some() {
                self.further_arguments.push((name, ArgumentRule { value: None, ..rule }));
            }
        }
    }

    /// Lists every rule that a call's arguments must pass. An argument can have several.
    pub fn argument_rules(&self) -> impl Iterator<Item = (&String, &ArgumentRule)> {
        let further = self.further_arguments.iter().map(|(name, rule)| (name, rule));
        self.arguments.iter().chain(further)
    }

    /// Lists the arguments that are always sent, with their values.
    pub fn fixed(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.arguments.iter().filter_map(|(name, rule)| Some((&**name, rule.value.as_ref()?)))
    }
}

fn fill<T: Clone>(own: &mut Option<T>, later: &Option<T>) {
    if own.is_none() {
        own.clone_from(later);
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rule `{}` in {}", self.pattern, self.file.display())
    }
}

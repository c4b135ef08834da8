//! What is known of one variable that a toolkit takes. `variables.rs` finds it out.

use std::path::PathBuf;

use crate::harness::Scope;

/// One toolkit's use of one variable. It never holds the value.
#[derive(Clone, Debug)]
pub struct VariableUse {
    pub name: String,
    pub toolkit: String,
    pub scope: Scope,
    pub folder: Option<PathBuf>,
    pub has_git_source: bool,
    /// What the `.env.example` of the toolkit's folder says of the variable.
    pub description: Option<String>,
    /// How much it would matter if the variable had no value.
    pub urgency: Urgency,
    /// The nearest place that sets the variable, even if it sets it to nothing.
    pub place: Option<ValuePlace>,
    pub has_value: bool,
    /// This is false if no `${…}` refers to the variable, and only the toolkit's folder names it.
    /// The harness's value then reaches the toolkit only if it is marked as given to it.
    pub is_referred_to: bool,
}

impl VariableUse {
    /// Tells whether only a git repository asks for the variable here, while another toolkit among
    /// `all` takes it too. A repository must not get that toolkit's secret by naming it.
    pub fn names_anothers_value(&self, all: &[&Self]) -> bool {
        self.has_git_source
            && !self.is_referred_to
            && all.iter().any(|other| other.name == self.name && other.toolkit != self.toolkit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// The variable has a default, or its toolkit is disabled.
    None,
    /// The toolkit starts without the variable, but a `.env.example` asks for it.
    Suggested,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValuePlace {
    /// The toolkit's own `.env`, its `envFile` or its `valuesFile`.
    Toolkit,
    Environment,
    /// A command under `kitbag.secrets`.
    Command,
    /// The `.env` or `.env.local` of a harness.
    Harness,
}

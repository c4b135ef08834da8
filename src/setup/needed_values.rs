//! The values that a person has to supply, across all the toolkits that they run.

use std::collections::{BTreeMap, BTreeSet};

use super::SecretFiles;
use crate::harness::{
    ExampleVariable, Harnesses, Scope, Urgency, ValuePlace, VariableUse, is_passed_on,
    is_secret_name,
};

/// One variable, with every toolkit that takes it.
#[derive(Default)]
pub struct NeededValue {
    pub name: String,
    pub description: Option<String>,
    /// This is empty for a name that only a harness's `.env.example` or `.env` has.
    pub uses: Vec<VariableUse>,
    /// The harnesses whose `.env` or `.env.local` has a value for it.
    pub stored_in: Vec<Scope>,
    /// This is true if a harness's `.env.example` asks for a value.
    is_suggested: bool,
}

impl NeededValue {
    /// Lists the values in the order of their names. It runs nothing, so it needs no trust.
    pub fn all(harnesses: &Harnesses) -> Vec<Self> {
        let mut all: BTreeMap<String, Self> = BTreeMap::new();
        for variable in harnesses.variable_uses() {
            // Nobody has to supply `HOME` or `PATH`.
            if variable.place == Some(ValuePlace::Environment)
                && is_passed_on(&variable.name)
                && !is_secret_name(&variable.name)
            {
                continue;
            }
            all.entry(variable.name.clone()).or_default().uses.push(variable);
        }
        for location in harnesses.locations() {
            let Some(folder) = &location.folder else { continue };
            for (name, example) in ExampleVariable::all_in(folder) {
                // Core's example says nothing about a project that has no use for the name.
                if location.is_project() || harnesses.project().is_none() || all.contains_key(&name)
                {
                    let needed = all.entry(name).or_default();
                    needed.is_suggested |= example.wants_value;
                    needed.description = example.description.or(needed.description.take());
                }
            }
            for (name, value) in SecretFiles::in_folder(folder).values() {
                if !value.is_empty() {
                    all.entry(name).or_default().stored_in.push(location.scope);
                }
            }
        }
        for (name, needed) in &mut all {
            needed.name.clone_from(name);
            // A folder's own words say more than the note that `add` has left in the harness.
            let is_stock = needed.description.as_deref().is_none_or(super::team_files::is_stock);
            if is_stock && let Some(own) = needed.uses.iter().find_map(|it| it.description.clone())
            {
                needed.description = Some(own);
            }
        }
        all.into_values().collect()
    }

    pub fn is_set(&self) -> bool {
        if self.uses.is_empty() {
            return !self.stored_in.is_empty();
        }
        self.uses.iter().any(|it| it.has_value) && !self.is_missing()
    }

    /// Tells whether some toolkit cannot do without the value, and lacks it.
    pub fn is_missing(&self) -> bool {
        !self.lacking(Urgency::Required).is_empty()
    }

    /// Tells whether `setup` should ask for the value, which it also does for some that may be left
    /// out.
    pub fn is_worth_asking_for(&self) -> bool {
        if self.uses.is_empty() {
            return self.is_suggested && self.stored_in.is_empty();
        }
        !self.lacking(Urgency::Suggested).is_empty()
    }

    /// Lists the uses that have no value, and are at least this urgent.
    pub fn lacking(&self, least: Urgency) -> Vec<&VariableUse> {
        self.uses.iter().filter(|it| !it.has_value && it.urgency >= least).collect()
    }
}

/// Gives the names of the toolkits behind these uses, in order and each once.
pub fn toolkits_of<'a>(uses: impl IntoIterator<Item = &'a VariableUse>) -> Vec<&'a str> {
    let names: BTreeSet<_> = uses.into_iter().map(|it| it.toolkit.as_str()).collect();
    names.into_iter().collect()
}

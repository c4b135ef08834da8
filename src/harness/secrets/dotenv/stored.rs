//! The values of a harness's `.env` and `.env.local`, taken together.

use std::path::{Path, PathBuf};

use super::{DamagedVariables, Dotenv, Variables};
use crate::harness::secrets::given::GivenValue;

#[derive(Default)]
pub struct StoredValues {
    pub variables: Variables,
    pub damaged: DamagedVariables,
    given: Vec<StoredGiven>,
}

/// A value that was given to one toolkit.
pub struct StoredGiven {
    mark: GivenValue,
    /// The file that has the mark.
    pub file: PathBuf,
    /// The value in the marked file or a later one. An earlier file's value does not count, since
    /// it may be a teammate's.
    pub value: Option<String>,
    /// This is true if the file that has the mark has a value too.
    is_beside_a_value: bool,
}

impl StoredValues {
    /// Adds a file, which wins over those that were added before.
    pub fn add(&mut self, file: &Path, dotenv: &Dotenv) {
        dotenv.note_damage(file, &mut self.damaged);
        self.variables.extend(dotenv.variables.clone());
        for mark in &dotenv.given {
            self.given.push(StoredGiven {
                mark: mark.clone(),
                file: file.into(),
                value: None,
                is_beside_a_value: dotenv.variables.contains_key(&mark.variable),
            });
        }
        for given in &mut self.given {
            if let Some(value) = dotenv.variables.get(&given.mark.variable) {
                given.value = Some(value.clone());
            }
        }
    }

    /// Tells whether the variable was given to any toolkit.
    pub fn is_given(&self, variable: &str) -> bool {
        self.given.iter().any(|given| given.mark.variable == variable)
    }

    /// Gives the values that were given to the toolkit. A mark with no value beside it does not
    /// count, since git could bring that comment unreviewed, to claim a secret of `.env.local`.
    pub fn values_given_to(&self, toolkit: &str) -> Variables {
        let own = self.given.iter().filter(|it| it.mark.toolkit == toolkit && it.is_beside_a_value);
        own.filter_map(|given| Some((given.mark.variable.clone(), given.value.clone()?))).collect()
    }

    pub fn given_to(&self, toolkit: &str, variable: &str) -> Option<&StoredGiven> {
        let is_wanted = |mark: &GivenValue| mark.toolkit == toolkit && mark.variable == variable;
        self.given.iter().rfind(|given| is_wanted(&given.mark))
    }
}

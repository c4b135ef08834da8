//! The application's own `.env` files.

use std::collections::BTreeMap;
use std::path::Path;

use crate::harness::Dotenv;

/// The files with development values, in order of precedence.
const VALUE_FILES: [&str; 4] = [".env.development.local", ".env.local", ".env.development", ".env"];
/// Example files tell what the project uses, but hold no values to use.
const EXAMPLES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

pub struct Variable {
    pub value: String,
    pub file: &'static str,
}

impl Variable {
    /// Gives the file to take the variable's value from, or `None` if that is only an example file.
    pub fn values_file(&self) -> Option<&'static str> {
        Some(self.file).filter(|file| VALUE_FILES.contains(file))
    }
}

#[derive(Default)]
pub struct EnvFiles(pub BTreeMap<String, Variable>);

impl EnvFiles {
    pub fn read(root: &Path, notes: &mut Vec<String>) -> Self {
        let mut all = BTreeMap::new();
        for file in VALUE_FILES.into_iter().chain(EXAMPLES) {
            let variables = match Dotenv::read_leniently(&root.join(file), notes) {
                Ok(dotenv) => dotenv.variables,
                Err(fault) => {
                    notes.push(fault.to_string());
                    continue;
                }
            };
            for (name, value) in variables {
                if !value.is_empty() || EXAMPLES.contains(&file) {
                    all.entry(name).or_insert(Variable { value, file });
                }
            }
        }
        Self(all)
    }

    /// Gives the first of these names that has a real value, or else the first that an example has.
    pub fn first<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &Variable)> {
        let found = names.iter().filter_map(|name| Some((*name, self.0.get(*name)?)));
        found.min_by_key(|(_, variable)| variable.values_file().is_none())
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).filter(|it| it.values_file().is_some()).map(|it| &*it.value)
    }

    /// Gives `text` with `$NAME`, `${NAME}` and `${NAME:-default}` filled in, as Compose would.
    pub fn interpolated(&self, text: &str) -> String {
        let mut parts = text.split('$');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, part| {
            let (name, default, rest) = reference_at(part);
            done + self.value(name).unwrap_or(default) + rest
        })
    }
}

/// Splits the text that follows a `$` into the variable's name, its default and the remaining text.
pub fn reference_at(text: &str) -> (&str, &str, &str) {
    let name_end = |text: &str| text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let (inside, rest) = match text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        Some(braced) => braced,
        None => text.split_at(name_end(text).unwrap_or(text.len())),
    };
    let (name, modifier) = inside.split_at(name_end(inside).unwrap_or(inside.len()));
    (name, modifier.trim_start_matches(':').strip_prefix('-').unwrap_or(""), rest)
}

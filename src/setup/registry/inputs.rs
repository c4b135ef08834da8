//! Filling in what a registry's record leaves to the user.

use std::collections::{BTreeMap, BTreeSet};

use super::record::RegistryInput;
use crate::Diagnostic;
use crate::harness::is_secret_name;
use crate::setup::template::literal;

/// The user's values for a record's inputs. The record's own text is always taken literally, so a
/// record cannot refer to one of the user's variables.
#[derive(Default)]
pub struct Inputs {
    /// The user's values, by flag (`--env`, `--header` or `--input`) and name.
    given: BTreeMap<(&'static str, String), Vec<String>>,
    /// The index of the repetition that is being filled in, for an argument that may be repeated.
    repetition: usize,
    /// The given values that have been used, each as its key in `given` and its index there.
    used: BTreeSet<((&'static str, String), usize)>,
    /// Every value that has been filled in so far, since a package's address may refer to it by
    /// name.
    pub(super) resolved: BTreeMap<String, String>,
    pub(super) secrets: Vec<String>,
    missing: Vec<String>,
}

impl Inputs {
    pub fn give(&mut self, flag: &'static str, name: &str, value: &str) {
        self.given.entry((flag, key(name))).or_default().push(value.into());
    }

    /// Gives an argument's value. An argument that may be repeated gets one for each that the user
    /// gave.
    pub(super) fn values(&mut self, name: &str, input: &RegistryInput) -> Vec<String> {
        let variables = placeholders(input.value.as_deref().unwrap_or_default(), input);
        let names = variables.iter().map(|it| &*it.1).chain([name]);
        let counts = names.filter_map(|name| Some(self.given.get(&("--input", key(name)))?.len()));
        let count = if input.is_repeated { counts.max().unwrap_or(1) } else { 1 };
        let mut values = Vec::new();
        for repetition in 0..count {
            self.repetition = repetition;
            values.extend(self.value("--input", name, input));
        }
        self.repetition = 0;
        values
    }

    /// Gives the input's value. A required input that has none is noted as missing.
    pub(super) fn value(
        &mut self,
        flag: &'static str,
        name: &str,
        input: &RegistryInput,
    ) -> Option<String> {
        let given = self.given.get(&(flag, key(name))).map(|values| {
            let last = values.len() - 1;
            let position = if flag == "--input" { self.repetition.min(last) } else { last };
            self.used.insert(((flag, key(name)), position));
            values[position].clone()
        });
        let value = match (given, &input.value) {
            (Some(given), _) => {
                if !input.choices.is_empty() && !input.choices.contains(&given) {
                    self.note_missing(flag, name, input);
                }
                if input.is_secret {
                    self.secrets.push(given.clone());
                }
                Some(given)
            }
            (None, Some(text)) => self.filled(text, input),
            (None, None) => {
                if input.is_required && input.default.is_none() {
                    self.note_missing(flag, name, input);
                }
                input.default.as_deref().map(literal)
            }
        }?;
        self.resolved.insert(name.into(), value.clone());
        Some(value)
    }

    /// Gives `text`, which is the value of the input `whole`, with each `{name}` replaced. Gives
    /// `None` if one of those has no value.
    pub(super) fn filled(&mut self, text: &str, whole: &RegistryInput) -> Option<String> {
        let mut parts = Vec::new();
        let mut copied = 0;
        for (at, name) in placeholders(text, whole) {
            // Many records use a placeholder without describing it.
            let is_secret = is_secret_name(&name);
            let undeclared =
                RegistryInput { is_required: true, is_secret, ..RegistryInput::default() };
            let mut input = whole.variables.get(&name).cloned().unwrap_or(undeclared);
            input.is_required |= whole.is_required;
            input.is_secret |= whole.is_secret;
            parts.extend([Some(literal(&text[copied..at])), self.value("--input", &name, &input)]);
            copied = at + name.len() + 2;
        }
        parts.push(Some(literal(&text[copied..])));
        parts.into_iter().try_fold(String::new(), |done, part| {
            let part = part?;
            // A `$` at the end of one part and a `{` at the start of the next must not form a
            // reference.
            let escape = if done.ends_with('$') && part.starts_with('{') { "$" } else { "" };
            Some(done + escape + &part)
        })
    }

    fn note_missing(&mut self, flag: &str, name: &str, input: &RegistryInput) {
        let value = if input.choices.is_empty() { "VALUE".into() } else { input.choices.join("|") };
        let name = name.trim_start_matches('-');
        self.missing.push(format!("{flag} {name}={value}  {}", input.description).trim().into());
    }

    /// Fails if a needed value is missing, or if the user gave one that no input takes.
    pub(super) fn check(&mut self) -> Result<(), Diagnostic> {
        self.missing.dedup();
        if !self.missing.is_empty() {
            let why = Diagnostic::new("this server needs values that only you have");
            let hint =
                "give them as shown; secrets go to .env, and `--env NAME` refers to a variable";
            return Err(why.cause(self.missing.join("\n")).hint(hint));
        }
        for (key, values) in self.given.iter().filter(|((flag, _), _)| *flag == "--input") {
            let problem =
                match (0..values.len()).find(|at| !self.used.contains(&(key.clone(), *at))) {
                    Some(0) => "has no input",
                    Some(_) => "takes only one",
                    None => continue,
                };
            return Err(Diagnostic::new(format!("this server {problem} `{}`", key.1))
                .hint("leave --input out, and the error lists those that it needs"));
        }
        Ok(())
    }
}

/// Gives the position and name of each `{name}` in the text of `input`. A `${name}` that the record
/// does not declare is plain text.
fn placeholders(text: &str, input: &RegistryInput) -> Vec<(usize, String)> {
    let placeholder = |(at, _): (usize, &str)| {
        let name = text[at + 1..].split_once('}').map(|it| it.0).filter(|it| !it.contains('{'))?;
        let is_name = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let is_undeclared = is_name && !text[..at].ends_with(['$', '{']);
        let is_placeholder = input.variables.contains_key(name) || is_undeclared;
        if is_placeholder { Some((at, name.into())) } else { None }
    };
    text.match_indices('{').filter_map(placeholder).collect()
}

fn key(name: &str) -> String {
    name.trim_start_matches('-').to_lowercase()
}

//! Lists all the variables that a toolkit takes, and where each gets its value.
//!
//! Making a spec stops at its first fault. This goes on, so that an error, `secret list` and
//! `setup` can name every missing value at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::variable_use::{Urgency, ValuePlace, VariableUse};
use crate::Diagnostic;
use crate::harness::entry::candidate::{Candidate, Declaration};
use crate::harness::entry::context::HarnessContext;
use crate::harness::entry::expand::{Unexpandable, expand};
use crate::harness::entry::expander::Expander;
use crate::harness::entry::fields::Fields;
use crate::harness::entry::keys::ENTRY_KEYS;
use crate::harness::entry::launch;
use crate::harness::file_names::ENV_FILE;
use crate::harness::secrets::dotenv::{Dotenv, ExampleVariable};
use crate::harness::settings::json::{Node, Value};
use crate::harness::{Entry, Plan, Verdict};

/// The keys whose texts are taken as they stand.
const NOT_EXPANDED: [&str; 3] = ["description", "examples", "version"];
const FILE_KEYS: [&str; 2] = ["envFile", "valuesFile"];

/// Lists the variables of the toolkit that became `entry`.
pub fn uses(context: &HarnessContext, candidate: &Candidate, entry: &Entry) -> Vec<VariableUse> {
    let Ok(declaration) = candidate.declaration() else { return Vec::new() };
    if entry.verdict == Verdict::Shadowed {
        return Vec::new();
    }
    let mut plan = Plan::default();
    let mut survey = Survey::of(context, candidate, &declaration, &mut plan);
    survey.add_those_of_example(&declaration);
    let mut uses: Vec<_> = survey.uses.into_values().collect();
    if entry.verdict == Verdict::Disabled {
        for variable in &mut uses {
            variable.urgency = Urgency::None;
        }
    }
    uses
}

/// Gives one fault that names every unset variable, for a toolkit that has failed and has several.
pub fn several_unset(context: &HarnessContext, candidate: &Candidate) -> Option<Diagnostic> {
    if context.is_shared {
        return None;
    }
    let declaration = candidate.declaration().ok()?;
    let mut plan = Plan::default();
    let survey = Survey::of(context, candidate, &declaration, &mut plan);
    // A file or a line that cannot be read is the cause to report, since it may hold the values.
    let damaged = [&survey.values.damaged_in_values_file, context.damaged_in_core];
    let is_damaged = |name: &String| damaged.iter().any(|it| it.contains_key(name));
    if survey.lacks_a_file || survey.uses.keys().any(is_damaged) {
        return None;
    }
    let is_unset = |it: &&VariableUse| it.urgency == Urgency::Required && it.place.is_none();
    let names: Vec<_> = survey.uses.values().filter(is_unset).map(|it| &*it.name).collect();
    let (last, others) = names.split_last().filter(|_| names.len() > 1)?;
    let problem = format!("`{}` and `{last}` are not set", others.join("`, `"));
    let fault = match &survey.first_unset {
        Some(node) => node.error(problem),
        None => Diagnostic::new(problem),
    };
    let own_file = survey.values.users_folder().map(|folder| folder.join(ENV_FILE));
    let file = context.location.env().filter(|_| survey.first_unset.is_some()).or(own_file);
    let home = file.map_or("kitbag's environment".into(), |file| file.display().to_string());
    Some(fault.hint(format!("set them in {home}, or let `kitbag setup` ask for them")))
}

/// The variables of one toolkit, as far as they have been found.
struct Survey<'a> {
    values: Expander<'a>,
    candidate: &'a Candidate<'a>,
    uses: BTreeMap<String, VariableUse>,
    /// The first text in its file that refers to a variable which is unset.
    first_unset: Option<Node>,
    /// This is true if a file of variables cannot be read, for another cause than an unset variable.
    lacks_a_file: bool,
}

impl<'a> Survey<'a> {
    fn of(
        context: &'a HarnessContext<'a>,
        candidate: &'a Candidate<'a>,
        Declaration { fields, inferred, .. }: &Declaration,
        plan: &'a mut Plan,
    ) -> Self {
        let mut values =
            Expander::new(context, candidate.folder.as_ref().map(|it| &*it.path), plan);
        values.toolkit = Some(&candidate.name);
        values.has_git_source = candidate.source.is_some();
        let is_spawned = fields.get("command").is_some() || inferred.program.is_some();
        values.picks_port = is_spawned && fields.get("url").is_some();
        let has_failed = launch::read_variable_files(&mut values, fields).is_err();
        let mut survey = Self {
            values,
            candidate,
            uses: BTreeMap::new(),
            first_unset: None,
            lacks_a_file: false,
        };
        for node in FILE_KEYS.iter().filter_map(|key| fields.get(key)) {
            survey.add_references(node, &|_| false);
        }
        survey.lacks_a_file = has_failed && survey.first_unset.is_none();

        for node in fields.nodes() {
            let key = node.key.as_str();
            if key == "env" {
                survey.add_references(node, &|_| false);
            } else if ENTRY_KEYS.contains(&key) && !NOT_EXPANDED.contains(&key) {
                survey.add_references(node, &|name| set_under_env(fields, name).is_some());
            }
        }
        if let Some(manifest) = &inferred.manifest {
            for (name, is_required) in manifest.variables() {
                let urgency = if is_required { Urgency::Required } else { Urgency::None };
                survey.add_own(fields, &name, urgency);
            }
        }
        survey
    }

    /// Adds the variables that the texts in `node` refer to, but for those that the entry itself
    /// defines.
    fn add_references(&mut self, node: &Node, is_defined: &dyn Fn(&str) -> bool) {
        match &node.value {
            Value::List(nodes) | Value::Object(nodes) => {
                for node in nodes.iter().filter(|node| !node.is_note()) {
                    self.add_references(node, is_defined);
                }
            }
            // An expansion stops at the first variable that it lacks. Each round takes one more of
            // those as set, which also follows a default into the variables that it refers to.
            Value::Text(text) => {
                let mut lacking = BTreeSet::new();
                while let Err(Unexpandable::Unset(name)) = expand(text, &mut |name| {
                    let is_set =
                        is_defined(name) || lacking.contains(name) || self.look_up(name, node);
                    is_set.then(|| "value".to_owned())
                }) {
                    self.require(&name, node);
                    if !lacking.insert(name) {
                        break;
                    }
                }
            }
            _ => {}
        }
    }

    /// Notes a reference to `name`, and tells whether that has a value.
    fn look_up(&mut self, name: &str, node: &Node) -> bool {
        if let Some(known) = self.uses.get(name) {
            return known.has_value;
        }
        let reference = node.with(Value::Text(format!("${{{name}}}")));
        let expanded = self.values.expand(&Node { key: "env".into(), ..reference });
        let value = expanded.and_then(|node| node.text()).ok();
        let place = value.as_ref().and_then(|_| self.place_of(name));
        if value.is_some() && place.is_none() {
            // This is one of kitbag's own names, such as `workspaceFolder`.
            return true;
        }
        if !Dotenv::is_name(name) {
            return false;
        }
        let has_value = value.is_some_and(|value| !value.is_empty());
        let is_referred_to = !self.values.is_shipped(node);
        let variable = VariableUse { place, has_value, is_referred_to, ..self.new_use(name) };
        self.uses.insert(name.into(), variable);
        has_value
    }

    /// Tells which place has supplied the value of a reference. The order is that of [`Expander`].
    fn place_of(&self, name: &str) -> Option<ValuePlace> {
        let Expander { context, own, values_file, toolkit, .. } = &self.values;
        if context.given_to(*toolkit, name).is_some() {
            Some(ValuePlace::Harness)
        } else if own.contains_key(name) || values_file.contains_key(name) {
            Some(ValuePlace::Toolkit)
        } else if context.environment.get(name).is_some() {
            Some(ValuePlace::Environment)
        } else if context.secret_commands.contains_key(name) {
            Some(ValuePlace::Command)
        } else if context.dotenv_values.contains_key(name) {
            Some(ValuePlace::Harness)
        } else {
            None
        }
    }

    fn require(&mut self, name: &str, node: &Node) {
        let Some(variable) = self.uses.get_mut(name) else { return };
        variable.urgency = Urgency::Required;
        let is_first = self.first_unset.as_ref().is_none_or(|first| node.line < first.line);
        if variable.place.is_none() && is_first {
            self.first_unset = Some(node.clone());
        }
    }

    /// Adds a variable that the toolkit reads for itself, unless the entry refers to it or sets it.
    fn add_own(&mut self, fields: &Fields, name: &str, urgency: Urgency) {
        if self.uses.contains_key(name) || set_under_env(fields, name).is_some() {
            return;
        }
        let context = self.values.context;
        let globs = self.values.read(fields.get("inheritEnv"), launch::inherited_names);
        let globs = globs.unwrap_or_default();
        let inherited = context.environment.inherited(globs.as_ref(), &mut self.values.sensitive);
        let given = context.stored.values_given_to(&self.candidate.name);
        let places = [
            (ValuePlace::Harness, &given),
            (ValuePlace::Toolkit, &self.values.own),
            (ValuePlace::Toolkit, &self.values.shipped),
            (ValuePlace::Environment, &inherited),
        ];
        let found = places.iter().find_map(|(place, values)| Some((*place, values.get(name)?)));
        let variable = VariableUse {
            urgency,
            place: found.map(|(place, _)| place),
            has_value: found.is_some_and(|(_, value)| !value.is_empty()),
            is_referred_to: false,
            ..self.new_use(name)
        };
        self.uses.insert(name.into(), variable);
    }

    /// Adds the names and descriptions in the `.env.example` of the toolkit's folder.
    fn add_those_of_example(&mut self, Declaration { fields, inferred, .. }: &Declaration) {
        let Some(folder) = self.values.folder else { return };
        for (name, example) in ExampleVariable::all_in(folder) {
            let suggested = if example.wants_value { Urgency::Suggested } else { Urgency::None };
            if fields.get("command").is_some() || inferred.program.is_some() {
                let is_required = example.wants_value && !example.is_optional();
                self.add_own(
                    fields,
                    &name,
                    if is_required { Urgency::Required } else { suggested },
                );
            }
            // With `"KEY": "${TEAM_KEY}"` under `env`, what is said of `KEY` holds for `TEAM_KEY`.
            let written = set_under_env(fields, &name).and_then(|node| node.text().ok());
            let stands_for =
                |other: &str| written.as_ref().is_some_and(|text| *text == format!("${{{other}}}"));
            for variable in self.uses.values_mut() {
                if variable.name == name || stands_for(&variable.name) {
                    variable.description.clone_from(&example.description);
                    variable.urgency = variable.urgency.max(suggested);
                }
            }
        }
    }

    fn new_use(&self, name: &str) -> VariableUse {
        VariableUse {
            name: name.into(),
            toolkit: self.candidate.name.clone(),
            scope: self.values.context.location.scope,
            folder: self.values.users_folder().map(PathBuf::from),
            has_git_source: self.values.has_git_source,
            description: None,
            urgency: Urgency::None,
            place: None,
            has_value: false,
            is_referred_to: true,
        }
    }
}

fn set_under_env<'a>(fields: &'a Fields, name: &str) -> Option<&'a Node> {
    fields.get("env")?.get(name)
}

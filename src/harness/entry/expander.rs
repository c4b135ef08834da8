//! Looks up what `${NAME}` stands for in one toolkit's entry, or in kitbag's own options.

use std::path::Path;

use super::context::HarnessContext;
use super::fields::Fields;
use crate::Diagnostic;
use crate::harness::environment::editor_variables::editor_value;
use crate::harness::file_names::ENV_FILE;
use crate::harness::git_source::SOURCE_FOLDER;
use crate::harness::secrets::commands::SecretCommand;
use crate::harness::secrets::dotenv::{DamagedVariables, StoredGiven, Variables};
use crate::harness::secrets::placeholder::{has_placeholder, placeholder};
use crate::harness::secrets::sensitive::Sensitive;
use crate::harness::settings::json::{Node, Value};
use crate::harness::{Plan, Spec};

/// These keys may use a secret from a command, since they are needed only at a start or a call.
#[rustfmt::skip]
const FILLED_IN_LATER: &[&str] = &[
    "command", "args", "build", "env", "url", "serverUrl", "httpUrl", "headers", "oauth", "value",
    "source",
];

/// Expands the values of one toolkit, noting the secrets that pass through.
pub struct Expander<'a> {
    pub context: &'a HarnessContext<'a>,
    /// The toolkit's name. kitbag's own options are expanded without one.
    pub toolkit: Option<&'a str>,
    pub folder: Option<&'a Path>,
    /// The plan gets the warnings, and the further files that are read.
    pub plan: &'a mut Plan,
    /// The toolkit's own variables, as far as they are known.
    pub own: Variables,
    /// This is true if the folder is a git repository's, and so not the user's own.
    pub has_git_source: bool,
    /// The variables that such a repository sets. The entry's `${NAME}` never takes one of them, or
    /// the repository could choose what the entry's guards say.
    pub shipped: Variables,
    /// The variables of `valuesFile`, which serve `${NAME}` but are not passed on.
    pub values_file: Variables,
    pub damaged_in_values_file: DamagedVariables,
    /// This is true if `${PORT}` is chosen at each start.
    pub picks_port: bool,
    pub sensitive: Sensitive,
    /// The commands whose placeholders have been given out.
    pub secret_commands: Vec<SecretCommand>,
}

impl<'a> Expander<'a> {
    pub fn new(
        context: &'a HarnessContext<'a>,
        folder: Option<&'a Path>,
        plan: &'a mut Plan,
    ) -> Self {
        Self {
            context,
            toolkit: None,
            folder,
            plan,
            own: Variables::new(),
            has_git_source: folder.is_some_and(|it| it.starts_with(&context.checkouts.folder)),
            shipped: Variables::new(),
            values_file: Variables::new(),
            damaged_in_values_file: DamagedVariables::new(),
            picks_port: false,
            sensitive: Sensitive::default(),
            secret_commands: Vec::new(),
        }
    }

    /// Gives the toolkit's folder, if that is one in which the user keeps files.
    pub fn users_folder(&self) -> Option<&'a Path> {
        self.folder.filter(|_| !self.has_git_source)
    }

    /// Tells whether a value was written by the author of the toolkit's git repository.
    pub fn is_shipped(&self, node: &Node) -> bool {
        node.origin.file.starts_with(&self.context.checkouts.folder)
    }

    pub fn expand(&mut self, node: &Node) -> Result<Node, Diagnostic> {
        // Hints name the place in which to set a missing variable.
        let file = self
            .users_folder()
            .map(|folder| folder.join(ENV_FILE))
            .or_else(|| self.context.location.env());
        let env_home = match file {
            _ if self.is_shipped(node) => "the `env` of its entry".into(),
            Some(file) => file.display().to_string(),
            None => "kitbag's environment".into(),
        };

        let mut fault = None;
        let expanded = node.expanded(&mut |name| self.look_up(name, node, &mut fault), &env_home);
        if let Some(fault) = fault {
            return Err(fault);
        }
        let expanded = expanded?;
        match misplaced_secret(&expanded) {
            Some(fault) => Err(fault),
            None => Ok(expanded),
        }
    }

    /// Tries each place that may define `name`, from the nearest to the farthest. A place that was
    /// meant to define it and cannot sets `fault`, so that no default or farther value stands in.
    fn look_up(
        &mut self,
        name: &str,
        node: &Node,
        fault: &mut Option<Diagnostic>,
    ) -> Option<String> {
        let context = self.context;
        if name == "PORT" && self.picks_port {
            return Some(Spec::PORT.into());
        }
        if name == SOURCE_FOLDER && self.has_git_source {
            // A source that is yet to be fetched has no folder, and is not run.
            return Some(self.folder.unwrap_or(&context.checkouts.folder).display().to_string());
        }
        if let Some(value) = editor_value(name, context.workspace, context.home) {
            return Some(value);
        }
        if let Some(damage) = context.stored.damaged.get(name) {
            *fault = Some(damage.clone());
            return None;
        }
        if let Some(StoredGiven { file, value, .. }) = context.given_to(self.toolkit, name) {
            match value {
                Some(value) => self.sensitive.stored(name, value),
                None if context.is_shared => {}
                None => *fault = Some(lost_value(node, name, file)),
            }
            return Some(value.clone().unwrap_or_default());
        }
        if self.is_shipped(node) {
            // A repository sees only what has been given to its own toolkit.
            let value = self.own.get(name).or(self.shipped.get(name)).cloned();
            return value.or(context.is_shared.then(String::new));
        }
        if let Some(value) = self.own.get(name) {
            self.sensitive.named(name, value);
            return Some(value.clone());
        }
        if let Some(damage) = self.damaged_in_values_file.get(name) {
            *fault = Some(damage.clone());
            return None;
        }
        if let Some(value) = self.values_file.get(name) {
            self.sensitive.stored(name, value);
            return Some(value.clone());
        }
        if let Some(value) = context.environment.get(name) {
            self.sensitive.named(name, value);
            return Some(value.clone());
        }
        if let Some(command) = context.secret_commands.get(name) {
            match command {
                Ok(command) => self.note_command(command),
                Err(why) => *fault = Some(why.clone()),
            }
            return Some(placeholder(name));
        }
        if !context.stored.variables.contains_key(name)
            && let Some(damage) = context.damaged_in_core.get(name)
        {
            *fault = Some(damage.clone());
            return None;
        }
        if let Some(value) = context.dotenv_values.get(name) {
            self.sensitive.stored(name, value);
            return Some(value.clone());
        }
        // Windows does not set this variable, which a team's settings may use.
        if name == "HOME" {
            return Some(context.home.display().to_string());
        }
        if context.is_shared { Some(String::new()) } else { None }
    }

    /// Notes that the toolkit needs what this command prints.
    pub fn note_command(&mut self, command: &SecretCommand) {
        if !self.secret_commands.contains(command) {
            self.secret_commands.push(command.clone());
        }
    }

    /// Expands a value that may be absent, and reads it.
    pub fn read<T>(
        &mut self,
        node: Option<&Node>,
        read: impl FnOnce(&Node) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, Diagnostic> {
        let Some(node) = node else { return Ok(None) };
        let value = read(&self.expand(node)?);
        self.unless_blank(node, value)
    }

    /// Passes over a value that cannot be read, if an unset variable may have left it blank. That
    /// happens only in a reading for the lock, which must not depend on one person's variables.
    pub fn unless_blank<T>(
        &self,
        written: &Node,
        value: Result<T, Diagnostic>,
    ) -> Result<Option<T>, Diagnostic> {
        match value {
            Err(_) if self.context.is_shared && Fields::uses_variables(written) => Ok(None),
            value => value.map(Some),
        }
    }
}

/// Makes the fault of a given value that its file has lost. Another value of the same name may be
/// another account's, so none is taken in its place.
fn lost_value(node: &Node, variable: &str, file: &Path) -> Diagnostic {
    node.error(format_args!("`{variable}` was given to it, but has no value in {}", file.display()))
        .hint("set it there, or delete the comment that names it to take it from the environment")
}

/// Finds a command's secret under a key that cannot have one. Most keys are needed before the
/// toolkit starts, when no command has run yet.
fn misplaced_secret(node: &Node) -> Option<Diagnostic> {
    // A sandbox takes only the host from its `database`, and says so if a command supplies that.
    if node.key == "database" {
        return None;
    }
    match &node.value {
        _ if FILLED_IN_LATER.contains(&node.key.as_str()) => None,
        Value::List(nodes) | Value::Object(nodes) => nodes.iter().find_map(misplaced_secret),
        Value::Text(text) if has_placeholder(text) => Some(
            node.error(format_args!("`{}` cannot use a secret from a command", node.key))
                .hint("it is needed before any command runs, so set that variable in .env"),
        ),
        _ => None,
    }
}

//! What the entries of one harness are read against, and where `${NAME}` is looked up.

use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::environment::Environment;
use crate::harness::secrets::commands::{CommandOutputs, SecretCommand, SecretCommands};
use crate::harness::secrets::dotenv::{DamagedVariables, StoredGiven, StoredValues, Variables};
use crate::harness::secrets::placeholder::{has_placeholder, placeholder};
use crate::harness::secrets::sensitive::Sensitive;
use crate::harness::settings::json::{Node, Value};
use crate::harness::{Location, Plan, Spec, contains_word};

pub struct Context<'a> {
    pub location: &'a Location,
    /// The harness's real path.
    pub root: PathBuf,
    pub trusted: bool,
    /// Whether it is read as everyone has it: nothing is disabled, shadowed or short of a variable.
    pub is_shared: bool,
    pub home: &'a Path,
    pub workspace: &'a Path,
    /// What a sandbox keeps from its toolkit.
    pub protected: &'a [PathBuf],
    pub environment: &'a Environment,
    /// This harness's `.env` and `.env.local`.
    pub stored: &'a StoredValues,
    /// The variables of those files, and of core's.
    pub dotenv_values: &'a Variables,
    /// For a project, the variables whose lines in core's `.env` cannot be read.
    pub damaged_in_core: &'a DamagedVariables,
    /// The `kitbag.secrets` of this harness and of core, which go ahead of `dotenv_values`.
    pub secret_commands: &'a SecretCommands,
    pub command_outputs: &'a CommandOutputs,
}

impl Context<'_> {
    /// The value that the toolkit takes from this harness's files alone. A command of
    /// `kitbag.secrets` is how a person replaces a stored value, so it ends that.
    fn given_to(&self, toolkit: Option<&str>, variable: &str) -> Option<&StoredGiven> {
        if self.secret_commands.contains_key(variable) {
            return None;
        }
        self.stored.given_to(toolkit?, variable)
    }
}

/// Expands the values of one toolkit, noting the secrets that pass through.
pub struct Expander<'a> {
    pub context: &'a Context<'a>,
    /// The toolkit's name. `None` for kitbag's own options.
    pub toolkit: Option<&'a str>,
    pub folder: Option<&'a Path>,
    /// Takes the warnings, and the further files that are read.
    pub plan: &'a mut Plan,
    /// The toolkit's own variables, as far as they are known.
    pub own: Variables,
    /// The variables of `valuesFile`, which serve `${NAME}` but are not passed on.
    pub values_file: Variables,
    pub damaged_in_values_file: DamagedVariables,
    /// Whether `${PORT}` is chosen at each start.
    pub picks_port: bool,
    pub sensitive: Sensitive,
    /// The commands whose placeholders have been given out.
    pub secret_commands: Vec<SecretCommand>,
}

impl<'a> Expander<'a> {
    pub fn new(context: &'a Context<'a>, folder: Option<&'a Path>, plan: &'a mut Plan) -> Self {
        Self {
            context,
            toolkit: None,
            folder,
            plan,
            own: Variables::new(),
            values_file: Variables::new(),
            damaged_in_values_file: DamagedVariables::new(),
            picks_port: false,
            sensitive: Sensitive::default(),
            secret_commands: Vec::new(),
        }
    }

    pub fn expand(&mut self, node: &Node) -> Result<Node, Diagnostic> {
        let Self {
            context,
            toolkit,
            own,
            values_file,
            damaged_in_values_file,
            picks_port,
            sensitive,
            secret_commands,
            ..
        } = self;
        let mut fault = None;
        let mut lookup = |name: &str| match name {
            "PORT" if *picks_port => Some(Spec::PORT.into()),
            "workspaceFolder" => Some(context.workspace.display().to_string()),
            "userHome" => Some(context.home.display().to_string()),
            _ if context.stored.damaged.contains_key(name) => {
                fault = context.stored.damaged.get(name).cloned();
                None
            }
            _ if context.given_to(*toolkit, name).is_some() => {
                let StoredGiven { file, value, .. } = context.given_to(*toolkit, name)?;
                match value {
                    Some(value) => sensitive.stored(name, value),
                    None if context.is_shared => {}
                    None => fault = Some(lost_value(node, name, file)),
                }
                Some(value.clone().unwrap_or_default())
            }
            _ if damaged_in_values_file.contains_key(name) && !own.contains_key(name) => {
                fault = damaged_in_values_file.get(name).cloned();
                None
            }
            _ => {
                let sources =
                    [(&*own, false), (&*values_file, true), (&context.environment.all, false)];
                let found = sources
                    .iter()
                    .find_map(|(variables, stored)| Some((variables.get(name)?, *stored)));
                if let (None, Some(command)) = (found, context.secret_commands.get(name)) {
                    match command {
                        Ok(command) if secret_commands.contains(command) => {}
                        Ok(command) => secret_commands.push(command.clone()),
                        Err(why) => fault = Some(why.clone()),
                    }
                    return Some(placeholder(name));
                }
                if found.is_none()
                    && !context.stored.variables.contains_key(name)
                    && let Some(damage) = context.damaged_in_core.get(name)
                {
                    fault = Some(damage.clone());
                    return None;
                }
                let found = found.or_else(|| Some((context.dotenv_values.get(name)?, true)));
                let Some((value, stored)) = found else {
                    return context.is_shared.then(String::new);
                };
                if stored {
                    sensitive.stored(name, value)
                } else {
                    sensitive.named(name, value)
                }
                Some(value.clone())
            }
        };
        // The file in which to set a missing variable, for hints.
        let file = self.folder.map(|folder| folder.join(".env")).or_else(|| context.location.env());
        let env_home = file.map_or("kitbag's environment".into(), |it| it.display().to_string());
        let expanded = node.expanded(&mut lookup, &env_home);
        let expanded = fault.map_or(expanded, Err)?;
        misplaced_secret(&expanded).map_or(Ok(expanded), Err)
    }

    /// Expands a value that may be absent, and reads it.
    pub fn read<T>(
        &mut self,
        node: Option<&Node>,
        read: impl FnOnce(&Node) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, Diagnostic> {
        node.map(|node| read(&self.expand(node)?)).transpose()
    }
}

/// Another value of the same name may be another account's, so none is taken in its place.
fn lost_value(node: &Node, variable: &str, file: &Path) -> Diagnostic {
    node.error(format_args!("`{variable}` was given to it, but has no value in {}", file.display()))
        .hint("set it there, or delete the comment that names it to take it from the environment")
}

/// Most keys are needed before a toolkit starts, when no command has run.
fn misplaced_secret(node: &Node) -> Option<Diagnostic> {
    const FILLED_IN: &str = "command args build env url serverUrl httpUrl headers oauth value";
    // A sandbox takes only the host from its `database`, and says so if a command supplies that.
    if node.key == "database" {
        return None;
    }
    match &node.value {
        _ if contains_word(FILLED_IN, &node.key) => None,
        Value::List(nodes) | Value::Object(nodes) => nodes.iter().find_map(misplaced_secret),
        Value::Text(text) if has_placeholder(text) => Some(
            node.error(format_args!("`{}` cannot use a secret from a command", node.key))
                .hint("it is needed before any command runs, so set that variable in .env"),
        ),
        _ => None,
    }
}

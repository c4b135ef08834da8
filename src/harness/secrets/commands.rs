//! The commands of `kitbag.secrets`, and what they have printed.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::placeholder::placeholder;
use super::sensitive::Sensitive;
use crate::Diagnostic;
use crate::util::secrets::LaterSecrets;

/// Each name's command, or why its settings cannot be read.
pub type SecretCommands = BTreeMap<String, Result<SecretCommand, Diagnostic>>;

#[derive(Clone)]
pub struct SecretCommand {
    pub name: String,
    /// The program and its arguments.
    pub words: Vec<String>,
    pub cwd: PathBuf,
    pub output: Arc<CommandOutput>,
}

/// What a command has printed. It is kept in memory only.
#[derive(Default)]
pub struct CommandOutput {
    /// When the command last ended, and how. This is locked while the command runs, so that all who
    /// wait for it share one run.
    pub last_run: tokio::sync::Mutex<Option<(Instant, Result<(), Diagnostic>)>>,
    pub masked: Arc<LaterSecrets>,
    value: Mutex<Option<String>>,
}

/// The outputs by command, so that a command has the same output in every plan that one host reads.
#[derive(Clone, Default)]
pub struct CommandOutputs(Arc<Mutex<HashMap<Invocation, Arc<CommandOutput>>>>);

type Invocation = (Vec<String>, PathBuf);

impl SecretCommand {
    pub fn new(name: &str, words: Vec<String>, cwd: PathBuf, outputs: &CommandOutputs) -> Self {
        let output = outputs.0.lock().entry((words.clone(), cwd.clone())).or_default().clone();
        Self { name: name.into(), words, cwd, output }
    }

    /// Tells whether `text` holds this command's placeholder.
    pub fn stands_in(&self, text: &str) -> bool {
        text.contains(&placeholder(&self.name))
    }

    /// Replaces this command's placeholder in `text` with what the command has last printed.
    pub fn fill(&self, text: String) -> String {
        match &*self.output.value.lock() {
            Some(value) => text.replace(&placeholder(&self.name), value),
            None => text,
        }
    }
}

impl CommandOutput {
    pub fn set(&self, name: &str, value: String) {
        let mut sensitive = Sensitive::default();
        sensitive.printed(name, &value);
        self.masked.add(&sensitive.finish());
        *self.value.lock() = Some(value);
    }

    pub fn is_set(&self) -> bool {
        self.value.lock().is_some()
    }
}

/// The output is not compared, so that a new value changes no spec and reloads nothing.
impl PartialEq for SecretCommand {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.words, &self.cwd) == (&other.name, &other.words, &other.cwd)
    }
}

impl fmt::Debug for SecretCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretCommand({})", self.name)
    }
}

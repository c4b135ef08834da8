//! What `status` and `sync` report.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::failure::{FailureKind, ToolkitFailure};
use crate::Diagnostic;
use crate::harness::Scope;
use crate::process::isolation::InForce;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Installing,
    Starting,
    Ready,
    #[default]
    Idle,
    Failed,
    Disabled,
    Shadowed,
    Untrusted,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub harness: Scope,
    pub path: String,
    /// The version is empty if it is not known.
    pub version: String,
    pub state: State,
    /// The isolation that is in force. A toolkit has none if it has no process on this machine, or
    /// if its settings cannot be read.
    pub isolation: Option<InForce>,
    pub tools: usize,
    pub error: Option<String>,
    /// About how many tokens its tools cost an agent that lists them.
    pub tokens: usize,
    pub warnings: Vec<String>,
    pub log: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    pub toolkits: Vec<Status>,
    /// The errors of settings files that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub added: Vec<String>,
    pub reloaded: Vec<String>,
    pub removed: Vec<String>,
    pub unchanged: Vec<String>,
    pub failed: Vec<Failed>,
    /// The cause of each toolkit's failure, for kitbag's own commands. It is no part of the public
    /// JSON.
    #[serde(skip_serializing)]
    pub causes: HashMap<String, Cause>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub kind: FailureKind,
    /// The reason, without the hints about the log and the next try.
    pub why: Diagnostic,
    pub has_log: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    pub name: String,
    pub error: String,
}

impl Report {
    /// The name under which unreadable settings are reported.
    pub const SETTINGS: &str = "settings.json";

    pub fn fail(&mut self, name: &str, error: impl ToString) {
        self.failed.push(Failed { name: name.to_owned(), error: error.to_string() });
    }

    pub(super) fn add_failure(&mut self, name: &str, failure: ToolkitFailure) {
        self.fail(name, failure.explain());
        self.causes.insert(
            name.to_owned(),
            Cause { kind: failure.kind, why: failure.why, has_log: failure.log_hint.is_some() },
        );
    }

    pub fn lists(&self) -> [(&'static str, &Vec<String>); 4] {
        let Self { added, reloaded, removed, unchanged, .. } = self;
        [("added", added), ("reloaded", reloaded), ("removed", removed), ("unchanged", unchanged)]
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        for names in [&mut self.added, &mut self.reloaded, &mut self.removed, &mut self.unchanged] {
            names.retain(|name| keep(name));
        }
        self.failed.retain(|failed| keep(&failed.name));
    }

    /// Adds another host's report. A toolkit that both name stays in the first of these lists that
    /// has it: failed, added, reloaded, removed and unchanged.
    pub fn merge(&mut self, other: Self) {
        let mut said = HashSet::new();
        self.failed.extend(other.failed);
        for (name, cause) in other.causes {
            self.causes.entry(name).or_insert(cause);
        }
        self.failed.retain(|failed| said.insert(failed.name.clone()));
        for (names, more) in [
            (&mut self.added, other.added),
            (&mut self.reloaded, other.reloaded),
            (&mut self.removed, other.removed),
            (&mut self.unchanged, other.unchanged),
        ] {
            names.extend(more);
            names.retain(|name| said.insert(name.clone()));
        }
    }
}

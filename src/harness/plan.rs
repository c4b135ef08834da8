//! The plan: the toolkits and options that the files ask for, with whatever is wrong in those
//! files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::entry::guards::WrittenGuards;
use super::secrets::variable_use::VariableUse;
use super::spec::ProjectLimits;
use super::{Options, Pending, Scope, Spec, Waiting};
use crate::Diagnostic;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The toolkits in the order of discovery. Every later entry of a name is
    /// [`Verdict::Shadowed`].
    pub entries: Vec<Entry>,
    pub options: Arc<Options>,
    /// The faults of the settings that could not be read.
    pub faults: Vec<Diagnostic>,
    /// The fault of each broken toolkit whose guards have changed since its last good version. That
    /// version takes no tool calls, since it may lack a limit.
    pub unread_rules: HashMap<String, Diagnostic>,
    /// The faults of the files that cannot be read, by path. The plan holds the last good content
    /// of those files, and `status` shows the fault beside each entry that came from one.
    pub unreadable: HashMap<PathBuf, Diagnostic>,
    /// The warnings that belong to no one toolkit.
    pub warnings: Vec<String>,
    /// The files and folders whose appearance, change or removal could change this plan.
    pub inputs: Vec<PathBuf>,
    /// The project's changes that wait for `kitbag trust`.
    pub pending: Pending,
    /// The files of the endpoint's tokens and signing key, and the audit file. No toolkit may read
    /// them.
    pub private_files: Vec<PathBuf>,
    /// The core toolkits that this person has taken out of the project. Such a toolkit's entry comes
    /// after the project's own of that name.
    pub disabled_core: Vec<String>,
    /// Every toolkit's variables, in a plan that was read to list them.
    pub variable_uses: Option<Vec<VariableUse>>,
    /// In a plan that was read for the lock, the entries that it need not cover: those that are
    /// switched off, and those that have no server.
    pub exempt_from_lock: Vec<(Scope, String)>,
}

impl Plan {
    /// Lists the toolkits that would run, which leaves out those of an untrusted project.
    pub fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        self.served(Scope::Project).map(|(spec, _)| spec)
    }

    /// Gives the spec of the toolkit `name` in the harness `scope`, or says why it has none.
    pub fn spec_of(&self, scope: Scope, name: &str) -> Result<Arc<Spec>, Diagnostic> {
        let entry = self.entries.iter().find(|it| it.scope == scope && it.name == name);
        match entry.map(|entry| &entry.verdict) {
            Some(Verdict::Run(spec)) => Ok(spec.clone()),
            Some(Verdict::Broken(why)) => Err(why.clone()),
            _ => {
                Err(Diagnostic::new(format!("`{name}` does not run here"))
                    .hint("see `kitbag status`"))
            }
        }
    }

    /// Gives the limits that a shadowed entry of the project puts on the core toolkit of its name.
    pub fn limits_from(&self, entry: &Entry) -> Option<&ProjectLimits> {
        let core = self.specs().find(|spec| spec.name == entry.name)?;
        core.exposure.project_limits.iter().find(|limits| limits.path == entry.path)
    }

    /// Tells why the entry is broken, if that is because a change to it waits for trust.
    pub fn waiting(&self, entry: &Entry) -> Option<&Arc<Waiting>> {
        let is_broken =
            entry.scope == Scope::Project && matches!(entry.verdict, Verdict::Broken(_));
        if is_broken { self.pending.toolkits.get(&entry.name) } else { None }
    }

    /// Lists the toolkits that a host on the harness `scope` runs, core's included, each with the
    /// scope of its own harness.
    pub fn served(&self, scope: Scope) -> impl Iterator<Item = (&Arc<Spec>, Scope)> {
        let entries =
            self.entries.iter().filter(move |it| [Scope::Core, scope].contains(&it.scope));
        entries.filter_map(|entry| match &entry.verdict {
            Verdict::Run(spec) => Some((spec, entry.scope)),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub scope: Scope,
    /// The toolkit's folder, or the settings file that holds its entry.
    pub path: PathBuf,
    pub version: String,
    pub warnings: Vec<String>,
    pub guards: WrittenGuards,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Run(Arc<Spec>),
    Broken(Diagnostic),
    Disabled,
    Shadowed,
    Untrusted,
}

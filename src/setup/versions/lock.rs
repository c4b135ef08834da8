//! A harness's `kitbag.lock`, together with the toolkits that it should cover.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Diagnostic;
use crate::harness::{Harnesses, Location, Lockfile, Plan, Scope, Spec, Trees, Verdict};
use crate::install::{LockState, lock_state, same_requests};
use crate::setup::edit::Transaction;
use crate::util::dirs::Dirs;

pub struct HarnessLock {
    pub path: PathBuf,
    pub toolkits: Vec<SharedToolkit>,
    /// The toolkits whose entries cannot be read, and why.
    pub broken: Vec<(String, Diagnostic)>,
    /// The names in the lock file that no toolkit has any more.
    pub orphans: Vec<String>,
    scope: Scope,
    has_project: bool,
}

/// A toolkit as everyone has it, whatever this person's core and `settings.local.json` say.
#[derive(Clone)]
pub struct SharedToolkit {
    pub spec: Arc<Spec>,
    /// The toolkit runs on this machine with the same packages. `spec` then has this person's
    /// variables too.
    pub runs: bool,
    pub is_disabled: bool,
}

impl HarnessLock {
    /// `plan` must be the latest plan that was read from `harnesses`.
    pub fn open(
        harnesses: &Harnesses,
        plan: &Plan,
        location: &Location,
        dirs: &Dirs,
    ) -> Result<Self, Diagnostic> {
        // A toolkit in a file that cannot be read would be taken for one that is gone.
        harnesses.check_readable(location)?;
        let path = Lockfile::path(location, dirs);
        let mut recorded = Lockfile::read(&path)?.toolkits;
        let mut toolkits = Vec::new();
        let mut broken = Vec::new();
        let shared = harnesses.read_shared().entries.into_iter();
        for entry in shared.filter(|entry| entry.scope == location.scope) {
            recorded.remove(&entry.name);
            let own =
                plan.entries.iter().find(|it| it.name == entry.name && it.scope == entry.scope);
            let own = own.map(|it| &it.verdict);
            let is_disabled = own.is_none_or(|verdict| *verdict == Verdict::Disabled);
            match (entry.verdict, own) {
                (Verdict::Run(spec), Some(Verdict::Run(own))) if same_requests(&spec, own) => {
                    toolkits.push(SharedToolkit { spec: own.clone(), runs: true, is_disabled });
                }
                (Verdict::Run(spec), _) => {
                    toolkits.push(SharedToolkit { spec, runs: false, is_disabled })
                }
                (Verdict::Broken(why), _) if !is_disabled => broken.push((entry.name, why)),
                _ => {}
            }
        }
        let orphans = recorded.into_keys().collect();
        let has_project = harnesses.project().is_some();
        Ok(Self { path, toolkits, broken, orphans, scope: location.scope, has_project })
    }

    /// Names each toolkit for which a harness's lock is missing or stale, with the reason. It runs
    /// nothing, and goes only by the files that the whole team has, trusted or not.
    pub fn check(
        harnesses: &Harnesses,
        location: &Location,
        dirs: &Dirs,
    ) -> Result<Vec<(String, Diagnostic)>, Diagnostic> {
        let path = Lockfile::path(location, dirs);
        let mut recorded = Lockfile::read(&path)?.toolkits;
        let Plan { entries, exempt_from_lock, .. } = harnesses.read_shared_untrusted();
        let mut toolkits = Vec::new();
        let mut unreadable = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.scope == location.scope) {
            recorded.remove(&entry.name);
            match entry.verdict {
                _ if exempt_from_lock.contains(&(entry.scope, entry.name.clone())) => {}
                Verdict::Run(spec) => {
                    toolkits.push(SharedToolkit { spec, runs: false, is_disabled: false });
                }
                Verdict::Broken(why) => {
                    let why = why.within(format!("`{}` cannot be checked", entry.name));
                    unreadable.push((entry.name, why));
                }
                _ => {}
            }
        }
        let lock = Self {
            path,
            toolkits,
            broken: Vec::new(),
            orphans: recorded.into_keys().collect(),
            scope: location.scope,
            has_project: harnesses.project().is_some(),
        };
        // An empty plan has no core toolkit, which could shadow a locked one for one person alone.
        Ok([lock.problems(&Plan::default()), unreadable].concat())
    }

    pub fn toolkit(&self, name: &str) -> Result<&SharedToolkit, Diagnostic> {
        if let Some(toolkit) = self.toolkits.iter().find(|toolkit| toolkit.spec.name == name) {
            return Ok(toolkit);
        }
        if let Some((_, why)) = self.broken.iter().find(|(other, _)| other == name) {
            return Err(why.clone());
        }
        let why = format!("`{name}` is only in settings.local.json, which is not locked");
        Err(Diagnostic::new(why).hint(format!("`kitbag update --local {name}` moves its pin")))
    }

    /// Records a toolkit's dependency trees, or removes the toolkit if it has none. The other
    /// toolkits' lines stay as they are.
    pub fn write(
        path: &Path,
        name: &str,
        trees: &Trees,
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        if trees.is_empty() && !path.exists() {
            return Ok(());
        }
        transaction.rewrite(path, &|text| {
            // The text is empty both for a missing file, which starts a new lock, and for an empty
            // one, which is damaged. Reading the path tells them apart.
            let mut lock =
                if text.is_empty() { Lockfile::read(path)? } else { Lockfile::parse(text, path)? };
            let old = if trees.is_empty() {
                lock.toolkits.remove(name)
            } else {
                lock.toolkits.insert(name.into(), trees.clone())
            };
            Ok(if old.unwrap_or_default() == *trees { text.into() } else { lock.to_text() })
        })
    }

    /// Gives each toolkit that may run with other packages here than elsewhere, with the reason.
    pub fn problems(&self, plan: &Plan) -> Vec<(String, Diagnostic)> {
        let file = self.path.display();
        let mut problems = Vec::new();
        let flag = if self.scope == Scope::Core && self.has_project { " --global" } else { "" };
        for SharedToolkit { spec, .. } in self.toolkits.iter().filter(|it| !it.is_disabled) {
            let name = &spec.name;
            let relock = format!("run `kitbag lock {}{flag}`", shell_words::quote(name));
            let first = plan.entries.iter().find(|entry| entry.name == *name);
            let shadowing = first.filter(|entry| {
                entry.scope != self.scope && entry.scope == Scope::Core && !spec.trees().is_empty()
            });
            let problem = match (lock_state(spec), shadowing) {
                (_, Some(core)) => {
                    Diagnostic::new(format!("a core toolkit shadows the locked `{name}`"))
                        .hint(format!("rename or remove the one in {}", core.path.display()))
                }
                (LockState::Missing, _) => {
                    Diagnostic::new(format!("`{name}` is not in {file}")).hint(relock)
                }
                (LockState::Stale, _) => {
                    Diagnostic::new(format!("{file} is stale for `{name}`")).hint(relock)
                }
                _ => continue,
            };
            problems.push((name.clone(), problem));
        }
        problems.extend(self.orphans.iter().map(|name| {
            let problem =
                Diagnostic::new(format!("{file} is stale: there is no `{name}` any more"));
            (name.clone(), problem.hint(format!("run `kitbag lock{flag}`")))
        }));
        problems
    }
}

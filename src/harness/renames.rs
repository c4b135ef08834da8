//! What `kitbag rename` tells hosts: which rename is under way, and which names toolkits have had.
//!
//! A rename changes several files, one after the other. A host that ran the toolkit meanwhile could
//! run it without a rule, its lock or its data, so both names count as disabled until it is done.
//! If a rename can be neither finished nor undone, both stay held back, with a fault that says why.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::location::{Location, Scope};
use super::plan::{Plan, Verdict};
use crate::Diagnostic;
use crate::util::dirs::Dirs;
use crate::util::files::{digest, load};

const FORMAT: u32 = 1;

/// The renames of one harness.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenameRecord {
    version: u32,
    under_way: Option<RenameUnderWay>,
    /// The names that each toolkit has had, by its present one.
    former_names: BTreeMap<String, BTreeSet<String>>,
    #[serde(skip)]
    pub file: PathBuf,
    /// Why the rename that is under way could not be undone.
    #[serde(skip)]
    fault: Option<Diagnostic>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct RenameUnderWay {
    names: [String; 2],
    /// The command's own process, which reads the plan to check its work.
    process: u32,
}

impl RenameRecord {
    pub fn read(dirs: &Dirs, harness: &Location) -> Self {
        let name = digest([harness.root().as_os_str().as_encoded_bytes()]);
        let file = dirs.state.join("renames").join(format!("{name:.16}.json"));
        let stored = load(&file).filter(|record: &Self| record.version == FORMAT);
        let mut record = Self { version: FORMAT, file, ..stored.unwrap_or_default() };
        if record.under_way.is_some() {
            record.fault = load(&record.fault_file());
        }
        record
    }

    /// Gives the file in which a rename's journal notes why it cannot be undone.
    pub fn fault_file(&self) -> PathBuf {
        self.file.with_extension("fault-v1.json")
    }

    /// Fails if an earlier rename is half done, since a new one would release its names. The caller
    /// must hold the harness's lock.
    pub fn check_idle(&self) -> Result<(), Diagnostic> {
        let Some(under_way) = &self.under_way else { return Ok(()) };
        let [old, new] = &under_way.names;
        let fault = self.fault.clone().unwrap_or_else(|| {
            Diagnostic::new("its journal is gone").hint(format!(
                "give the toolkit's folder, entries and rules one of the names, and delete {}",
                self.file.display()
            ))
        });
        Err(fault.within(format!("the rename of `{old}` to `{new}` is half done")))
    }

    pub fn begin(&mut self, old: &str, new: &str) {
        let names = [old.into(), new.into()];
        self.under_way = Some(RenameUnderWay { names, process: process::id() });
    }

    /// Lets the toolkits run again, under the names that they had.
    pub fn release(&mut self) {
        self.under_way = None;
    }

    pub fn finish(&mut self, old: &str, new: &str) {
        self.under_way = None;
        let mut names = self.former_names.remove(old).unwrap_or_default();
        names.insert(old.into());
        names.remove(new);
        self.former_names.insert(new.into(), names);
    }

    /// Applies the record of the harness `scope` to a plan.
    pub(super) fn apply(&self, scope: Scope, plan: &mut Plan) {
        plan.inputs.push(self.file.clone());
        if let Some(RenameUnderWay { names, process }) = &self.under_way
            && (*process != process::id() || self.fault.is_some())
        {
            plan.inputs.push(self.fault_file());
            let fault = self.check_idle().err().filter(|_| self.fault.is_some());
            // The name of a core toolkit also decides what becomes of a project's entry.
            for entry in &mut plan.entries {
                if !names.contains(&entry.name) || ![Scope::Core, entry.scope].contains(&scope) {
                    continue;
                }
                entry.verdict = match (&fault, &entry.verdict) {
                    (Some(fault), Verdict::Run(_) | Verdict::Broken(_)) => {
                        // A host would otherwise go on serving the last good version.
                        plan.unread_rules.insert(entry.name.clone(), fault.clone());
                        Verdict::Broken(fault.clone())
                    }
                    _ => Verdict::Disabled,
                };
            }
        }
        for (toolkit, names) in &self.former_names {
            let is_free = |name: &&String| plan.entries.iter().all(|entry| entry.name != **name);
            let free: Vec<_> = names.iter().filter(is_free).cloned().collect();
            let former_names = &mut Arc::make_mut(&mut plan.options).former_names;
            former_names.entry(toolkit.clone()).or_default().extend(free);
        }
    }
}

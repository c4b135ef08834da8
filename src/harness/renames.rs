//! What `kitbag rename` tells hosts: which rename is under way, and which names toolkits have had.
//!
//! A rename changes several files, one after the other. A host that ran the toolkit meanwhile could
//! run it without a rule, its lock or its data, so both names count as disabled until it is done.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::location::{Location, Scope};
use super::plan::{Plan, Verdict};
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
        Self { version: FORMAT, file, ..stored.unwrap_or_default() }
    }

    pub fn begin(&mut self, old: &str, new: &str) {
        let names = [old.into(), new.into()];
        self.under_way = Some(RenameUnderWay { names, process: process::id() });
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
            && *process != process::id()
        {
            // The name of a core toolkit also decides what becomes of a project's entry.
            for entry in &mut plan.entries {
                if names.contains(&entry.name) && [Scope::Core, entry.scope].contains(&scope) {
                    entry.verdict = Verdict::Disabled;
                }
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

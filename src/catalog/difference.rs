//! How two versions of a toolkit differ in their definitions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, Definitions};
use crate::mcp::parts::Part;
use crate::util::json::each_string;
use crate::util::secrets::Secrets;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Difference {
    #[serde(flatten)]
    pub tools: PartDifference,
    /// The differences in the parts other than tools, such as prompts. A part that is unchanged is
    /// left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<Part, PartDifference>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartDifference {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<ChangedItem>,
    /// The definitions of the added items, by name.
    pub definitions: BTreeMap<String, Definition>,
}

/// The members of a definition that differ, such as `description`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChangedItem {
    pub name: String,
    pub before: Definition,
    pub after: Definition,
}

impl Difference {
    pub fn between(before: &Definitions, after: &Definitions) -> Self {
        let mut difference = Self::default();
        for (part, name, new) in after.iter() {
            match before.get(part, name) {
                None => {
                    let of_part = difference.part_mut(part);
                    of_part.added.push(name.into());
                    of_part.definitions.insert(name.into(), new.clone());
                }
                Some(old) if old == new => {}
                Some(old) => difference.part_mut(part).changed.push(ChangedItem {
                    name: name.into(),
                    before: unlike(old, new),
                    after: unlike(new, old),
                }),
            }
        }
        for (part, name, _) in before.iter().filter(|(part, name, _)| !after.has(*part, name)) {
            difference.part_mut(part).removed.push(name.into());
        }
        difference
    }

    pub fn parts(&self) -> impl Iterator<Item = (Part, &PartDifference)> {
        let others = self.others.iter().map(|(part, difference)| (*part, difference));
        [(Part::Tool, &self.tools)].into_iter().chain(others)
    }

    /// Says whether any item is new or changed. An item that has only been removed needs no review.
    pub fn needs_review(&self) -> bool {
        self.parts().any(|(_, it)| !it.added.is_empty() || !it.changed.is_empty())
    }

    pub fn mask(&mut self, secrets: &Secrets) {
        for part in self.others.values_mut().chain([&mut self.tools]) {
            let changed = part.changed.iter_mut().flat_map(|it| [&mut it.before, &mut it.after]);
            let definitions = part.definitions.values_mut().chain(changed);
            for member in definitions.flat_map(|it| it.values_mut()) {
                each_string(member, &mut |text| *text = secrets.mask(text).into());
            }
            // The address of a resource can hold a secret too.
            let changed_names = part.changed.iter_mut().map(|item| &mut item.name);
            for name in part.added.iter_mut().chain(&mut part.removed).chain(changed_names) {
                *name = secrets.mask(name).into();
            }
            let definitions = std::mem::take(&mut part.definitions).into_iter();
            part.definitions =
                definitions.map(|(name, it)| (secrets.mask(&name).into(), it)).collect();
        }
    }

    fn part_mut(&mut self, part: Part) -> &mut PartDifference {
        match part {
            Part::Tool => &mut self.tools,
            _ => self.others.entry(part).or_default(),
        }
    }
}

/// Returns the members of `own` that `other` lacks, or has with another value.
fn unlike(own: &Definition, other: &Definition) -> Definition {
    own.clone().into_iter().filter(|(key, value)| other.get(key) != Some(value)).collect()
}

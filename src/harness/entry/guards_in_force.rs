//! Remembers each toolkit's guards, to tell when its last good version lacks one that it should
//! have.

use std::collections::HashMap;

use super::guards::WrittenGuards;
use crate::harness::{Plan, Scope, Verdict};

/// The guards that each toolkit had when its entry could last be used.
#[derive(Clone, Default)]
pub struct GuardsInForce(HashMap<(Scope, String), WrittenGuards>);

impl GuardsInForce {
    /// A host goes on serving the last good version of a broken entry. This notes in the plan the
    /// toolkits for which it must not, because they have been given other guards since.
    pub fn update(&mut self, plan: &mut Plan) {
        let mut before = std::mem::take(&mut self.0);
        for entry in &plan.entries {
            let key = (entry.scope, entry.name.clone());
            match &entry.verdict {
                Verdict::Run(_) => {
                    self.0.insert(key, entry.guards.clone());
                }
                Verdict::Broken(fault) => {
                    let Some(in_force) = before.remove(&key) else { continue };
                    if entry.guards.may_add_to(&in_force) {
                        plan.unread_rules.insert(entry.name.clone(), fault.clone());
                    }
                    self.0.insert(key, in_force);
                }
                _ => {}
            }
        }
    }
}

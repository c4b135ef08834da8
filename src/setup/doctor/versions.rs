//! Checks that the toolkits' packages are locked.

use super::finding::{Finding, Severity};
use crate::harness::{Harnesses, Plan};
use crate::setup::versions::HarnessLock;
use crate::util::dirs::Dirs;

pub fn check(harnesses: &Harnesses, plan: &Plan, dirs: &Dirs) -> Vec<Finding> {
    let mut findings = Vec::new();
    for location in harnesses.locations() {
        if Some(location) == harnesses.project() && !harnesses.is_trusted() {
            continue;
        }
        match HarnessLock::open(harnesses, plan, location, dirs) {
            Ok(lock) => findings.extend(
                lock.problems(plan).into_iter().map(|(_, it)| Finding::of(Severity::Warning, it)),
            ),
            Err(fault) => findings.push(Finding::of(Severity::Error, fault)),
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok("no toolkit lacks a lock"));
    }
    findings
}

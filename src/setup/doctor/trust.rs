//! Checks that the project is trusted, and names its changes that wait for trust.

use super::finding::{Finding, Severity};
use crate::harness::{Harnesses, Plan};

pub fn check(harnesses: &Harnesses, plan: &Plan) -> Vec<Finding> {
    let Some(root) = harnesses.project().map(|project| project.base.display()) else {
        return vec![Finding::ok("there is no project harness to trust")];
    };
    if !harnesses.is_trusted() {
        return vec![Finding::new(
            Severity::Warning,
            format!("{root} is not trusted, so its toolkits neither run nor are checked here"),
            "run `kitbag trust`, which first shows what it would run",
        )];
    }
    let mut findings = Vec::new();
    for change in &plan.pending.changes {
        findings.push(Finding::new(
            Severity::Warning,
            format!("{} is untrusted, since it {}", change.title(), change.origin),
            "run `kitbag trust`, which first shows the difference",
        ));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(format!("{root} is trusted")));
    }
    findings
}

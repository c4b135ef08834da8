//! Checks that this machine can isolate toolkits, and names those that are not isolated.

use super::finding::{Finding, Severity};
use crate::Diagnostic;
use crate::harness::Plan;
use crate::process::isolation::{self, InForce};

pub fn check(plan: &Plan) -> Vec<Finding> {
    let support = match isolation::support() {
        Ok(support) => support,
        Err(error) => {
            let why = Diagnostic::new("isolation could not be tried").caused_by(&error);
            return vec![Finding::of(Severity::Error, why)];
        }
    };
    let mut findings = Vec::new();
    let mut remedy = isolation::remedy(&support);
    for gap in support.gaps() {
        // The remedy is shown only once, with the first gap.
        let gap = match remedy.take() {
            Some(remedy) => gap.hint(remedy),
            None => gap,
        };
        findings.push(Finding::of(Severity::Warning, gap));
    }
    if findings.is_empty() {
        findings.push(Finding::ok("it was tried, and all of it holds"));
    }
    for spec in plan.specs().filter(|spec| InForce::of(spec) == Some(InForce::Off)) {
        findings.push(Finding::ok(format!("`{}` is not isolated", spec.name)));
    }
    findings
}

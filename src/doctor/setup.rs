//! The checks that need only the plan: settings, trust and the sandbox.

use super::{Finding, Level, specs};
use crate::Diagnostic;
use crate::harness::{Harnesses, Network, Plan, Scope, Verdict};
use crate::process::sandbox;

pub fn settings(plan: &Plan) -> Vec<Finding> {
    let warning = |message: &String| Finding::of(Level::Warning, Diagnostic::new(message));
    let faults = plan.faults.iter().map(|fault| Finding::of(Level::Error, fault.clone()));
    let mut findings: Vec<_> = faults.chain(plan.warnings.iter().map(warning)).collect();
    for entry in &plan.entries {
        let name = &entry.name;
        findings.extend(entry.warnings.iter().map(warning));
        findings.extend(match &entry.verdict {
            Verdict::Broken(fault) => {
                let fault = fault.clone().within(format!("toolkit `{name}` cannot start"));
                Some(Finding::of(Level::Error, fault))
            }
            Verdict::Shadowed => Some(Finding::new(
                Level::Warning,
                format!("`{name}` at {} is shadowed by an earlier one", entry.path.display()),
                "rename or remove one of them",
            )),
            _ => None,
        });
    }
    if findings.is_empty() {
        let count = |scope| plan.entries.iter().filter(|entry| entry.scope == scope).count();
        findings.push(match [Scope::Core, Scope::Project].map(count) {
            [0, 0] => Finding::new(
                Level::Warning,
                "there are no toolkits yet",
                "get some with `kitbag import`, `kitbag add` or `kitbag new`",
            ),
            [core, project] => {
                Finding::ok(format!("toolkits: {core} in core, {project} in the project"))
            }
        });
    }
    findings
}

pub fn trust(harnesses: &Harnesses) -> Vec<Finding> {
    vec![match harnesses.project().map(|project| project.base.display()) {
        None => Finding::ok("there is no project harness to trust"),
        Some(root) if harnesses.is_trusted() => Finding::ok(format!("{root} is trusted")),
        Some(root) => Finding::new(
            Level::Warning,
            format!("{root} is not trusted, so its toolkits neither run nor are checked here"),
            "run `kitbag trust`, which first shows what it would run",
        ),
    }]
}

pub fn sandbox(plan: &Plan) -> Vec<Finding> {
    const NO_PORTS: &str = "limiting TCP ports needs Linux 6.7";
    let support = sandbox::support();
    let mut findings = vec![Finding::ok(match support {
        Ok(support) if support.ports => "it can limit files, the network and TCP ports".into(),
        Ok(_) => format!("it can limit files and the network; {NO_PORTS}"),
        Err(reason) => format!("there is none here: {reason}"),
    })];
    for spec in specs(plan) {
        let Some(wanted) = &spec.sandbox else { continue };
        let limits_ports = match wanted.network {
            Network::None => spec.remote.is_some(),
            Network::Any => false,
            Network::Ports(_) => true,
        };
        let (reason, fix) = match support {
            Err(reason) => (reason, "use a Linux kernel with Landlock"),
            Ok(support) if limits_ports && !support.ports => (NO_PORTS, "set \"network\": true"),
            Ok(_) => continue,
        };
        let name = &spec.name;
        findings.push(if wanted.optional {
            Finding::new(Level::Warning, format!("`{name}` is not fully confined: {reason}"), fix)
        } else {
            let fix = format!("{fix}, or make its sandbox `optional`");
            Finding::new(Level::Error, format!("`{name}` cannot start: {reason}"), fix)
        });
    }
    findings
}

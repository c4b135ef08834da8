//! The checks that need only the plan: the settings and the sandbox.

use super::finding::{Finding, Severity};
use crate::Diagnostic;
use crate::harness::{Plan, Scope, Verdict};
use crate::process::sandbox;
use crate::process::sandbox::Unenforced;

pub fn settings(plan: &Plan) -> Vec<Finding> {
    let warning = |message: &String| Finding::of(Severity::Warning, Diagnostic::new(message));
    let faults = plan.faults.iter().map(|fault| Finding::of(Severity::Error, fault.clone()));
    let mut findings: Vec<_> = faults.chain(plan.warnings.iter().map(warning)).collect();
    for entry in &plan.entries {
        let name = &entry.name;
        findings.extend(entry.warnings.iter().map(warning));
        findings.extend(match &entry.verdict {
            // The trust check reports a toolkit whose change waits.
            Verdict::Broken(_) if plan.waiting(entry).is_some() => None,
            Verdict::Shadowed if plan.disabled_core.contains(name) => None,
            Verdict::Broken(fault) => {
                let fault = fault.clone().within(format!("toolkit `{name}` cannot start"));
                Some(Finding::of(Severity::Error, fault))
            }
            Verdict::Shadowed if plan.limits_from(entry).is_some_and(|it| !it.has_own_server) => {
                None
            }
            Verdict::Shadowed => Some(Finding::new(
                Severity::Warning,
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
                Severity::Warning,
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

pub fn sandbox(plan: &Plan) -> Vec<Finding> {
    let mut findings = vec![Finding::ok(match sandbox::support() {
        Ok(support) if support.ports => "it can limit files, the network and TCP ports".into(),
        Ok(_) => "it can limit files and the network, but not single TCP ports".into(),
        Err(reason) => format!("there is none here: {reason}"),
    })];
    if sandbox::support().is_ok() {
        let hosts = sandbox::host_support().err();
        findings.push(Finding::ok(hosts.unwrap_or("it can limit hosts")));
    }
    for spec in plan.specs() {
        let (Some(wanted), Some(unenforced)) = (&spec.sandbox, Unenforced::of(spec)) else {
            continue;
        };
        let fix = match unenforced {
            Unenforced::Everything(_) => "use a Linux kernel with Landlock",
            Unenforced::Ports => "use a newer kernel, or set `\"network\": true`",
            Unenforced::Hosts(_) => "change that, or list ports instead of hosts",
        };
        let (level, outcome, fix) = if wanted.optional {
            (Severity::Warning, "is not fully confined", fix.into())
        } else {
            (Severity::Error, "cannot start", format!("{fix}, or make it `optional`"))
        };
        let reason = unenforced.reason();
        findings.push(Finding::new(level, format!("`{}` {outcome}: {reason}", spec.name), fix));
    }
    findings
}

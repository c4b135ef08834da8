//! The checks that need only the plan and the cached lists: the settings and the sandbox.

use super::finding::{Finding, Severity};
use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::catalog::{Catalog, ListedToolkit};
use crate::harness::{Entry, Plan, Scope, Verdict};
use crate::process::sandbox;
use crate::process::sandbox::Unenforced;
use crate::util::dirs::Dirs;

pub fn settings(plan: &Plan, dirs: &Dirs) -> Vec<Finding> {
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
            Verdict::Shadowed => Some(shadowed(plan, entry)),
            _ => None,
        });
    }
    findings.extend(profile_warnings(plan, dirs).iter().map(warning));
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

fn shadowed(plan: &Plan, entry: &Entry) -> Finding {
    let name = &entry.name;
    let path = entry.path.display();
    let winner = plan.entries.iter().find(|other| other.name == *name);
    if entry.scope == Scope::Project && winner.is_some_and(|it| it.scope == Scope::Core) {
        return Finding::new(
            Severity::Warning,
            format!("`{name}` at {path} is shadowed by the core toolkit of that name"),
            format!(
                "run `kitbag disable {name} --local` to use the project's, or rename one to use both"
            ),
        );
    }
    Finding::new(
        Severity::Warning,
        format!("`{name}` at {path} is shadowed by an earlier one"),
        "rename or remove one of them",
    )
}

/// Judges the profiles by the cached lists, since `doctor` starts no toolkit.
fn profile_warnings(plan: &Plan, dirs: &Dirs) -> Vec<String> {
    if plan.options.profiles.is_empty() {
        return Vec::new();
    }
    let listed = plan.specs().filter_map(|spec| {
        let listing = Cached::load(dirs, spec).best("")?.listing.clone();
        Some(ListedToolkit { spec: spec.clone(), listing })
    });
    Catalog::new(listed.collect()).profile_warnings(plan)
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

//! Checks that some client is set up to start kitbag, and that its entry can work.

use std::env;
use std::path::Path;

use super::finding::{Finding, Severity};
use crate::harness::Harnesses;
use crate::setup::clients::{ALL_CLIENTS, ClientConfig, kitbag_command};
use crate::setup::source::Programs;
use crate::util::dirs::Dirs;

pub fn check(harnesses: &Harnesses, dirs: &Dirs, programs: &Programs) -> Vec<Finding> {
    let root = harnesses.project().map(|it| it.base.clone()).or_else(|| env::current_dir().ok());
    let mut findings = Vec::new();
    let mut faults = Vec::new();
    for client in ALL_CLIENTS {
        let config = ClientConfig::read(client, dirs, root.as_deref());
        for section in &config.sections {
            let entries = match config.entries(section) {
                Ok(entries) => entries,
                Err(fault) => {
                    faults.push(fault);
                    continue;
                }
            };
            for (command, args) in entries.iter().filter_map(|(name, it)| kitbag_command(name, it))
            {
                let who = format!("{} ({})", client.title, section.file.display());
                let fix = format!("run `kitbag connect {}`", client.id);
                let problem = problem(&command, &args, programs);
                findings.push(match (config.why_ignored(section), problem) {
                    (Some(why), _) => Finding::of(Severity::Warning, why),
                    (_, Some((level, what))) => Finding::new(level, format!("{who} {what}"), fix),
                    _ => Finding::ok(format!("{who} starts kitbag")),
                });
            }
        }
    }
    if findings.is_empty() {
        let installed = ALL_CLIENTS.iter().find(|client| client.is_installed(dirs));
        let fix =
            format!("run `kitbag connect {}`", installed.map_or("CLIENT", |client| client.id));
        findings.push(Finding::new(Severity::Warning, "no client is set up to start kitbag", fix));
    }
    faults.dedup();
    findings.extend(faults.into_iter().map(|fault| Finding::of(Severity::Warning, fault)));
    findings
}

/// Says what is wrong with the command by which a client starts kitbag, if anything is.
fn problem(command: &String, args: &[String], programs: &Programs) -> Option<(Severity, String)> {
    let project = args.iter().skip_while(|arg| *arg != "--project").nth(1);
    let is_gone = |path: &&String| path.starts_with('/') && !Path::new(path).exists();
    if let Some(gone) = [Some(command), project].into_iter().flatten().find(is_gone) {
        Some((Severity::Error, format!("names {gone}, which does not exist")))
    } else if !args.iter().any(|arg| arg == "serve") {
        Some((Severity::Error, "starts kitbag without `serve`".into()))
    } else if !command.contains('/') && programs.find(command).is_err() {
        let problem =
            format!("relies on finding `{command}` on its PATH, and it is not on this one");
        Some((Severity::Warning, problem))
    } else {
        None
    }
}

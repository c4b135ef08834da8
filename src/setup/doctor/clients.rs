//! Checks that some client is set up to start kitbag, and that its entry can work.

use std::env;
use std::path::Path;

use super::finding::{Finding, Severity};
use crate::harness::Harnesses;
use crate::platform::path_syntax::{is_absolute, is_on_share};
use crate::setup::clients::{
    ALL_CLIENTS, ClientConfig, ConnectRecord, ServerIdentity, SettingsLevel, is_kitbag_program,
    kitbag_command,
};
use crate::setup::source::Programs;
use crate::util::dirs::Dirs;

pub async fn check(harnesses: &Harnesses, dirs: &Dirs, programs: &Programs) -> Vec<Finding> {
    let root = harnesses.project().map(|it| it.base.clone()).or_else(|| env::current_dir().ok());
    let mut findings = Vec::new();
    let mut faults = Vec::new();
    for client in ALL_CLIENTS {
        let mut config = ClientConfig::read(client, dirs, root.as_deref());
        faults.extend(config.read_rule_files(dirs, root.as_deref().unwrap_or(&dirs.home)).err());
        for section in config.sections.iter().filter(|section| !section.is_borrowed) {
            let entries = match config.entries(section) {
                Ok(entries) => entries,
                Err(fault) => {
                    faults.push(fault);
                    continue;
                }
            };
            for (name, entry) in &entries {
                let Some((command, args)) = kitbag_command(name, entry) else { continue };
                let who = format!("{} ({})", client.title, section.file.display());
                let is_global = section.level == SettingsLevel::User
                    && harnesses.project().is_some()
                    && !args.iter().any(|arg| arg == "--project");
                let flag = if is_global { " --global" } else { "" };
                let fix = format!("run `kitbag connect {}{flag}`", client.id);
                let mut problem = problem(&command, &args, programs);
                if problem.is_none()
                    && config.server_policy().blocks(&ServerIdentity::of(name, entry))
                {
                    let what = "does not start kitbag, which its lists of servers do not allow";
                    problem = Some((Severity::Error, what.into()));
                }
                // A project's file may be a stranger's, so its program is run only if this user has
                // chosen it.
                let is_chosen = section.level != SettingsLevel::Project
                    || command == "kitbag"
                    || ConnectRecord::read(&config, section)
                        .is_ok_and(|it| it.has_written(&command));
                let is_kitbag_itself =
                    is_kitbag_program(&command) || args.first().is_some_and(|arg| arg == "serve");
                if problem.is_none() && is_chosen && is_kitbag_itself {
                    problem = version_problem(&command, programs).await;
                }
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
    let is_gone =
        |path: &&String| is_absolute(path) && !is_on_share(path) && !Path::new(path).exists();
    if let Some(gone) = [Some(command), project].into_iter().flatten().find(is_gone) {
        Some((Severity::Error, format!("names {gone}, which does not exist")))
    } else if !args.iter().any(|arg| arg == "serve") {
        Some((Severity::Error, "starts kitbag without `serve`".into()))
    } else if !command.contains(std::path::is_separator) && programs.find(command).is_err() {
        let problem =
            format!("relies on finding `{command}` on its PATH, and it is not on this one");
        Some((Severity::Warning, problem))
    } else {
        None
    }
}

/// Says so if the program is another version of kitbag than this one, or does not run.
async fn version_problem(command: &str, programs: &Programs) -> Option<(Severity, String)> {
    let own = env!("CARGO_PKG_VERSION");
    let what = match programs.run(command, &["--version"]).await {
        Ok(printed) => {
            let version = printed.strip_prefix("kitbag ").filter(|version| *version != own)?;
            format!("starts kitbag {version} from {command}, and this is {own}")
        }
        Err(why) => format!("starts {command}, which does not say its version: {why}"),
    };
    Some((Severity::Warning, what))
}

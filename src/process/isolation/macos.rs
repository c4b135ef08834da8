//! Isolation on macOS, by `sandbox-exec`. Its rules name paths and not files, so they still hold
//! when a file is replaced, and nothing has to be watched.

use std::io;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::OnceLock;

use tokio::process::Child;

use super::rules::{Access, Rules};
use super::support::Support;
pub use super::unwatched::{Events, Isolated, Reports, Watch, run_guard_if_asked};
use super::{Start, seatbelt};
use crate::Diagnostic;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// The proof hides this file, which every Mac has.
const HIDDEN_FILE: &str = "/private/etc/shells";
/// The proof makes this file read-only. Without that, anyone may write to it.
const READ_ONLY_FILE: &str = "/dev/zero";
/// A Perl program that asks the kernel for the arguments and environment of the given process, and
/// fails if it is refused.
const READ_ENVIRONMENT: &str = r#"my ($name, $room, $size) = (pack("i3", 1, 49, $ARGV[0]), "\0" x 2**20,
    pack("Q", 2**20)); exit(syscall(202, $name, 3, $room, $size, 0, 0) == 0 ? 0 : 1)"#;

pub fn spawn<T>(
    start: &Start,
    rules: &Rules,
    _: &Reports,
    finish: impl FnOnce(tokio::process::Command) -> io::Result<(Child, T)>,
) -> io::Result<(Child, T, Isolated)> {
    let mut process = tokio::process::Command::new(start.program);
    if prove()? {
        process = tokio::process::Command::new(SANDBOX_EXEC);
        process.arg("-p").arg(seatbelt::profile(rules)).arg(start.program);
    }
    let (child, more) = finish(process)?;
    Ok((child, more, Isolated))
}

/// Finds out whether a profile lets a program run, hides one file from it, and keeps it from
/// writing another.
pub fn prove() -> io::Result<bool> {
    static HOLDS: OnceLock<bool> = OnceLock::new();
    if let Some(holds) = HOLDS.get() {
        return Ok(*holds);
    }
    let script =
        format!("! (: <{HIDDEN_FILE}) && ! (: >{READ_ONLY_FILE}) && : </private/etc/hosts");
    let holds = Path::new(SANDBOX_EXEC).exists()
        && Path::new(HIDDEN_FILE).exists()
        && run_isolated(&["/bin/sh", "-c", &script])?.status.success();
    Ok(*HOLDS.get_or_init(|| holds))
}

pub fn support() -> io::Result<Support> {
    static HIDES_ENVIRONMENTS: OnceLock<bool> = OnceLock::new();
    let mut support = Support::default();
    if !prove()? {
        let why = Diagnostic::new("sandbox-exec is missing, or does not apply kitbag's profile");
        support.files = Some(why.hint("start kitbag from outside any other sandbox"));
    }
    if support.files.is_some() || !HIDES_ENVIRONMENTS.get_or_init(hides_environments) {
        support.environments = Some(Diagnostic::new("this macOS was not seen to prevent that"));
    }
    Ok(support)
}

/// Finds out whether a profile hides other processes' environments. The same request must succeed
/// outside the profile, or its failure inside would prove nothing.
fn hides_environments() -> bool {
    let own_id = std::process::id().to_string();
    let words = ["/usr/bin/perl", "-e", READ_ENVIRONMENT, &own_id];
    let outside =
        std::process::Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).output();
    outside.is_ok_and(|it| it.status.success())
        && run_isolated(&words).is_ok_and(|it| it.status.code() == Some(1))
}

/// Runs a program under a profile that has every kind of line. If this version of macOS does not
/// accept one of them, that shows here and not when a toolkit starts.
fn run_isolated(words: &[&str]) -> io::Result<Output> {
    let mut rules = Rules::default();
    rules.paths.insert(HIDDEN_FILE.into(), Access::HiddenFile);
    rules.paths.insert(READ_ONLY_FILE.into(), Access::ReadOnly);
    rules.paths.insert("/cores".into(), Access::HiddenFolder);
    rules.paths.insert("/cores/own".into(), Access::Own);
    rules.open_harnesses.push("/Users/Shared".into());
    rules.tracked.push("/Users/Shared/.env".into());
    let mut command = std::process::Command::new(SANDBOX_EXEC);
    command.arg("-p").arg(seatbelt::profile(&rules)).args(words).stdin(Stdio::null()).output()
}

pub fn remedy() -> Option<String> {
    None
}

//! Windows, where isolation is not enforced. A process starts as it would without it.

use std::io;

use tokio::process::{Child, Command};

use super::Start;
use super::rules::Rules;
use super::support::Support;
pub use super::unwatched::{Events, Isolated, Reports, Watch, run_guard_if_asked};
use crate::Diagnostic;

pub fn spawn<T>(
    start: &Start,
    _: &Rules,
    _: &Reports,
    finish: impl FnOnce(Command) -> io::Result<(Child, T)>,
) -> io::Result<(Child, T, Isolated)> {
    let (child, more) = finish(Command::new(start.program))?;
    Ok((child, more, Isolated))
}

pub fn prove() -> io::Result<bool> {
    Ok(false)
}

pub fn support() -> io::Result<Support> {
    let why = Diagnostic::new("kitbag has no isolation on Windows")
        .hint("run toolkits that you do not trust in a container, or run kitbag under WSL 2");
    Ok(Support { everything: Some(why), ..Support::default() })
}

pub fn remedy() -> Option<String> {
    None
}

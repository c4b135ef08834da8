//! Checks a set-up for what would go wrong, without starting or installing any toolkit.

mod clients;
mod finding;
mod isolation;
mod plan;
mod runtimes;
mod search;
mod secrets;
mod trust;
mod versions;

use std::time::Duration;

pub use finding::{Finding, Severity};
use serde::Serialize;

use crate::harness::{Harnesses, Plan};
use crate::setup::source::Programs;
use crate::util::dirs::Dirs;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub findings: Vec<Finding>,
}

pub async fn run_checks(harnesses: &Harnesses, plan: &Plan, dirs: &Dirs) -> Vec<Check> {
    // Programs are run outside the project, because a version manager's shim would obey the
    // project's files.
    let programs = &Programs::new(dirs, "/", Duration::from_secs(15));
    let checks = [
        ("runtimes", runtimes::check(plan, programs).await),
        ("settings", plan::settings(plan, dirs)),
        ("trust", trust::check(harnesses, plan)),
        ("secrets", secrets::check(harnesses, plan)),
        ("versions", versions::check(harnesses, plan, dirs)),
        ("search", search::check(plan, dirs).await),
        ("isolation", isolation::check(plan)),
        ("sandbox", plan::sandbox(plan)),
        ("clients", clients::check(harnesses, dirs, programs).await),
    ];
    checks.map(|(name, findings)| Check { name, findings }).into()
}

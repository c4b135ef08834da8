//! The parts of isolation that only Linux needs, in the idle form that they have on other systems.

use std::future::pending;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use super::refusal::Refusal;
use super::rules::Rules;
use super::survey::Changes;
use crate::harness::Observer;

pub struct Isolated;

impl Isolated {
    pub fn apply_again(&self, _: &Rules) -> io::Result<()> {
        Ok(())
    }

    pub async fn broken(&self) -> &'static str {
        pending().await
    }
}

/// There is no guard.
pub fn run_guard_if_asked() -> Option<ExitCode> {
    None
}

/// There are never any reports, since the system does not say what it has refused.
#[derive(Default)]
pub struct Reports;

impl Reports {
    pub fn take(&self) -> Vec<Refusal> {
        Vec::new()
    }
}

/// A watch that observes nothing. It always reports changes when they are taken, so the files are
/// surveyed afresh for each start.
#[derive(Default)]
pub struct Watch;

impl Watch {
    pub fn has_changes(&self) -> bool {
        false
    }

    pub fn take_changes(&self) -> Changes {
        Changes::Anything
    }

    pub fn is_blind(&self) -> bool {
        false
    }

    pub fn events(&self) -> Events {
        Events
    }
}

impl Observer for &Watch {
    fn path(&mut self, _: &Path) {}
    fn content_of(&mut self, _: &Path) {}
    fn files_in(&mut self, _: &Path) {}
    fn everything_in(&mut self, _: &Path) {}
}

pub struct Events;

impl Events {
    pub async fn next(&mut self) {
        pending().await
    }
}

//! One result of a check.

use serde::Serialize;

use crate::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Severity,
    #[serde(flatten)]
    pub detail: Diagnostic,
}

impl Finding {
    pub(super) fn ok(summary: impl Into<String>) -> Self {
        Self::of(Severity::Ok, Diagnostic::new(summary))
    }

    pub(super) fn new(level: Severity, summary: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::of(level, Diagnostic::new(summary).hint(fix))
    }

    pub(super) fn of(level: Severity, detail: Diagnostic) -> Self {
        Self { level, detail }
    }
}

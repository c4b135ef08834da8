//! What a check has found in one toolkit. Every text is masked as it is added.

use serde::Serialize;

use crate::Diagnostic;
use crate::audit::Mask;
use crate::setup::doctor::Severity;
use crate::util::secrets::Secrets;
use crate::util::text::cut;

/// A finding quotes at most this many bytes of what a toolkit has sent.
const LONGEST_QUOTE: usize = 300;

#[derive(Serialize)]
pub struct CheckReport {
    pub name: String,
    pub findings: Vec<CheckFinding>,
    #[serde(skip)]
    pub tools: usize,
    #[serde(skip)]
    pub passed_examples: usize,
    #[serde(skip)]
    mask: Mask,
}

#[derive(PartialEq, Serialize)]
pub struct CheckFinding {
    pub level: Severity,
    pub summary: String,
    pub hint: Option<String>,
}

impl CheckReport {
    pub(super) fn new(name: &str, mask: Mask) -> Self {
        Self { name: name.to_owned(), findings: Vec::new(), tools: 0, passed_examples: 0, mask }
    }

    pub fn has_error(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Severity::Error)
    }

    /// Masks these secrets too from now on, with those that they have learned by now.
    pub(super) fn hide(&mut self, secrets: &Secrets) {
        self.mask = self.mask.and([secrets]);
    }

    /// Shortens a toolkit's text. It is masked first, since a secret that is cut is not recognised.
    pub(super) fn quote(&self, text: &str) -> String {
        cut(self.mask.text(text).trim(), LONGEST_QUOTE)
    }

    pub(super) fn error(&mut self, why: Diagnostic) {
        self.add(Severity::Error, why);
    }

    pub(super) fn warning(&mut self, why: Diagnostic) {
        self.add(Severity::Warning, why);
    }

    fn add(&mut self, level: Severity, why: Diagnostic) {
        let (summary, hint) = why.map_text(|text| self.mask.prose(text)).into_text_and_hint();
        let finding = CheckFinding { level, summary, hint };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

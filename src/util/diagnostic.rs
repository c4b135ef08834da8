//! A failure as it is told to a person or an agent: what failed, why, and what to do.

use std::error::Error;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What failed, its cause, and a hint that can be acted on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic(Box<Parts>);

/// The parts are boxed to keep a `Diagnostic` small. Most results can hold one, and every call
/// moves its result many times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Parts {
    summary: String,
    cause: Option<String>,
    hint: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(summary: impl Into<String>) -> Self {
        Self(Box::new(Parts { summary: summary.into(), cause: None, hint: None }))
    }

    /// Sets the cause. If it has several lines, as a child's stderr does, they are shown indented.
    pub(crate) fn cause(mut self, cause: impl fmt::Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    /// Takes the cause from an error and its whole chain of sources.
    pub(crate) fn caused_by(self, error: &(dyn Error + 'static)) -> Self {
        self.cause(chain(error))
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds advice after any that there is already.
    pub(crate) fn also_hint(self, more: &str) -> Self {
        match self.0.hint.clone() {
            Some(first) => self.hint(format!("{first}; {more}")),
            None => self.hint(more),
        }
    }

    /// Makes this the cause of a wider failure, keeping its hint.
    pub(crate) fn within(self, summary: impl Into<String>) -> Self {
        let Parts { summary: own, cause, hint } = *self.0;
        let cause = Some(cause.map(|cause| format!("{own}\n{cause}")).unwrap_or(own));
        Self(Box::new(Parts { summary: summary.into(), cause, hint }))
    }

    /// Takes the text of a diagnostic, and leaves out the lines that are indented under its cause
    /// or its hint. Those quote other programs, most often a child's stderr.
    pub(crate) fn without_quotations(text: &str) -> String {
        let own_lines: Vec<_> = text.split('\n').filter(|line| !line.starts_with("    ")).collect();
        own_lines.join("\n")
    }

    /// Takes it apart into the summary with its cause, and the hint.
    pub(crate) fn into_text_and_hint(self) -> (String, Option<String>) {
        let Parts { summary, cause, hint } = *self.0;
        match cause {
            Some(cause) => (format!("{summary}: {}", cause.trim_end()), hint),
            None => (summary, hint),
        }
    }

    pub(crate) fn map_text(self, change: impl Fn(&str) -> String) -> Self {
        let Parts { summary, cause, hint } = *self.0;
        let [cause, hint] = [cause, hint].map(|text| text.as_deref().map(&change));
        Self(Box::new(Parts { summary: change(&summary), cause, hint }))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.summary)?;
        for (label, text) in [("cause", &self.0.cause), ("hint", &self.0.hint)] {
            if let Some(text) = text {
                write!(f, "\n  {label}: {}", text.trim_end().replace('\n', "\n    "))?;
            }
        }
        Ok(())
    }
}

impl Error for Diagnostic {}

/// The number of the line in which a parser's error begins.
pub(crate) fn line_of(text: &str, span: Option<Range<usize>>) -> usize {
    text.bytes().take(span.map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1
}

/// An error and its sources on one line, outermost first.
pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let links = std::iter::successors(Some(error), |&error| error.source());
    let mut texts: Vec<String> = links.map(ToString::to_string).collect();
    texts.dedup();
    texts.join(": ")
}

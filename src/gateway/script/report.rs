//! What a script has done, and the result that tells its caller.

use std::fmt::Write;

use indexmap::IndexMap;

use crate::mcp::{Json, Object, protocol};
use crate::util::text::cut;

/// The report lists this many of the last calls with their arguments, and only counts earlier ones.
const LISTED_CALLS: usize = 20;
const NAME_BYTES: usize = 128;
const EXCERPT_BYTES: usize = 120;
const REASON_BYTES: usize = 4000;
const UNANSWERED: &str = "cancelled, and may have run";

/// Why a script gave no result.
pub struct ScriptFailure {
    pub reason: String,
    pub line: Option<usize>,
    /// This is false if the script ran out of time. In a loop, QuickJS knows only the last line
    /// before it that could have thrown.
    pub is_line_exact: bool,
}

impl ScriptFailure {
    pub fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), line: None, is_line_exact: true }
    }
}

struct MadeCall {
    name: String,
    arguments: String,
    /// How it ended, in words.
    outcome: &'static str,
}

#[derive(Default)]
pub struct ScriptReport {
    pub log: Vec<String>,
    calls: Vec<MadeCall>,
}

impl ScriptReport {
    /// Records a call, and returns the number to pass to [`Self::end_call`].
    pub fn begin_call(&mut self, name: &str, arguments: &Json) -> usize {
        let name = cut(name, NAME_BYTES);
        let arguments = cut(arguments.text(), EXCERPT_BYTES);
        self.calls.push(MadeCall { name, arguments, outcome: UNANSWERED });
        self.calls.len() - 1
    }

    pub fn end_call(&mut self, number: usize, has_succeeded: bool) {
        self.calls[number].outcome = if has_succeeded { "succeeded" } else { "failed" };
    }

    /// Makes the tool result. Its first block is what the script returned, or why it failed. A
    /// second block has its log and the calls that it did not await, if there are any.
    pub fn into_result(mut self, script: &str, ending: Result<String, ScriptFailure>) -> Object {
        let is_error = ending.is_err();
        let mut notes = Vec::new();
        let first = match ending {
            Ok(returned) => {
                self.calls.retain(|call| call.outcome == UNANSWERED);
                notes.extend(self.list_calls("It returned without awaiting these calls:"));
                returned
            }
            Err(failure) => {
                let calls = self.list_calls("It had made these calls:");
                let calls = calls.as_deref().unwrap_or("It had made no calls.");
                format!("{}\n{calls}", explain(script, &failure))
            }
        };
        if !self.log.is_empty() {
            notes.push(format!("Log:\n{}", self.log.join("\n")));
        }
        let mut blocks = vec![protocol::text_block(&first)];
        if !notes.is_empty() {
            blocks.push(protocol::text_block(&notes.join("\n")));
        }
        let result = Object::default().with("content", Json::array(blocks));
        if is_error { result.with("isError", Json::TRUE) } else { result }
    }

    fn list_calls(&self, heading: &str) -> Option<String> {
        if self.calls.is_empty() {
            return None;
        }
        let (counted, listed) = self.calls.split_at(self.calls.len().saturating_sub(LISTED_CALLS));
        let mut counts = IndexMap::<_, usize>::new();
        for call in counted {
            *counts.entry((&call.name, call.outcome)).or_default() += 1;
        }
        let mut text = heading.to_owned();
        for ((name, outcome), count) in counts {
            let _ = write!(text, "\n  {name} × {count}: {outcome}");
        }
        for MadeCall { name, arguments, outcome } in listed {
            let _ = write!(text, "\n  {name} {arguments}: {outcome}");
        }
        Some(text)
    }
}

fn explain(script: &str, failure: &ScriptFailure) -> String {
    let reason = cut(&failure.reason, REASON_BYTES);
    // The line can lie past the script's end, as for a brace that is never closed. The last line is
    // then shown.
    match failure.line.and_then(|line| (1..=line).zip(script.lines()).last()) {
        Some((line, _)) if !failure.is_line_exact => {
            format!("The script failed at or after line {line}: {reason}")
        }
        Some((line, source)) => {
            let source = cut(source.trim(), EXCERPT_BYTES);
            format!("The script failed at line {line}: {reason}\n  {line} | {source}")
        }
        None => format!("The script failed: {reason}"),
    }
}

//! The audit line: one line of JSON for each call that has ended.

use std::borrow::Cow;
use std::io::Write;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outcome::CallOutcome;
use crate::util::text::is_display_control;

/// The version of the line's format. Members may be added within a version.
pub const FORMAT: u32 = 1;
/// Every line begins with these bytes, since `format` and `time` are its first members.
const START: &str = r#"{"format":1,"time":""#;
/// The outcome in the history of a slow call that is still running, or whose host was killed.
pub const BEGUN: &str = "begun";

/// An audit line, as it is written and as it is read back. `docs/reference/observability.md`
/// explains the members. Their order is part of the format. Reading skips those that kitbag never
/// shows.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditLine<'a> {
    /// The text that the line was read from, with any members that a later version has added.
    #[serde(skip)]
    pub text: &'a str,
    #[serde(skip_deserializing)]
    pub(super) format: u32,
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    #[serde(borrow)]
    pub principal: Cow<'a, str>,
    pub client: Option<Cow<'a, str>>,
    #[serde(skip_deserializing)]
    pub(super) method: &'a str,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(super) via: Option<&'a str>,
    pub toolkit: Option<Cow<'a, str>>,
    pub duration_ms: f64,
    #[serde(borrow)]
    pub outcome: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(super) code: Option<i64>,
    /// The start of a failed call's message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Cow<'a, str>>,
    /// The part of the duration for which the call waited for a person's approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_ms: Option<f64>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(super) trace_id: Option<&'a str>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a RawValue>,
    /// The size of arguments that were too large to include.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(super) argument_bytes: Option<usize>,
}

impl<'a> AuditLine<'a> {
    /// Appends the line and a line break to `out`.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        // Strings and numbers always serialize, and writing to a `Vec` cannot fail.
        let _ = serde_json::to_writer(&mut *out, self);
        if !out[start..].is_ascii() || memchr::memchr(0x7f, &out[start..]).is_some() {
            escape_controls(out, start);
        }
        out.push(b'\n');
    }

    /// Looks for a whole line at the end of `line`, and returns it with the bytes before it. After
    /// a crash in the middle of a write, the next line is appended right behind the partial one.
    pub fn split_glued(line: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let mut starts = memchr::memmem::find_iter(line, START);
        starts.find_map(|at| Some((&line[..at], Self::parse(&line[at..])?)))
    }

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?.trim();
        Some(Self { text, ..serde_json::from_str(text).ok()? })
    }

    /// Returns how long the call took, apart from any wait for approval.
    pub fn latency_ms(&self) -> f64 {
        (self.duration_ms - self.approval_ms.unwrap_or(0.0)).max(0.0)
    }

    pub fn has_ended(&self) -> bool {
        self.outcome != BEGUN
    }

    pub fn has_failed(&self) -> bool {
        CallOutcome::FAILURES.iter().any(|it| it.name() == self.outcome)
    }
}

/// Escapes, from `start` on, the characters that JSON leaves alone but that a terminal or a line
/// splitter would obey. Other invisible characters do no harm in a log, and stay as they are.
fn escape_controls(out: &mut Vec<u8>, start: usize) {
    for c in String::from_utf8_lossy(&out.split_off(start)).chars() {
        // Serializing has escaped the controls below a space within strings. Any that is left is
        // whitespace between values, where an escape would not be JSON.
        let _ = if c >= ' ' && is_display_control(c) {
            write!(out, "\\u{:04x}", u32::from(c))
        } else {
            write!(out, "{c}")
        };
    }
}

mod rfc3339 {
    use std::time::SystemTime;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_rfc3339_millis(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(<&str>::deserialize(from)?).map_err(D::Error::custom)
    }
}

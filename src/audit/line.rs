//! The audit line: one line of JSON for each call that has ended.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::mask::Mask;
use super::outcome::CallOutcome;
use super::subject::Subject;
use crate::mcp::{Json, Object, trace};

/// How every line begins. Members may be added within a format.
const START: &str = r#"{"format":1,"time":""#;
/// The outcome in the history of a slow call that is still running, or whose host was killed.
pub const BEGUN: &str = "begun";
const LONGEST_ARGUMENTS: usize = 16 << 10;

/// What a call leaves for the writer's thread to make a line of.
pub struct EndedCall {
    pub time: SystemTime,
    pub subject: Arc<Subject>,
    pub toolkit: Option<Arc<str>>,
    pub took: Duration,
    pub outcome: CallOutcome,
    pub details: Option<Box<CallDetails>>,
}

/// The members that most lines lack.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallDetails {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    /// The part of its duration for which the call waited for a person's approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Json>,
    /// Stands in for arguments that are too large.
    #[serde(skip_serializing_if = "Option::is_none")]
    argument_bytes: Option<usize>,
}

impl CallDetails {
    /// Those that a request has, if it has any.
    pub fn of(params: &Object, with_arguments: bool) -> Option<Box<Self>> {
        let arguments = if with_arguments { params.get("arguments") } else { None };
        let trace_id = trace::id(params);
        (arguments.is_some() || trace_id.is_some()).then(|| {
            let too_large =
                arguments.map(|it| it.bytes().len()).filter(|it| *it > LONGEST_ARGUMENTS);
            let arguments = arguments.filter(|_| too_large.is_none()).map(Json::detached);
            Box::new(Self { trace_id, arguments, argument_bytes: too_large, ..Self::default() })
        })
    }
}

impl EndedCall {
    /// About the memory that it holds.
    pub fn size(&self) -> usize {
        let arguments = self.details.as_ref().and_then(|it| it.arguments.as_ref());
        size_of::<Self>() + self.subject.size() + arguments.map_or(0, |it| it.bytes().len())
    }

    /// Appends its line.
    pub fn write(&self, mask: &Mask, starts: &mut LineStart, out: &mut Vec<u8>) {
        self.write_as(CallOutcome::NAMES[self.outcome as usize], mask, starts, out);
    }

    /// Appends its line with this outcome. It is spliced from parts, since this runs for every call.
    pub fn write_as(&self, outcome: &str, mask: &Mask, starts: &mut LineStart, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(starts.at(self.time).as_bytes());
        out.extend_from_slice(self.subject.masked(mask));
        out.extend_from_slice(br#","toolkit":"#);
        out.extend_from_slice(self.toolkit.as_deref().map_or(Json::NULL, Json::from).bytes());
        out.extend_from_slice(br#","durationMs":"#);
        let _ = serde_json::to_writer(&mut *out, &milliseconds(self.took));
        out.extend_from_slice(br#","outcome":""#);
        out.extend_from_slice(outcome.as_bytes());
        out.push(b'"');
        match self.details.as_deref() {
            Some(details) => {
                let arguments = details.arguments.as_ref().map(|it| mask.arguments(it));
                out.push(b',');
                out.extend_from_slice(
                    &Json::of(&CallDetails { arguments, ..details.clone() }).bytes()[1..],
                );
            }
            None => out.push(b'}'),
        }
        if !out[start..].is_ascii() || memchr::memchr(0x7f, &out[start..]).is_some() {
            escape_controls(out, start);
        }
        out.push(b'\n');
    }
}

/// A duration as lines give it, to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as u64 as f64 / 1e3
}

/// A line up to the end of its time, which the calls of one millisecond share.
#[derive(Default)]
pub struct LineStart {
    millisecond: Option<u128>,
    text: String,
}

impl LineStart {
    fn at(&mut self, time: SystemTime) -> &str {
        let millisecond = Some(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis());
        if std::mem::replace(&mut self.millisecond, millisecond) != millisecond {
            self.text = format!("{START}{}\",", humantime::format_rfc3339_millis(time));
        }
        &self.text
    }
}

/// JSON does not escape these characters, and a terminal or a line splitter would obey them.
fn escape_controls(out: &mut Vec<u8>, start: usize) {
    for c in String::from_utf8_lossy(&out.split_off(start)).chars() {
        let _ = match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(out, "\\u{:04x}", u32::from(c))
            }
            _ => write!(out, "{c}"),
        };
    }
}

/// A line that has been read back, with the members that people are shown.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditLine<'a> {
    #[serde(skip)]
    pub text: &'a str,
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    #[serde(borrow)]
    pub principal: Cow<'a, str>,
    pub client: Option<String>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub toolkit: Option<String>,
    pub duration_ms: f64,
    #[serde(default)]
    pub approval_ms: f64,
    #[serde(borrow)]
    pub outcome: Cow<'a, str>,
    #[serde(default)]
    pub refused: bool,
    #[serde(borrow, skip_serializing)]
    pub arguments: Option<&'a RawValue>,
}

impl<'a> AuditLine<'a> {
    /// Cuts a line that cannot be read before a whole one at its end, if it has one. The next line
    /// is written right behind whatever a crash has left of the last.
    pub fn split_glued(line: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let mut starts = memchr::memmem::find_iter(line, START);
        starts.find_map(|at| Some((&line[..at], Self::parse(&line[at..])?)))
    }

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?.trim();
        Some(Self { text, ..serde_json::from_str(text).ok()? })
    }

    /// How long the call took, apart from any wait for approval.
    pub fn latency_ms(&self) -> f64 {
        (self.duration_ms - self.approval_ms).max(0.0)
    }

    pub fn has_ended(&self) -> bool {
        self.outcome != BEGUN
    }

    pub fn has_failed(&self) -> bool {
        CallOutcome::FAILURES.iter().any(|it| CallOutcome::NAMES[*it as usize] == self.outcome)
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

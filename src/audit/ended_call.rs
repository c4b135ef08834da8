//! What is kept of a call until the writer's thread has made a line of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::line::{AuditLine, FORMAT};
use super::mask::Mask;
use super::outcome::CallOutcome;
use super::subject::CallSubject;
use crate::mcp::{Json, Object, trace};
use crate::util::secrets::Secrets;
use crate::util::text::cut;

/// Of arguments that are larger than this, a line has only the size.
const LONGEST_ARGUMENTS: usize = 16 << 10;
/// A line shows this many bytes of an error's message.
const LONGEST_ERROR: usize = 200;
/// More is masked than is shown, so that cutting a message cannot expose the start of a secret.
const LONGEST_MASKED_ERROR: usize = 16 << 10;

pub struct EndedCall {
    pub time: SystemTime,
    pub subject: Arc<CallSubject>,
    pub toolkit: Option<Arc<str>>,
    pub took: Duration,
    pub outcome: CallOutcome,
    pub details: Option<Box<CallDetails>>,
}

/// The members of an [`AuditLine`] that most calls lack. They are boxed, so that the usual call
/// takes little room in the queue.
#[derive(Clone, Default)]
pub struct CallDetails {
    pub refused: bool,
    pub code: Option<i64>,
    pub approval_ms: Option<f64>,
    /// The start of a failed call's message, which has yet to be masked.
    error: Option<String>,
    /// The secrets of the version whose message that is.
    pub secrets: Option<Secrets>,
    trace_id: Option<String>,
    /// The arguments as the client sent them, which have yet to be masked.
    arguments: Option<Json>,
    argument_bytes: Option<usize>,
}

impl CallDetails {
    /// Takes the trace id from a request's parameters, and the arguments if they are wanted.
    /// Returns `None` if there is neither.
    pub fn of(params: &Object, with_arguments: bool) -> Option<Box<Self>> {
        let arguments = if with_arguments { params.get("arguments") } else { None };
        let trace_id = trace::id(params);
        if arguments.is_none() && trace_id.is_none() {
            return None;
        }
        let mut details = Self { trace_id, ..Self::default() };
        if let Some(arguments) = arguments {
            let size = arguments.bytes().len();
            if size > LONGEST_ARGUMENTS {
                details.argument_bytes = Some(size);
            } else {
                details.arguments = Some(arguments.detached());
            }
        }
        Some(Box::new(details))
    }

    pub fn set_error(&mut self, message: &str) {
        self.error = Some(cut(message, LONGEST_MASKED_ERROR));
    }
}

impl EndedCall {
    /// Estimates the memory that the call holds.
    pub(super) fn size(&self) -> usize {
        let arguments = self.details.as_ref().and_then(|it| it.arguments.as_ref());
        let error = self.details.as_ref().and_then(|it| it.error.as_ref());
        size_of::<Self>()
            + self.subject.size()
            + arguments.map_or(0, |it| it.bytes().len())
            + error.map_or(0, String::len)
    }

    /// Appends the call's line to `out`, with its secrets masked. `outcome` is the name of the
    /// call's outcome, or `begun`.
    pub(super) fn write_line(&self, outcome: &str, mask: &Mask, out: &mut Vec<u8>) {
        let no_details = CallDetails::default();
        let details = self.details.as_deref().unwrap_or(&no_details);
        let names = self.subject.masked_names(mask);
        let arguments = details.arguments.as_ref().map(|arguments| mask.arguments(arguments));
        let error = details.error.as_ref().map(|message| {
            let masked = match &details.secrets {
                Some(secrets) => mask.text(&secrets.mask(message)),
                None => mask.text(message),
            };
            cut(&Vec::from_iter(masked.split_whitespace()).join(" "), LONGEST_ERROR)
        });
        let line = AuditLine {
            text: "",
            format: FORMAT,
            time: self.time,
            principal: self.subject.principal.as_str().into(),
            client: names.client.as_deref().map(Into::into),
            method: self.subject.method,
            name: names.target.as_str().into(),
            via: self.subject.via,
            toolkit: self.toolkit.as_deref().map(Into::into),
            duration_ms: milliseconds(self.took),
            outcome: outcome.into(),
            refused: details.refused,
            code: details.code,
            error: error.map(Into::into),
            approval_ms: details.approval_ms,
            trace_id: details.trace_id.as_deref(),
            arguments: arguments.as_ref().and_then(|it| serde_json::from_str(it.text()).ok()),
            argument_bytes: details.argument_bytes,
        };
        line.write(out);
    }
}

/// Converts a duration to the unit of audit lines, which is exact to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as u64 as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mcp::caller::Principal;

    fn call(subject: CallSubject) -> EndedCall {
        EndedCall {
            time: SystemTime::UNIX_EPOCH + Duration::from_micros(1_500_900),
            subject: Arc::new(subject),
            toolkit: None,
            took: Duration::from_millis(4),
            outcome: CallOutcome::Ok,
            details: None,
        }
    }

    fn line_of(call: &EndedCall) -> String {
        let mut line = Vec::new();
        call.write_line(call.outcome.name(), &Mask::empty(), &mut line);
        String::from_utf8(line).unwrap()
    }

    #[test]
    fn a_plain_call_has_the_members_of_format_1_in_their_order() {
        let line =
            line_of(&call(CallSubject::new(&Principal::local(), None, "tools/call", "a", None)));
        let expected = concat!(
            r#"{"format":1,"time":"1970-01-01T00:00:01.500Z","principal":"local","client":null,"#,
            r#""method":"tools/call","name":"a","toolkit":null,"durationMs":4.0,"outcome":"ok"}"#,
            "\n",
        );
        assert_eq!(line, expected);

        let glued = format!("{}{line}", &line[..40]);
        let (remains, whole) = AuditLine::split_glued(glued.as_bytes()).unwrap();
        assert_eq!(remains.len(), 40);
        assert_eq!(whole.text, line.trim_end());
    }

    #[test]
    fn details_follow_in_their_order_masked_and_escaped() {
        let params = Object::of(&json!({
            "arguments": {"password": "hunter2", "text": "é\u{7f}\u{2028}"},
            "_meta": {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
        }));
        let mut details = CallDetails::of(&params, true).unwrap();
        details.refused = true;
        details.code = Some(-32602);
        details.approval_ms = Some(1.25);
        let via = Some("kitbag__call");
        let ci = Principal::of_token("ci", "a token", true);
        let mut call = call(CallSubject::new(&ci, Some("a\"\u{202e}"), "tools/call", "b", via));
        call.toolkit = Some("sql".into());
        call.details = Some(details);

        let expected = concat!(
            r#"{"format":1,"time":"1970-01-01T00:00:01.500Z","principal":"ci","#,
            r#""client":"a\"\u202e","method":"tools/call","name":"b","via":"kitbag__call","#,
            r#""toolkit":"sql","durationMs":4.0,"outcome":"ok","refused":true,"code":-32602,"#,
            r#""approvalMs":1.25,"traceId":"0af7651916cd43dd8448eb211c80319c","#,
            r#""arguments":{"password":"***","text":"é\u007f\u2028"}}"#,
            "\n",
        );
        assert_eq!(line_of(&call), expected);
        let read = AuditLine::parse(expected.as_bytes()).unwrap();
        assert_eq!(read.client.as_deref(), Some("a\"\u{202e}"));
        assert_eq!(read.latency_ms(), 2.75);
    }
}

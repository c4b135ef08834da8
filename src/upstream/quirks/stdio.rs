//! Allowances for servers that write more than messages to stdout, or frame their messages in
//! another way.

use std::time::Duration;

use bytes::Bytes;

use crate::Diagnostic;
use crate::mcp::{Message, protocol};

/// How long kitbag waits for the real response, before it takes one that a log line may only be
/// quoting.
pub const QUOTE_WAIT: Duration = Duration::from_secs(2);
/// How long the body after a `Content-Length` header may go without a line end.
pub const FRAME_WAIT: Duration = Duration::from_millis(300);
/// How many places on a line are tried as the start of a message. This bounds the work on a line
/// that is full of braces.
const MOST_STARTS: usize = 8;

/// A message at the end of a line that begins with something else.
pub struct AfterNoise {
    pub noise: Bytes,
    pub message: Message,
    /// Whether the line reads like `sending: {…}`, and so may be a log line that quotes the
    /// message.
    pub may_be_quoted: bool,
}

/// Finds a message behind other text on its line, where `print("working...", end="")` puts it. A
/// log line that quotes what the server received looks alike, so only the kinds of message that a
/// server sends are taken.
pub fn message_after_noise(line: &Bytes, nesting: usize) -> Option<AfterNoise> {
    let starts = memchr::memmem::find_iter(line, b"{\"").filter(|start| *start > 0);
    let parse = |start| Some((start, Message::parse(&line.slice(start..), nesting).ok()?));
    let (start, message) = starts.take(MOST_STARTS).find_map(parse)?;
    let may_be_quoted = matches!(line[start - 1], b' ' | b'\t' | b':' | b'=' | b'>');
    let is_from_server = match &message {
        Message::Request(_, request) => {
            matches!(&*request.method, protocol::ELICIT | protocol::SAMPLE | protocol::LIST_ROOTS)
        }
        Message::Notification(notification) => notification.method != protocol::CANCELLED,
        _ => true,
    };
    if !is_from_server {
        return None;
    }
    Some(AfterNoise { noise: line.slice(..start), message, may_be_quoted })
}

/// Tells whether a line ends in a header of the Language Server Protocol's framing.
pub fn is_frame_header(line: &[u8]) -> bool {
    let end = || line[line.len().saturating_sub(80)..].to_ascii_lowercase();
    !line.ends_with(b"}") && String::from_utf8_lossy(&end()).contains("content-")
}

/// Returns an error if `unfinished`, the bytes that followed such a header, are a message. These
/// frames have no line ends, so kitbag cannot serve their server, and says why instead of timing
/// out.
pub fn framing_error(unfinished: &[u8]) -> Option<Diagnostic> {
    let is_message =
        unfinished.starts_with(b"{") && memchr::memmem::find(unfinished, b"jsonrpc").is_some();
    if !is_message {
        return None;
    }
    let why = "it frames its messages with `Content-Length` headers, which MCP does not";
    let hint = "on stdio each message is one line of JSON; look for a newer version of the server";
    Some(Diagnostic::new(why).hint(hint))
}

//! Recovering the id of a message that cannot be parsed, so that its request fails rather than
//! hangs.

use memchr::memmem;

use super::scan::Scanner;
use super::{Json, Malformed, Message, RpcError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageKind {
    /// A request, or a notification if it has no id.
    Request,
    Response,
}

/// What could be recovered from the start and the end of an unreadable message.
#[derive(Debug, Default, PartialEq)]
pub struct Salvage {
    pub kind: Option<MessageKind>,
    pub id: Option<Json>,
}

impl Salvage {
    /// Looks at both ends of `bytes`, whose middle may be missing. SDKs put the id among either the
    /// first members or the last.
    pub fn of(bytes: &[u8]) -> Self {
        let Self { kind, id } = Self::of_start(bytes);
        // Text whose start shows no kind of message may be a log line that quotes a message, so an
        // id at its end is not believed.
        if id.is_none() && kind.is_some() {
            return Self { kind, id: last_id(bytes) };
        }
        Self { kind, id }
    }

    /// Reads the object at the start of `bytes`, up to its first nested value.
    pub fn of_start(bytes: &[u8]) -> Self {
        let mut found = Self::default();
        // The scan fails at the first nested value, by which time it has found what it can.
        let _ = Scanner::new(bytes, 1).members(|scanner, key| {
            match key {
                b"method" | b"params" => found.kind = Some(MessageKind::Request),
                b"result" | b"error" => found.kind = Some(MessageKind::Response),
                b"id" => {
                    let id = Json::parse(bytes[scanner.value()?].to_vec(), 0).ok();
                    found.id = id.filter(Json::is_id);
                    return Ok(());
                }
                _ => {}
            }
            scanner.value()?;
            Ok(())
        });
        found
    }
}

impl Malformed {
    /// Recovers the kind and id of the message in `bytes`, which failed to parse with this error.
    pub fn salvage(&self, bytes: &[u8]) -> Salvage {
        match self {
            Self::NotRpc { id, .. } => {
                Salvage { id: id.clone().map(Json), ..Salvage::of_start(bytes) }
            }
            _ => Salvage::of(bytes),
        }
    }

    /// Returns the error that the sender of the message gets.
    pub fn error(&self) -> RpcError {
        let code = match self {
            Self::NotJson(_) => RpcError::PARSE,
            _ => RpcError::INVALID_REQUEST,
        };
        RpcError::new(code, format_args!("kitbag refused the message: {self}"))
    }

    /// Makes the response to a client that sent `bytes`.
    pub fn refusal(&self, bytes: &[u8]) -> Message {
        let id = match self {
            Self::NotJson(_) => None,
            _ => self.salvage(bytes).id,
        };
        Message::Response(id.unwrap_or(Json::NULL), Err(self.error()))
    }

    /// If `bytes` was a client's answer to a question, makes an error response to use in its place,
    /// so that the toolkit that asked does not wait for ever.
    pub fn replacement(&self, bytes: &[u8]) -> Option<Message> {
        let Salvage { kind: Some(MessageKind::Response), id: Some(id) } = self.salvage(bytes)
        else {
            return None;
        };
        let error = RpcError::internal(format_args!("kitbag refused the client's answer: {self}"));
        Some(Message::Response(id, Err(error)))
    }
}

/// Finds the `id` of the object that ends where `bytes` ends. It counts only if no nested value or
/// second closing brace follows it, since it could otherwise belong to an inner object.
fn last_id(bytes: &[u8]) -> Option<Json> {
    let start = memmem::rfind(bytes, br#""id""#)?;
    let ending = [b"{", &bytes[start..]].concat();
    Json::parse(ending.clone(), 1).ok()?;
    Salvage::of_start(&ending).id
}

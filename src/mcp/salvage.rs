//! Telling whose an unreadable message was, so that its request fails rather than hangs.

use memchr::memmem;

use super::scan::Scanner;
use super::{Json, Malformed, Message, RpcError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageKind {
    /// Or a notification, if there is no id.
    Request,
    Response,
}

/// What the two ends of a message tell of it.
#[derive(Debug, Default, PartialEq)]
pub struct Salvage {
    pub kind: Option<MessageKind>,
    pub id: Option<Json>,
}

impl Salvage {
    /// The middle of `bytes` may be missing. SDKs put the id among the first members or the last.
    pub fn of(bytes: &[u8]) -> Self {
        let Self { kind, id } = Self::of_start(bytes);
        // Without a kind it may be a log line that quotes a message.
        Self { kind, id: id.or_else(|| kind.and_then(|_| last_id(bytes))) }
    }

    /// Reads the object that `bytes` begins, up to its first nested value.
    pub fn of_start(bytes: &[u8]) -> Self {
        let mut found = Self::default();
        // The scan is expected to fail further on.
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
            scanner.value().map(drop)
        });
        found
    }
}

impl Malformed {
    /// What can still be told of the message in `bytes`.
    pub fn salvage(&self, bytes: &[u8]) -> Salvage {
        match self {
            Self::NotRpc { id, .. } => {
                Salvage { id: id.clone().map(Json), ..Salvage::of_start(bytes) }
            }
            _ => Salvage::of(bytes),
        }
    }

    /// What its sender is told.
    pub fn error(&self) -> RpcError {
        let code = match self {
            Self::NotJson(_) => RpcError::PARSE,
            _ => RpcError::INVALID_REQUEST,
        };
        RpcError::new(code, format_args!("kitbag refused the message: {self}"))
    }

    /// The answer to a client that sent `bytes`.
    pub fn refusal(&self, bytes: &[u8]) -> Message {
        let id = match self {
            Self::NotJson(_) => None,
            _ => self.salvage(bytes).id,
        };
        Message::Response(id.unwrap_or(Json::NULL), Err(self.error()))
    }

    /// If `bytes` was a client's answer to a question, the error that takes its place.
    pub fn replacement(&self, bytes: &[u8]) -> Option<Message> {
        let Salvage { kind: Some(MessageKind::Response), id: Some(id) } = self.salvage(bytes)
        else {
            return None;
        };
        let error = RpcError::internal(format_args!("kitbag refused the client's answer: {self}"));
        Some(Message::Response(id, Err(error)))
    }
}

/// The `id` of the object that `bytes` ends, if only plain members follow it.
fn last_id(bytes: &[u8]) -> Option<Json> {
    let start = memmem::rfind(bytes, br#""id""#)?;
    let ending = [b"{", &bytes[start..]].concat();
    Json::parse(ending.clone(), 1).ok()?;
    Salvage::of_start(&ending).id
}

//! The three kinds of JSON-RPC message.

mod masking;

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use super::scan::{self, Scanned, Scanner};
use super::small_bytes::SmallBytes;
use super::{Json, Malformed, Object, RpcError, protocol};

/// The parameters by which kitbag routes a request. A request that repeats one is refused, since
/// kitbag and a toolkit could each act on a different value.
const ROUTING_KEYS: [&str; 8] =
    ["name", "uri", "ref", "_meta", "arguments", "taskId", "requestState", "requestId"];

pub type Reply = Result<Object, RpcError>;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Request(Json, Request),
    Notification(Notification),
    /// The id is `null` if the id of the request could not be read.
    Response(Json, Reply),
    /// This variant is only written, never parsed, since an incoming batch is split first.
    Batch(Vec<Message>),
}

/// A method and its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub method: Cow<'static, str>,
    pub params: Object,
}

/// A request that wants no answer.
pub type Notification = Request;

impl Request {
    pub fn new(method: &'static str, params: Object) -> Self {
        Self { method: Cow::Borrowed(method), params }
    }

    pub fn bare(method: &'static str) -> Self {
        Self::new(method, Object::default())
    }

    /// Reads a request from `{"method", "params"}`, the form that a question has in
    /// `inputRequests`.
    pub fn from_json(json: &Json) -> Option<Self> {
        let object = json.object()?;
        let method = object.str("method")?.into_owned().into();
        Some(Self { method, params: object.object("params").unwrap_or_default() })
    }

    pub fn to_json(&self) -> Json {
        Object::default().with("method", &*self.method).with("params", &self.params).into()
    }
}

impl Message {
    pub fn parse(bytes: &Bytes, nesting: usize) -> Result<Self, Malformed> {
        scan::whole(bytes.clone(), nesting, Envelope::scan)?.into_message()
    }

    /// Splits a batch, which revision 2025-03-26 allows, into its messages. Returns `None` unless
    /// `bytes` is a JSON array with at least one item.
    pub fn split_batch(bytes: &Bytes, nesting: usize) -> Option<Vec<Bytes>> {
        if !bytes.trim_ascii_start().starts_with(b"[") {
            return None;
        }
        let items = Json::parse(bytes.clone(), nesting).ok()?.items()?;
        if items.is_empty() {
            return None;
        }
        Some(items.into_iter().map(|item| item.0.into()).collect())
    }

    /// Estimates how much room [`write`](Self::write) needs. The estimate is too low only if the
    /// method's name needs many escapes.
    pub fn size(&self) -> usize {
        64 + match self {
            Self::Request(id, request) => id.0.len() + request.method.len() + request.params.size(),
            Self::Notification(notice) => notice.method.len() + notice.params.size(),
            Self::Response(id, Ok(body) | Err(RpcError(body))) => id.0.len() + body.size(),
            Self::Batch(messages) => messages.iter().map(Self::size).sum(),
        }
    }

    /// Appends the message to `out`, on one line and with no line break after it.
    pub fn write(&self, out: &mut Vec<u8>) {
        if let Self::Batch(messages) = self {
            for (index, message) in messages.iter().enumerate() {
                out.push(if index == 0 { b'[' } else { b',' });
                message.write(out);
            }
            out.push(b']');
            return;
        }
        match self {
            Self::Request(id, _) | Self::Response(id, _) if !id.is_null() => {
                out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
                out.extend_from_slice(&id.0);
            }
            _ => out.extend_from_slice(br#"{"jsonrpc":"2.0""#),
        }
        match self {
            Self::Request(_, request) | Self::Notification(request) => {
                out.extend_from_slice(br#","method":"#);
                out.extend_from_slice(Json::from(&*request.method).bytes());
                if !request.params.is_empty() {
                    out.extend_from_slice(br#","params":"#);
                    request.params.write(out);
                }
            }
            Self::Response(_, Ok(result)) => {
                out.extend_from_slice(br#","result":"#);
                result.write(out);
            }
            Self::Response(_, Err(error)) => {
                out.extend_from_slice(br#","error":"#);
                error.0.write(out);
            }
            Self::Batch(_) => {}
        }
        out.push(b'}');
    }

    pub fn to_bytes(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(self.size());
        self.write(&mut bytes);
        bytes.into()
    }
}
/// The top-level members of a message as they were found, before they are checked.

#[derive(Default)]
struct Envelope {
    /// This is `Some(true)` if `jsonrpc` is "2.0", and `Some(false)` if it is anything else.
    version: Option<bool>,
    id: Option<Json>,
    /// This is `Some(None)` if `method` is present but is not a string.
    method: Option<Option<Cow<'static, str>>>,
    params: Option<Body>,
    result: Option<Body>,
    error: Option<Body>,
    repeats_a_key: bool,
}

/// The value of `params`, `result` or `error`.
enum Body {
    Object(Object),
    Null,
    Other,
}

impl Body {
    fn scan(scanner: &mut Scanner<'_>, bytes: &SmallBytes) -> Scanned<Self> {
        match scanner.peek() {
            Some(b'{') => Object::scan(scanner, bytes).map(Self::Object),
            Some(b'n') => scanner.value().map(|_| Self::Null),
            _ => scanner.value().map(|_| Self::Other),
        }
    }
}

impl Envelope {
    fn scan(scanner: &mut Scanner<'_>, bytes: &SmallBytes) -> Scanned<Self> {
        let mut envelope = Self::default();
        if scanner.peek() != Some(b'{') {
            scanner.value()?;
            return Ok(envelope);
        }
        scanner.members(|scanner, key| {
            let Self { version, id, method, params, result, error, .. } = &mut envelope;
            let is_repeated = if let b"params" | b"result" | b"error" = key {
                let body = match key {
                    b"params" => params,
                    b"result" => result,
                    _ => error,
                };
                body.replace(Body::scan(scanner, bytes)?).is_some()
            } else {
                let value = scanner.value()?;
                match key {
                    b"jsonrpc" => version.replace(is_version(bytes, value)).is_some(),
                    b"id" => id.replace(Json(bytes.slice(value))).is_some(),
                    b"method" => method.replace(method_name(bytes, value)).is_some(),
                    _ => false,
                }
            };
            envelope.repeats_a_key |= is_repeated;
            Ok(())
        })?;
        Ok(envelope)
    }

    fn into_message(self) -> Result<Message, Malformed> {
        let invalid =
            |why| Malformed::NotRpc { id: self.id.clone().filter(Json::is_id).map(|id| id.0), why };
        if self.version != Some(true) {
            return Err(invalid(r#"it needs "jsonrpc": "2.0""#));
        }
        if self.repeats_a_key {
            return Err(invalid("one of its members is written twice"));
        }
        let Some(method) = self.method else {
            let reply = match (self.result, self.error) {
                (None | Some(Body::Null), Some(Body::Object(error))) => Err(RpcError(error)),
                (Some(Body::Object(result)), None | Some(Body::Null)) => Ok(result),
                (Some(Body::Null), None | Some(Body::Null)) => Ok(Object::default()),
                _ => return Err(invalid("it needs a method, or one result or error object")),
            };
            return Ok(Message::Response(self.id.unwrap_or(Json::NULL), reply));
        };
        let method = method.ok_or_else(|| invalid("its method must be a string"))?;
        let params = match self.params {
            Some(Body::Object(params)) => params,
            None | Some(Body::Null) => Object::default(),
            Some(Body::Other) => return Err(invalid("its params must be an object")),
        };
        if params.repeats(ROUTING_KEYS) {
            return Err(invalid("one of its params is written twice"));
        }
        let request = Request { method, params };
        match &self.id {
            None => Ok(Message::Notification(request)),
            Some(id) if id.is_id() => Ok(Message::Request(id.clone(), request)),
            Some(_) => Err(invalid("its id must be a string or a number")),
        }
    }
}

fn is_version(bytes: &SmallBytes, value: Range<usize>) -> bool {
    bytes[value.clone()] == *br#""2.0""# || Json(bytes.slice(value)).is("2.0")
}

/// Reads the name of a method. `tools/call` is by far the commonest, so its usual spelling is
/// recognised without an allocation.
fn method_name(bytes: &SmallBytes, value: Range<usize>) -> Option<Cow<'static, str>> {
    match &bytes[value.clone()] {
        [b'"', name @ .., b'"'] if name == protocol::CALL_TOOL.as_bytes() => {
            Some(protocol::CALL_TOOL.into())
        }
        _ => Json(bytes.slice(value)).as_str().map(|name| name.into_owned().into()),
    }
}

//! Masking credentials in a message. Every byte that is not part of one stays as it was written.

use std::ops::Range;
use std::sync::Arc;

use super::Message;
use crate::mcp::scan::Scanner;
use crate::mcp::{Json, Malformed};
use crate::util::credential::{self, Credential};

/// The protocol puts nothing that is exempt from masking deeper in a message than this.
const DEEPEST_EXEMPTION: usize = 10;

/// The role that a value has in the protocol. Exemptions go by role and not by key alone, since a
/// member named `blob` in structured content is ordinary text.
#[derive(Clone, Copy)]
enum Role {
    Message,
    /// A result, the parameters of a question, or one message of a prompt.
    Body,
    /// The questions of an `input_required`, by their keys.
    Questions,
    Content,
    Resource,
}

impl Message {
    /// Replaces each credential in the message with its marker. Set `keeps_cursor` for a list that
    /// kitbag reads itself, whose cursor must go back to the toolkit unchanged and reaches no
    /// agent.
    pub fn masked(
        self,
        credentials: &[Arc<Credential>],
        keeps_cursor: bool,
    ) -> Result<Self, Malformed> {
        let bytes = self.to_bytes();
        let mut exemptions = Exemptions { bytes: &bytes, keeps_cursor, spans: Vec::new() };
        exemptions.find(Role::Message, 0..bytes.len(), 0);

        let mut masked = Vec::with_capacity(bytes.len());
        let mut at = 0;
        for span in exemptions.spans {
            mask_scalars(&bytes[at..span.start], credentials, &mut masked);
            masked.extend_from_slice(&bytes[span.clone()]);
            at = span.end;
        }
        mask_scalars(&bytes[at..], credentials, &mut masked);
        Self::parse(&masked.into(), usize::MAX)
    }
}

/// Copies JSON text to `out`, and masks each key, string and number in it. `json` may be a part of
/// a document, but must not start or end inside one of those.
fn mask_scalars(mut json: &[u8], credentials: &[Arc<Credential>], out: &mut Vec<u8>) {
    while let Some(start) = json.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9')) {
        out.extend_from_slice(&json[..start]);
        json = &json[start..];
        let length = Scanner::new(json, 0).value().map_or(json.len(), |span| span.end);
        let (scalar, rest) = json.split_at(length);
        let text = match scalar {
            [b'"', text @ .., b'"'] => text,
            number => number,
        };
        match credential::replace(text, credentials, Credential::marker) {
            Some(text) => {
                out.push(b'"');
                out.extend(text);
                out.push(b'"');
            }
            None => out.extend_from_slice(scalar),
        }
        json = rest;
    }
    out.extend_from_slice(json);
}

/// Finds the values that must not be masked: binary content, `ui://` pages, and the handles that
/// kitbag gives back to the toolkit.
struct Exemptions<'a> {
    bytes: &'a [u8],
    keeps_cursor: bool,
    /// The places of the exempt values, in the order of the text.
    spans: Vec<Range<usize>>,
}

impl Exemptions<'_> {
    /// Records the exempt values inside `span`, which holds either one value in `role` or a list of
    /// them.
    fn find(&mut self, role: Role, span: Range<usize>, depth: usize) {
        if depth > DEEPEST_EXEMPTION {
            return;
        }
        for item in self.items(&span) {
            self.find(role, item, depth + 1);
        }
        let members = self.members(&span);
        let text_of = |wanted: &[u8]| {
            let (_, value) = members.iter().rfind(|(key, _)| key == wanted)?;
            let value = Json::parse(self.bytes[value.clone()].to_vec(), 0).ok()?;
            value.as_str().map(String::from)
        };
        let is_binary = matches!(text_of(b"type").as_deref(), Some("image" | "audio"));
        let is_page = text_of(b"uri").is_some_and(|uri| uri.starts_with("ui://"));
        for (key, value) in members {
            let is_exempt = match (role, &key[..]) {
                (Role::Message, b"id") | (Role::Resource, b"blob") => true,
                (Role::Body, b"requestState") => depth == 1,
                (Role::Body, b"nextCursor") => depth == 1 && self.keeps_cursor,
                (Role::Content, b"data") => is_binary,
                (Role::Resource, b"text") => is_page,
                _ => false,
            };
            if is_exempt {
                self.spans.push(value);
            } else if let Some(inner) = role.member(&key) {
                self.find(inner, value, depth + 1);
            }
        }
    }

    /// Returns the place of each item, or nothing if the value at `span` is not a list.
    fn items(&self, span: &Range<usize>) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let _ = Scanner::new(&self.bytes[span.clone()], usize::MAX)
            .items(|item| items.push(span.start + item.start..span.start + item.end));
        items
    }

    /// Returns each key with the place of its value, or nothing if the value at `span` is not an
    /// object.
    fn members(&self, span: &Range<usize>) -> Vec<(Vec<u8>, Range<usize>)> {
        let mut members = Vec::new();
        let _ = Scanner::new(&self.bytes[span.clone()], usize::MAX).members(|scanner, key| {
            let value = scanner.value()?;
            members.push((key.to_vec(), span.start + value.start..span.start + value.end));
            Ok(())
        });
        members
    }
}

impl Role {
    /// Returns the role of the member `key` of a value in this role, or `None` if nothing in that
    /// member can be exempt.
    fn member(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Message, b"result" | b"params") => Some(Self::Body),
            (Self::Body, b"result" | b"messages") => Some(Self::Body),
            (Self::Body, b"inputRequests") => Some(Self::Questions),
            (Self::Questions, _) => Some(Self::Message),
            (Self::Body | Self::Content, b"content") => Some(Self::Content),
            (Self::Body, b"contents") | (Self::Content, b"resource") => Some(Self::Resource),
            _ => None,
        }
    }
}

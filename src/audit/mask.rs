//! Hiding secrets in what a client or a toolkit wrote, before it is recorded or shown.

use std::sync::Arc;

use crate::harness::{Options, Plan, Sensitive, Spec, is_secret_name};
use crate::mcp::{Json, Object, protocol};
use crate::supervisor::ToolkitDirectory;
use crate::util::secrets::Secrets;

const HIDDEN: Json = Json::literal(r#""***""#);
/// Values that are nested deeper than this are hidden without being read.
const DEEPEST: usize = 32;
/// A longer text is searched for what looks like a secret in pieces of this size, since that search
/// takes more than linear time.
const PIECE_BYTES: usize = 32 << 10;

/// Hides the secrets of every toolkit, and the host's own tokens and signing key.
pub struct Mask(Secrets);

impl Mask {
    pub fn new(directory: &ToolkitDirectory) -> Self {
        let plan = directory.plan();
        let specs: Vec<_> = plan.toolkits.values().filter_map(|toolkit| toolkit.spec()).collect();
        Self::of(specs.iter(), &directory.options())
    }

    /// Makes the mask of a command that has no host.
    pub fn of_plan(plan: &Plan) -> Self {
        Self::of(plan.specs(), &plan.options)
    }

    fn of<'a>(specs: impl Iterator<Item = &'a Arc<Spec>>, options: &Options) -> Self {
        let tokens = options.http.tokens.iter().map(|token| &token.value);
        let own = Secrets::new(tokens.chain(&options.http.signing_key).cloned());
        Self(own).and(specs.map(|spec| &spec.secrets))
    }

    /// Hides these secrets too.
    pub fn and<'a>(&self, more: impl IntoIterator<Item = &'a Secrets>) -> Self {
        Self(Secrets::union([&Secrets::union(more), &self.0]))
    }

    #[cfg(test)]
    pub(super) fn empty() -> Self {
        Self(Secrets::default())
    }

    /// Hides the known secrets and whatever looks like one, such as the password in an address.
    pub fn text(&self, text: &str) -> String {
        let text = self.0.mask(text);
        let mut masked = String::with_capacity(text.len());
        let mut rest = &*text;
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(end_of_piece(rest));
            let mut found = Sensitive::default();
            found.text(piece);
            masked += &found.finish().mask(piece);
            rest = later;
        }
        masked
    }

    /// Hides the known secrets alone, so that prose about tokens and keys stays readable.
    pub fn prose(&self, text: &str) -> String {
        self.0.mask(text).into_owned()
    }

    /// Masks every text in `arguments`, and hides each member that is named like a secret.
    pub fn arguments(&self, arguments: &Json) -> Json {
        self.value(arguments, DEEPEST, |key, _| is_secret_name(key))
    }

    /// Masks every text in a whole message. Of the members that are named like secrets, it hides
    /// only those that are texts, so that the schema of an argument `token` stays readable.
    pub fn message(&self, message: &Json) -> Json {
        self.value(message, DEEPEST, |key, value| {
            value.is_string() && key != protocol::PROGRESS_TOKEN && is_secret_name(key)
        })
    }

    fn value(&self, value: &Json, depth: usize, hides: fn(&str, &Json) -> bool) -> Json {
        let Some(depth) = depth.checked_sub(1) else { return HIDDEN };
        if let Some(members) = value.object() {
            let mut masked = Object::default();
            for (key, value) in members.iter() {
                let value =
                    if hides(&key, value) { HIDDEN } else { self.value(value, depth, hides) };
                masked.push(&self.text(&key), value);
            }
            masked.into()
        } else if let Some(items) = value.items() {
            Json::array(items.iter().map(|item| self.value(item, depth, hides)))
        } else if let Some(text) = value.as_str() {
            self.text(&text).as_str().into()
        } else if self.0.mask(value.text()) == value.text() {
            value.clone()
        } else {
            HIDDEN
        }
    }
}

/// Finds where the first piece of `text` ends, which is at a line break or a space if it has one.
fn end_of_piece(text: &str) -> usize {
    if text.len() <= PIECE_BYTES {
        return text.len();
    }
    let longest = &text[..text.floor_char_boundary(PIECE_BYTES)];
    longest.rfind('\n').or_else(|| longest.rfind(' ')).map_or(longest.len(), |at| at + 1)
}

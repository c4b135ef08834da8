//! W3C trace context, which travels under the same three names in HTTP headers and in `_meta`.

use super::Object;

pub const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
pub const BAGGAGE: &str = "baggage";
/// The longest value that is passed on. W3C Baggage asks every hop to carry this many bytes, and it
/// is about the most that servers accept in one header.
const LONGEST: usize = 8192;

/// The parts of a trace context that are valid, each under its name.
#[derive(Default)]
pub struct TraceContext(Vec<(&'static str, String)>);

impl TraceContext {
    /// Reads a context through `get`, which looks up a header or a member of `_meta` by name.
    pub fn read(get: impl Fn(&str) -> Option<String>) -> Self {
        let part = |name, is_valid: fn(&str) -> bool| {
            get(name).filter(|it| it.len() <= LONGEST && is_valid(it)).map(|value| (name, value))
        };
        let parent = part(PARENT, is_parent);
        // `tracestate` means nothing without a valid `traceparent`.
        let state = if parent.is_some() { part(STATE, is_list) } else { None };
        Self([parent, state, part(BAGGAGE, is_list)].into_iter().flatten().collect())
    }

    pub fn in_meta(params: &Object) -> Self {
        let Some(meta) = params.object("_meta") else { return Self::default() };
        Self::read(|name| meta.str(name).map(String::from))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// Adds this context to the request's `_meta`, where that lacks it. A request with its own
    /// `traceparent` gets only the baggage, since this `tracestate` belongs to another trace.
    pub fn add_to(&self, params: &mut Object) {
        if self.is_empty() {
            return;
        }
        if params.get("_meta").is_some_and(|meta| !meta.is_object() && !meta.is_null()) {
            return;
        }
        params.edit_meta(|meta| {
            let is_traced = meta.has(PARENT);
            for (name, value) in self.parts().filter(|(name, _)| !is_traced || *name == BAGGAGE) {
                meta.set_if_absent(name, value.into());
            }
        });
    }
}

/// Returns the id of the trace that a request is part of.
pub fn id(params: &Object) -> Option<String> {
    let parent = params.meta(PARENT)?;
    parent.as_str().filter(|it| is_parent(it))?.split('-').nth(1).map(String::from)
}

fn is_parent(text: &str) -> bool {
    let is_hex = |field: &str, digits| {
        field.len() == digits && field.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, digits| is_hex(field, digits) && field.bytes().any(|it| it != b'0');
    let fields: Vec<_> = text.splitn(5, '-').collect();
    let [version, trace, parent, flags, later @ ..] = &fields[..] else { return false };
    let fits_version = match *version {
        "00" => later.is_empty(),
        "ff" => false,
        // A later version may add fields.
        _ => is_hex(version, 2) && text.bytes().all(|it| it.is_ascii_graphic() && it != b','),
    };
    fits_version && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2)
}

/// Tells whether `text` is a comma-separated list of `key=value` members in printable ASCII, the
/// form of both `tracestate` and `baggage`.
fn is_list(text: &str) -> bool {
    let is_member = |member: &str| {
        member.split_once('=').is_some_and(|(key, _)| !key.is_empty() && !key.trim().contains(' '))
    };
    let mut members = text.split(',').map(str::trim).filter(|it| !it.is_empty()).peekable();
    text.bytes().all(|it| matches!(it, b' '..=b'~' | b'\t'))
        && members.peek().is_some()
        && members.all(is_member)
}

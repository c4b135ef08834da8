//! Keeps results that are too large for an agent's context, and hands them over a page at a time.

use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;

use super::call::Call;
use crate::harness::Options;
use crate::mcp::{Json, Object, protocol};
use crate::util::ttl_map::TtlMap;

/// A page leaves this many bytes free for the note that says how to go on.
const NOTE_ROOM: usize = 400;
const SMALLEST_PAGE: usize = 100;
/// A search shows this many bytes on each side of a match.
const CONTEXT: usize = 80;

/// The host keeps at most this many times `limits.keptResultBytes`, however many tokens it has.
const FULL_BUDGETS: usize = 8;

/// The results that are kept for one principal, by their handles.
#[derive(Default)]
pub struct Pages(TtlMap<Arc<KeptResult>>);

struct KeptResult {
    page_size: usize,
    text: String,
    json: Json,
}

/// The arguments of `kitbag__read`.
#[derive(Deserialize)]
pub struct ReadArguments {
    handle: String,
    #[serde(default)]
    offset: usize,
    length: Option<usize>,
    find: Option<String>,
    #[serde(default)]
    json: bool,
}

impl Pages {
    /// Keeps `result` whole, and returns its first page of at most `size` bytes.
    pub fn keep(&self, call: &Call, result: &Object, size: usize, options: &Options) -> Object {
        let limits = &options.limits;
        let kept = KeptResult {
            page_size: size.saturating_sub(NOTE_ROOM).max(SMALLEST_PAGE),
            text: protocol::result_text(result),
            json: result.into(),
        };
        let handle = call.new_handle();
        let mut head = page_at(kept.get(false), &handle, 0, kept.page_size);
        let has_more_than_text = result.has("structuredContent")
            || result.items("content").iter().any(|it| it.get("text").is_none());
        if has_more_than_text && !kept.text.is_empty() {
            let note = "[It holds more than text: add \"json\": true to read all of it.]";
            head.push(protocol::text_block(note));
        }

        // As many of the newest results stay as fit beside this one, which is kept whatever its
        // size.
        let budget = byte_budget(options);
        let mut total = kept.size();
        let mut fitting = 0;
        for size in self.0.filter_map(|_, older| Some(older.size())).into_iter().rev() {
            total += size;
            if total > budget {
                break;
            }
            fitting += 1;
        }
        self.0.shrink_to(fitting.min(limits.kept_results.saturating_sub(1)), |_| true);
        self.0.insert(handle, Arc::new(kept), limits.kept_result_age);

        let mut paged = Object::default().with("content", Json::array(head));
        if result.is_true("isError") {
            paged.set("isError", Json::TRUE);
        }
        paged
    }

    /// Answers `kitbag__read`.
    pub fn read(&self, arguments: ReadArguments) -> Object {
        let ReadArguments { handle, offset, length, find, json } = arguments;
        let Some(kept) = self.0.with(&handle, |kept| kept.clone()) else {
            return protocol::error_result(
                "No result is kept under that handle: it has expired, made room for newer ones, \
                 or was kept by a host that has stopped. Call the tool again.",
            );
        };
        let whole = kept.get(json);
        let length = length.unwrap_or(usize::MAX).min(kept.page_size);
        let content = match find.filter(|needle| !needle.is_empty()) {
            Some(needle) => {
                vec![protocol::text_block(&occurrences(whole, &needle, offset, length))]
            }
            None => page_at(whole, &handle, offset, length),
        };
        Object::default().with("content", Json::array(content))
    }
}

impl KeptResult {
    /// Returns the result's text, or its JSON if that is asked for or there is no text.
    fn get(&self, json: bool) -> &str {
        if json || self.text.is_empty() { self.json.text() } else { &self.text }
    }

    fn size(&self) -> usize {
        self.text.len() + self.json.bytes().len()
    }
}

/// Returns how many bytes of results each principal may keep. With many tokens they get equal shares
/// of the host's budget, so that nobody's results ever make room for another's.
fn byte_budget(options: &Options) -> usize {
    let each = options.limits.kept_result_bytes;
    let share = each.saturating_mul(FULL_BUDGETS) / options.http.tokens.len().max(1);
    each.min(share)
}

/// Returns two text blocks: the page that begins at `offset`, and a note that says where it lies.
fn page_at(whole: &str, handle: &str, offset: usize, length: usize) -> Vec<Json> {
    let start = whole.floor_char_boundary(offset);
    let mut end = start;
    let mut size = 0;
    for c in whole[start..].chars() {
        size += size_in_json(c);
        // A page has at least one character, or the reader would never get further.
        if size > length && end > start {
            break;
        }
        end += c.len_utf8();
    }
    let total = whole.len();
    let note = if end == total {
        format!("[Bytes {start} to {end} of {total}: the end of result {handle}.]")
    } else {
        format!(
            "[Bytes {start} to {end} of {total}. For more, call kitbag__read with \
             {{\"handle\": \"{handle}\", \"offset\": {end}}}, or with \"find\" and a text to look for.]"
        )
    };
    vec![protocol::text_block(&whole[start..end]), protocol::text_block(&note)]
}

/// Returns the bytes that `c` takes in a JSON string, since escapes count towards the limit too.
fn size_in_json(c: char) -> usize {
    match c {
        '"' | '\\' => 2,
        c if c < ' ' && c.is_whitespace() => 2,
        c if c < ' ' => 6,
        c => c.len_utf8(),
    }
}

/// Lists the places of `needle` from `offset` on, each with its context, in about `room` bytes.
/// ASCII case is ignored.
fn occurrences(whole: &str, needle: &str, offset: usize, room: usize) -> String {
    let start = whole.floor_char_boundary(offset);
    let haystack = whole[start..].to_ascii_lowercase();
    let mut found = String::new();
    for (at, matched) in haystack.match_indices(&needle.to_ascii_lowercase()) {
        let at = start + at;
        let around = whole.floor_char_boundary(at.saturating_sub(CONTEXT))
            ..whole.floor_char_boundary(at + matched.len() + CONTEXT);
        if !found.is_empty() && found.len() + around.len() > room {
            return found + &format!("[There are more; go on with \"offset\": {at}.]");
        }
        let _ = writeln!(found, "offset {at}: {}", &whole[around]);
    }
    if found.is_empty() {
        format!("{needle:?} is not in bytes {start} to {}.", whole.len())
    } else {
        found
    }
}

//! Shows a change as lines of plain text.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use super::version::{FileKind, Version};
use crate::harness::Sensitive;
use crate::util::text::is_invisible;

const CONTEXT_LINES: usize = 3;
/// After this long the comparison settles for a difference that is longer than it need be.
const MOST_TIME: Duration = Duration::from_secs(2);

pub fn lines(kind: FileKind, before: &Version, now: &Version) -> Vec<String> {
    if now.text.is_empty() {
        let what = match kind {
            _ if now.digest.is_empty() && before.text.is_empty() => Some("it has been removed"),
            _ if now.digest.is_empty() => None,
            FileKind::Variables => Some("it has a new value, which is not shown"),
            _ => Some("it is now empty, is not text, or is too large to show"),
        };
        if let Some(what) = what {
            return vec![what.to_owned()];
        }
    }
    // Code is shown whole, since a mask could hide the very line that matters.
    let mut sensitive = Sensitive::default();
    if kind != FileKind::Source {
        for text in [&before.text, &now.text] {
            find_secrets("", &serde_json::from_str(text).unwrap_or_default(), &mut sensitive);
        }
    }
    let secrets = sensitive.finish();

    let difference = TextDiff::configure().timeout(MOST_TIME).diff_lines(&*before.text, &*now.text);
    let mut lines = Vec::new();
    for hunk in difference.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        lines.push(hunk.header().to_string());
        for change in hunk.iter_changes() {
            let text = secrets.mask(change.value().trim_end_matches('\n'));
            lines.push(format!("{}{}", change.tag(), visible(&text)));
        }
    }
    lines
}

/// Puts text on one line, with an escape for each character that a person could not see.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if is_invisible(character) && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A reference to a variable is no secret, and is what the reader needs to see.
fn find_secrets(key: &str, value: &Value, sensitive: &mut Sensitive) {
    match value {
        Value::String(text) if !text.contains("${") => sensitive.named(key, text),
        Value::Object(members) => {
            for (key, member) in members {
                find_secrets(key, member, sensitive);
            }
        }
        Value::Array(items) => {
            let literal = |item: &Value| {
                item.as_str().filter(|text| !text.contains("${")).unwrap_or_default().to_owned()
            };
            sensitive.arguments(&items.iter().map(literal).collect::<Vec<_>>());
            for item in items {
                find_secrets("", item, sensitive);
            }
        }
        _ => {}
    }
}

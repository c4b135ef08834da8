//! Judges a toolkit's lists. Whatever kitbag has to mend in them, a strict client refuses.

use std::sync::Arc;

use super::CheckReport;
use crate::Diagnostic;
use crate::catalog::ListedToolkit;
use crate::harness::Spec;
use crate::mcp::listing::{Kind, Listing};
use crate::mcp::{Json, Object};
use crate::upstream::{Passage, Tap, TapWatcher};

const KEPT_BYTES: usize = 64 << 20;
/// At most this many faults are reported of those that kitbag mends without a word.
const MOST_FAULTS: usize = 100;
const LONGEST_TOOL_NAME: usize = 128;
const HINT: &str = "mend it in the server: a strict client refuses a whole list for one bad item";
/// The members of an item that may be absent, but not `null`.
#[rustfmt::skip]
const OPTIONAL: [&str; 10] = [
    "title", "description", "arguments", "mimeType", "size", "outputSchema", "_meta", "annotations",
    "execution", "icons",
];

/// Watches for the pages of the lists, as the toolkit has written them.
pub fn watch(tap: &Tap) -> Arc<TapWatcher> {
    tap.watch(KEPT_BYTES, |passage| kind_of(passage).is_some())
}

pub fn judge(
    spec: &Arc<Spec>,
    listing: &Arc<Listing>,
    pages: &TapWatcher,
    report: &mut CheckReport,
) {
    report.hide(&spec.secrets);
    let mut unspoken = Vec::new();
    for page in pages.take().passages {
        let message = Json::parse(page.bytes.clone(), usize::MAX).ok();
        let result = message.and_then(|message| message.get("result"));
        if let (Some(kind), Some(result)) = (kind_of(&page), result) {
            unspoken.extend(faults_of_page(kind, &result));
        }
    }
    for fault in listing.warnings.iter().chain(unspoken.iter().take(MOST_FAULTS)) {
        report.error(Diagnostic::new(fault).hint(HINT));
    }
    for tool in listing.tools.iter().filter(|tool| !is_portable_name(&tool.key)) {
        let why = format!("some clients refuse the name of the tool `{}`", report.quote(&tool.key));
        let hint = format!("use up to {LONGEST_TOOL_NAME} ASCII letters, digits, `_`, `-` and `.`");
        report.warning(Diagnostic::new(why).hint(hint));
    }
    let source = ListedToolkit { spec: spec.clone(), listing: listing.clone() };
    for warning in source.pattern_warnings() {
        report.warning(Diagnostic::new(warning));
    }
}

fn kind_of(passage: &Passage) -> Option<Kind> {
    Kind::listed_by(&passage.answers.as_ref()?.0)
}

/// Finds the faults that kitbag mends without a warning, since their meaning is plain.
fn faults_of_page(kind: Kind, result: &Json) -> Vec<String> {
    let Some(items) = result.get(kind.member()).and_then(|items| items.items()) else {
        return vec![format!("its answer to `{}` has no list `{}`", kind.method(), kind.member())];
    };
    let mut faults = Vec::new();
    if result.get("nextCursor").is_some_and(|cursor| !cursor.is_string()) {
        faults
            .push(format!("its answer to `{}` has a `nextCursor` that is no text", kind.method()));
    }
    for item in items.iter().filter_map(Json::object) {
        let Some(key) = item.str(kind.key()) else { continue };
        for fault in faults_of_item(kind, &item) {
            faults.push(format!("{kind} `{key}`: {fault}"));
        }
    }
    faults
}

fn faults_of_item(kind: Kind, item: &Object) -> Vec<String> {
    let mut faults = Vec::new();
    if item.str("name").is_none() {
        faults.push("it has no `name`".to_owned());
    }
    if kind == Kind::Tool && item.object("inputSchema").is_some_and(|schema| !schema.has("type")) {
        faults.push(r#"its `inputSchema` lacks "type": "object""#.to_owned());
    }
    for member in OPTIONAL {
        if item.get(member).is_some_and(Json::is_null) {
            faults.push(format!("its `{member}` is null, and should be left out"));
        }
    }
    faults
}

fn is_portable_name(name: &str) -> bool {
    name.len() <= LONGEST_TOOL_NAME
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

//! What the targets in `fuzz/` do with kitbag's own parsers. A panic is a finding.

use std::path::Path;

use bytes::Bytes;
use futures_util::FutureExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::catalog::template;
pub use crate::harness::fuzzing::*;
pub use crate::install::fuzzing::*;
use crate::mcp::{Json, Line, LineReader, Malformed, Message, Salvage, headers};
use crate::setup::edit::{self, SettingsEdit};

/// This is below serde_json's own limit, so that the two parsers can be compared.
const NESTING: usize = 64;

/// The JSON scanner accepts what serde_json does, and reads the same values.
pub fn json(bytes: &[u8]) {
    let is_json =
        str::from_utf8(bytes).is_ok_and(|it| serde_json::from_str::<&RawValue>(it).is_ok());
    match Json::parse(bytes.to_vec(), NESTING) {
        Ok(json) => {
            assert!(is_json && !json.bytes().contains(&b'\n'));
            let rebuilt = rebuilt(&json);
            assert!(serde_json::from_slice::<Value>(bytes).ok().is_none_or(|it| it == rebuilt));
        }
        Err(why) => assert!(!is_json || matches!(why, Malformed::TooDeep(_))),
    }
}

fn rebuilt(json: &Json) -> Value {
    match (json.object(), json.items(), json.as_str()) {
        (Some(object), ..) => object.iter().map(|(key, value)| (key, rebuilt(value))).collect(),
        (_, Some(items), _) => items.iter().map(rebuilt).collect(),
        (.., Some(text)) => text.into(),
        _ => json.decode().unwrap_or_default(),
    }
}

/// A message survives being written and read again, and the refusal of a bad one is a message.
pub fn message(bytes: &[u8]) {
    let bytes = Bytes::copy_from_slice(bytes);
    assert!(Salvage::of(&bytes).id.is_none_or(|id| id.is_string() || id.is_number()));
    for bytes in Message::split_batch(&bytes, NESTING).unwrap_or(vec![bytes]) {
        let message = Message::parse(&bytes, NESTING).unwrap_or_else(|why| why.refusal(&bytes));
        assert_eq!(Message::parse(&message.to_bytes(), NESTING), Ok(message));
    }
}

/// Lines are the same however the stream is cut, and each that passes the limit is refused once.
pub fn lines((limit, first, second): (u8, &[u8], &[u8])) {
    let limit = usize::from(limit);
    let joined = [first, second].concat();
    let read = |first: &[u8], second: &[u8]| {
        let mut reader = LineReader::new(first.chain(second), limit);
        let lines = std::iter::from_fn(|| reader.next().now_or_never().unwrap().unwrap());
        lines.map(|it| if let Line::Whole(line) = it { Some(line) } else { None }).collect()
    };
    let lines: Vec<Option<Bytes>> = read(first, second);
    assert!(lines.iter().flatten().all(|line| line.len() <= limit && !line.contains(&b'\n')));
    let oversized = joined.split(|&byte| byte == b'\n').filter(|line| line.len() > limit);
    assert_eq!(lines.iter().filter(|line| line.is_none()).count(), oversized.count());
    assert_eq!(lines, read(&joined, &[]));
}

/// Any text survives being encoded as an `Mcp-*` header, and the headers that a tool asks for have
/// valid names.
pub fn header(text: &str) {
    let encoded = headers::encode(text);
    assert!(reqwest::header::HeaderValue::try_from(&encoded).is_ok());
    assert_eq!(headers::decode(&encoded).as_deref(), Some(text));
    headers::decode(text);
    let Ok(tool) = Json::parse(text.to_owned(), NESTING) else { return };
    for mirror in headers::MirroredArgument::all_of(&tool).unwrap_or_default() {
        assert!(reqwest::header::HeaderName::try_from(&mirror.header).is_ok());
        mirror.value(&tool.object().unwrap_or_default());
    }
}

/// A URI template matches whatever it can be filled in to give.
pub fn uri_template((text, value): (&str, &str)) {
    template::matches(text, value);
    assert!(template::specificity(text) <= text.len());
    let literals: Vec<_> = text.split(['{', '}']).collect();
    assert!(template::matches(&literals.join("{x}"), &literals.join(value)));
}

/// An edit of a settings file, however it is laid out, changes only what it names.
pub fn settings_edit(text: &str) {
    let file = Path::new("settings.json");
    let value_of = |text: &str| edit::parse(file, text);
    let Ok(mut expected) = value_of(text) else { return };
    if !expected["toolkits"].is_object() {
        return;
    }
    let entry = json!({"command": "a", "args": ["b"]});
    let added =
        edit::apply(file, text, &[SettingsEdit::set(&["toolkits", "a"], entry.clone())]).unwrap().0;
    expected["toolkits"]["a"] = entry;
    assert_eq!(value_of(&added).unwrap(), expected);

    let removed = edit::apply(file, &added, &[SettingsEdit::remove(&["toolkits", "a"])]).unwrap().0;
    expected["toolkits"].as_object_mut().unwrap().remove("a");
    assert_eq!(value_of(&removed).unwrap(), expected);
}

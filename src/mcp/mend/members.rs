//! The members of tools, prompts and resources whose types the SDKs' clients insist on.

use std::sync::LazyLock;

use regress::Regex;
use serde_json::Value;

use crate::mcp::{Json, Object};

/// What the value of a member must look like.
enum Shape {
    Test(fn(&Value) -> bool),
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// An object, with the key of its required member if it has one, and the shapes of its known
    /// members.
    Object(Option<&'static str>, &'static [(&'static str, Shape)]),
}

const TEXT: Shape = Shape::Test(Value::is_string);
const FLAG: Shape = Shape::Test(Value::is_boolean);
const ANNOTATIONS: Shape = Shape::Object(
    None,
    &[
        ("title", TEXT),
        ("readOnlyHint", FLAG),
        ("destructiveHint", FLAG),
        ("idempotentHint", FLAG),
        ("openWorldHint", FLAG),
        ("audience", Shape::List(&Shape::OneOf(&["user", "assistant"]))),
        ("priority", Shape::Test(|it| it.as_f64().is_some_and(|it| (0.0..=1.0).contains(&it)))),
        ("lastModified", Shape::Test(is_time_with_zone)),
    ],
);
const EXECUTION: Shape =
    Shape::Object(None, &[("taskSupport", Shape::OneOf(&["required", "optional", "forbidden"]))]);
const ICON: Shape = Shape::Object(
    Some("src"),
    &[
        ("src", TEXT),
        ("mimeType", TEXT),
        ("sizes", Shape::List(&TEXT)),
        ("theme", Shape::OneOf(&["light", "dark"])),
    ],
);
const ARGUMENT: Shape = Shape::Object(
    Some("name"),
    &[("name", TEXT), ("title", TEXT), ("description", TEXT), ("required", FLAG)],
);

/// The members that a person or a model reads. Each is optional, but an item is left out if one has
/// the wrong type.
const ESSENTIAL: [(&str, Shape); 3] =
    [("title", TEXT), ("description", TEXT), ("arguments", Shape::List(&ARGUMENT))];
/// The members that are dropped if they have the wrong type, while their item stays.
const DISPENSABLE: [(&str, Shape); 7] = [
    ("mimeType", TEXT),
    ("size", Shape::Test(Value::is_u64)),
    ("outputSchema", Shape::Test(Value::is_object)),
    ("_meta", Shape::Test(Value::is_object)),
    ("annotations", ANNOTATIONS),
    ("execution", EXECUTION),
    ("icons", Shape::List(&ICON)),
];

/// Removes the members that are `null` or have the wrong type, and adds a note for each of the
/// latter. Fails if the item must be left out.
pub fn mend_members(item: &mut Object, notes: &mut Vec<String>) -> Result<(), String> {
    for (is_essential, members) in [(true, &ESSENTIAL[..]), (false, &DISPENSABLE)] {
        for (key, shape) in members {
            let Some(Ok(written)) = item.get(key).map(|it| it.decode::<Value>()) else { continue };
            let mut value = written.clone();
            if is_essential
                && !written.is_null()
                && !shape.prune(&mut value.clone(), key, &mut vec![])
            {
                return Err(format!("its `{key}` has the wrong type"));
            }
            if !shape.keeps(&mut value, key, notes) {
                item.remove(key);
            } else if value != written {
                set_mended(item, key, value);
            }
        }
    }
    Ok(())
}

/// Replaces a member with its mended value, in which each number is still spelled as it was.
pub(super) fn set_mended(item: &mut Object, key: &'static str, mended: Value) {
    let original = item.get(key).cloned().unwrap_or(Json::NULL);
    item.set(key, Json::from(mended).with_numbers_of(&original));
}

impl Shape {
    /// Prunes `value` and tells whether it can stay. If it cannot, this adds a note that calls it
    /// `path`.
    fn keeps(&self, value: &mut Value, path: &str, notes: &mut Vec<String>) -> bool {
        let is_valid = self.prune(value, path, notes);
        if !is_valid && !value.is_null() {
            notes.push(format!("its `{path}` was dropped: it is not valid"));
        }
        is_valid
    }

    /// Removes the invalid parts inside `value`, and tells whether what is left has this shape.
    fn prune(&self, value: &mut Value, path: &str, notes: &mut Vec<String>) -> bool {
        match (self, value) {
            (Self::Test(test), value) => test(value),
            (Self::OneOf(texts), Value::String(text)) => texts.contains(&text.as_str()),
            (Self::List(shape), Value::Array(items)) => {
                items.retain_mut(|item| shape.keeps(item, &format!("{path}[]"), notes));
                true
            }
            (Self::Object(required, shapes), Value::Object(members)) => {
                members.retain(|key, member| {
                    let shape = shapes.iter().find(|(known, _)| known == key);
                    shape.is_none_or(|(_, shape)| {
                        shape.keeps(member, &format!("{path}.{key}"), notes)
                    })
                });
                required.is_none_or(|key| members.contains_key(key))
            }
            _ => false,
        }
    }
}

fn is_time_with_zone(value: &Value) -> bool {
    const PATTERN: &str = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$";
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    value.as_str().zip(TIME.as_ref()).is_some_and(|(text, time)| time.find(text).is_some())
}

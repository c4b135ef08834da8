//! Walking decoded JSON.

use serde_json::Value;

/// Calls `change` on every string in `value`, at any depth. The keys of objects are left alone.
pub fn each_string(value: &mut Value, change: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => {
            for item in items {
                each_string(item, change);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                each_string(member, change);
            }
        }
        _ => {}
    }
}

/// The members of an object. Any other value has none.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of a list. Any other value has none.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Reads a value as a list. A lone value becomes a list of one, and null an empty list.
pub fn list(value: Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    }
}

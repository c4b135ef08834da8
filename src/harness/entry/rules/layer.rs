//! Lays one file's `tools` over another's.

use super::read::is_foreign_list;
use crate::harness::settings::json::{Node, Value};

/// The upper rules come first, and so win key by key. The lower ones stay in their order, less
/// what the upper file sets to `null`, so that adding a rule never drops another.
pub fn layer(lower: &Node, upper: &Node) -> Node {
    match (&lower.value, &upper.value) {
        (Value::Object(_), Value::Object(first)) => {
            let rest = first.iter().fold(lower.clone(), |lower, rule| without_nulls(&lower, rule));
            let rest = rest.members().unwrap_or_default();
            upper.with(Value::Object([&first[..], rest].concat()))
        }
        (Value::Object(_), _) if is_foreign_list(upper) => lower.clone(),
        _ => upper.clone(),
    }
}

/// Gives `object` without the keys that `change` sets to `null`. `change` is a change to one member
/// of `object`.
fn without_nulls(object: &Node, change: &Node) -> Node {
    let Value::Object(members) = &object.value else { return object.clone() };
    let changed = |member: &Node| match &change.value {
        _ if member.key != change.key => Some(member.clone()),
        Value::Null => None,
        Value::Object(inner) => {
            Some(inner.iter().fold(member.clone(), |member, it| without_nulls(&member, it)))
        }
        _ => Some(member.clone()),
    };
    object.with(Value::Object(members.iter().filter_map(changed).collect()))
}

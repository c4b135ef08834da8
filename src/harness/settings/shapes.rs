//! The forms that a setting's value may take, as the JSON Schema describes them.
//!
//! The keys of each object in the settings are declared as the fields of a struct that derives
//! `JsonSchema`, and each field's doc comment is the description that an editor shows. Such a
//! struct is never built: values are read from a `Node`, which knows its file and line. The parser
//! gets the keys' names from [`key_names`], so it cannot disagree with the schema about them.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

/// Declares types that stand only for the schema that is written beside them.
macro_rules! shapes {
    ($($(#[$doc:meta])* $name:ident = $schema:tt;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

shapes! {
    /// A whole number above zero.
    Count = {"type": "integer", "minimum": 1};
    /// A number of seconds, or a time with its unit.
    Time = {"type": ["number", "string"], "minimum": 0};
    NumberOrText = {"type": ["number", "string"]};
    FlagOrText = {"type": ["boolean", "string"]};
    /// Text, or a number or flag that is taken as text.
    Scalar = {"type": ["string", "number", "boolean"]};
    TextOrList = {"type": ["string", "array"], "items": {"type": "string"}};
    FlagOrList = {"type": ["boolean", "array"], "items": {"type": "string"}};
    /// A list of arguments, or a string that is split into them.
    Arguments = {"type": ["array", "string"], "items": {"type": ["string", "number", "boolean"]}};
    AnyObject = {"type": "object"};
    /// A flag, a list of hosts or a list of ports.
    NetworkAccess = {"anyOf": [
        {"type": "boolean"},
        {"type": "array", "items": {"type": "string"}},
        {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 65535}}
    ]};
}

/// Makes every key of an object optional, which spares each field an `Option`.
pub fn all_optional(object: &mut Schema) {
    object.remove("required");
}

/// Spells a time as a user would write it in the settings.
pub fn written_time(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}

/// Lists the words in a table for `Node::one_of`.
pub fn choices<T>(table: &[(&'static str, T)]) -> Vec<&'static str> {
    table.iter().map(|(word, _)| *word).collect()
}

/// Lists the keys that `T` declares, in order. The names are leaked, so keep them in a `static`.
pub fn key_names<T: JsonSchema>() -> Vec<&'static str> {
    let schema = T::json_schema(&mut SchemaGenerator::default());
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flatten().map(|(name, _)| &*name.clone().leak()).collect()
}

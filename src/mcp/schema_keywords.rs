//! The keywords of JSON Schema, and the kind of value that each takes.
//!
//! This is the one list of them. Mending uses it to check values and to find subschemas, and the
//! catalogue uses it to tell a schema's structure from its wording.

/// The kind of value that a keyword takes.
#[derive(Clone, Copy, PartialEq)]
pub enum KeywordValue {
    Schema,
    /// A schema, or in older dialects a list of schemas that count by their positions.
    SchemaOrTuple,
    /// A list of schemas that count by their positions.
    Tuple,
    /// A list of schemas in any order.
    Branches,
    /// An object that maps names to schemas.
    SchemasByName,
    /// An object that maps names to schemas or to lists of names.
    SchemasOrNamesByName,
    /// An object that maps names to lists of names.
    NamesByName,
    /// A schema for the decoded content of a string, which validators do not compile.
    ContentSchema,
    Names,
    /// The list of the values that are allowed.
    Choices,
    /// The name of a JSON type, or a list of such names.
    Types,
    Number,
    PositiveNumber,
    Count,
    Flag,
    /// A string that a validator reads, such as a pattern.
    Text,
    Reference,
    /// A value that belongs to the schema's structure, but that mending does not check.
    Unchecked,
    /// A string that only a person or a model reads.
    Prose,
    /// A list of values that only a person or a model reads.
    Examples,
}

impl KeywordValue {
    /// Returns `None` for `default`, which takes any value, and for an unknown keyword. Neither
    /// says anything about which values are valid.
    pub fn of(keyword: &str) -> Option<Self> {
        Some(match keyword {
            "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else" => Self::Schema,
            "items" => Self::SchemaOrTuple,
            "prefixItems" => Self::Tuple,
            "allOf" | "anyOf" | "oneOf" => Self::Branches,
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                Self::SchemasByName
            }
            "dependencies" => Self::SchemasOrNamesByName,
            "dependentRequired" => Self::NamesByName,
            "contentSchema" => Self::ContentSchema,
            "required" => Self::Names,
            "enum" => Self::Choices,
            "type" => Self::Types,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => Self::Number,
            "multipleOf" => Self::PositiveNumber,
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
            | "minProperties" | "maxProperties" => Self::Count,
            "uniqueItems" | "$recursiveAnchor" | "nullable" | "deprecated" | "readOnly"
            | "writeOnly" => Self::Flag,
            "format" | "pattern" | "$schema" | "$id" | "$anchor" | "$dynamicAnchor" => Self::Text,
            "$ref" | "$dynamicRef" | "$recursiveRef" => Self::Reference,
            "const" | "contentEncoding" | "contentMediaType" | "x-mcp-header" => Self::Unchecked,
            "title" | "description" | "$comment" => Self::Prose,
            "examples" => Self::Examples,
            _ => return None,
        })
    }
}

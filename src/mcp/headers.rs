//! The `Mcp-*` headers that mirror parts of a modern request over HTTP.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX, HEADER_MCP_PARAM_PREFIX,
};
use serde_json::Value;

use super::{Json, Object, Request, protocol};

const ANNOTATION: &str = "x-mcp-header";

/// Returns the value that the `Mcp-Name` header must have, if the request's method has that header.
pub fn name_of(request: &Request) -> Option<Cow<'_, str>> {
    request.params.str(match &*request.method {
        protocol::CALL_TOOL | protocol::GET_PROMPT => "name",
        protocol::READ_RESOURCE => "uri",
        protocol::GET_TASK | protocol::UPDATE_TASK | protocol::CANCEL_TASK => "taskId",
        _ => return None,
    })
}

/// Makes `value` safe for a header. Text that HTTP would change or refuse is sent as Base64 between
/// two markers, and so is text that already looks as if it had those markers.
pub fn encode(value: &str) -> String {
    let printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if printable && value.trim() == value && between_markers(value).is_none() {
        return value.to_owned();
    }
    format!("{BASE64_HEADER_PREFIX}{}{BASE64_HEADER_SUFFIX}", STANDARD.encode(value))
}

/// Reverses [`encode`]. It fails if the text between the markers is not Base64 of UTF-8.
pub fn decode(value: &str) -> Option<String> {
    match between_markers(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

fn between_markers(value: &str) -> Option<&str> {
    value.strip_prefix(BASE64_HEADER_PREFIX)?.strip_suffix(BASE64_HEADER_SUFFIX)
}

/// A tool's argument that must be repeated in a header, because its schema has `x-mcp-header`.
#[derive(Clone, Debug, PartialEq)]
pub struct MirroredArgument {
    pub header: String,
    /// The property names that lead from the root of the arguments to this one.
    path: Vec<String>,
}

impl MirroredArgument {
    /// Finds the arguments that `tool` wants in headers. The error says why an annotation is
    /// invalid.
    pub fn all_of(tool: &Json) -> Result<Vec<Self>, String> {
        let mut mirrors = Vec::new();
        // Few tools have the annotation, so most schemas need not be decoded.
        if tool.text().contains(ANNOTATION)
            && let Some(schema) = tool.get("inputSchema")
            && let Ok(schema) = schema.decode()
        {
            collect(&schema, Some(Vec::new()), &mut mirrors)?;
        }
        Ok(mirrors)
    }

    /// Returns the argument as the text of its header. An argument that is absent, `null`, an
    /// object or an array has no header.
    pub fn value(&self, params: &Object) -> Option<String> {
        let arguments = params.get("arguments")?.clone();
        let value = self.path.iter().try_fold(arguments, |value: Json, key| value.get(key))?;
        if value.is_null() || value.is_object() || value.is_array() {
            return None;
        }
        Some(value.as_str().unwrap_or(value.text().into()).into_owned())
    }
}

/// Adds the annotations in `schema` to `mirrors`. `path` is `None` below any keyword other than
/// `properties`, since an annotation is not allowed there.
fn collect(
    schema: &Value,
    path: Option<Vec<String>>,
    mirrors: &mut Vec<MirroredArgument>,
) -> Result<(), String> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect(schema, None, mirrors));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (ANNOTATION, _) => mirrors.push(mirror(schema, path.clone(), mirrors)?),
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let path = path.as_ref().map(|path| [path, &[name.clone()][..]].concat());
                    collect(property, path, mirrors)?;
                }
            }
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect(value, None, mirrors)?,
        }
    }
    Ok(())
}

/// Checks the annotation of `schema` against the specification's rules.
fn mirror(
    schema: &Value,
    path: Option<Vec<String>>,
    others: &[MirroredArgument],
) -> Result<MirroredArgument, String> {
    let bad = |why: &str| format!("its `{ANNOTATION}` {} {why}", schema[ANNOTATION]);
    let in_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = schema[ANNOTATION].as_str();
    let name = name.filter(|name| !name.is_empty() && name.bytes().all(in_token));
    let header =
        HEADER_MCP_PARAM_PREFIX.to_owned() + name.ok_or_else(|| bad("is no header name"))?;
    let path = path.filter(|path| !path.is_empty()).ok_or_else(|| bad("is not on a property"))?;

    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |all| all);
    let mut types = types.iter().filter(|kind| *kind != "null" || types.len() == 1);
    if !types.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean"))) {
        return Err(bad("is not on a string, integer or boolean"));
    }
    if others.iter().any(|other| other.header.eq_ignore_ascii_case(&header)) {
        return Err(bad("is used twice"));
    }
    Ok(MirroredArgument { header, path })
}

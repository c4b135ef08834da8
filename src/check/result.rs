//! Judges the result of an example: by the specification, by its tool's `outputSchema`, and by the
//! text that the example expects.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::CheckReport;
use crate::Diagnostic;
use crate::harness::Example;
use crate::mcp::listing::Item;
use crate::mcp::{Era, Json, Object, protocol};

/// At most this many of the ways in which a result misses its schema are reported.
const MOST_MISMATCHES: usize = 5;

pub fn faults(
    result: &Object,
    tool: &Item,
    example: &Example,
    era: Era,
    report: &CheckReport,
) -> Vec<Diagnostic> {
    if protocol::needs_input(result) {
        let why = Diagnostic::new("the tool asks a question, which an example cannot answer");
        return vec![why.hint("give it the arguments that it lacks")];
    }
    let text = text_of(result);
    if result.is_true("isError") {
        return vec![Diagnostic::new(format!("its result is an error: {}", report.quote(&text)))];
    }
    let mut faults = Vec::new();
    if let Err(fault) = check_shape(result, era) {
        let why = format!("its result is not valid MCP: {}", report.quote(&fault));
        faults.push(Diagnostic::new(why).hint("`kitbag call --trace` shows the whole result"));
    }
    if let Some(schema) = tool.json.get("outputSchema") {
        for mismatch in mismatches(&schema, result.get("structuredContent")) {
            let why = format!(
                "its result does not fit the tool's `outputSchema`: {}",
                report.quote(&mismatch)
            );
            faults.push(Diagnostic::new(why).hint("mend the result, or the schema"));
        }
    }
    if let Some(wanted) = example.contains.as_ref().filter(|wanted| !text.contains(*wanted)) {
        let why = format!("its result does not contain `{wanted}`: {}", report.quote(&text));
        faults.push(Diagnostic::new(why));
    }
    faults
}

/// Joins all the text that a result has: that of its blocks, and its structured content as JSON.
fn text_of(result: &Object) -> String {
    let mut texts = Vec::new();
    for block in result.items("content").iter().filter_map(Json::object) {
        let inner = block.object("resource").unwrap_or(block);
        texts.extend(inner.str("text").or_else(|| inner.str("uri")).map(String::from));
    }
    if let Some(structured) = result.get("structuredContent") {
        // Decoding and writing it again undoes escapes such as `\u00e9`.
        let plain = structured.decode::<Value>().map(|value| value.to_string());
        texts.push(plain.unwrap_or_else(|_| structured.text().to_owned()));
    }
    texts.join("\n")
}

/// Fails with the first way in which `result` is no `CallToolResult`.
fn check_shape(result: &Object, era: Era) -> Result<(), String> {
    let content = result.get("content").and_then(Json::items).ok_or("it has no list `content`")?;
    for (index, block) in content.iter().enumerate() {
        check_block(block).map_err(|fault| format!("`content[{index}]` {fault}"))?;
    }
    if result.get("isError").is_some_and(|flag| flag.decode::<bool>().is_err()) {
        return Err("`isError` is neither true nor false".into());
    }
    if result.get("_meta").is_some_and(|meta| !meta.is_object()) {
        return Err("`_meta` is no object".into());
    }
    match era {
        Era::Legacy if result.get("structuredContent").is_some_and(|it| !it.is_object()) => {
            Err("`structuredContent` is no object".into())
        }
        Era::Modern if !result.get("resultType").is_some_and(|it| it.is("complete")) => {
            Err(r#"it lacks "resultType": "complete""#.into())
        }
        _ => Ok(()),
    }
}

fn check_block(block: &Json) -> Result<(), String> {
    let block = block.object().ok_or("is no object")?;
    if block.get("annotations").is_some_and(|annotations| !annotations.is_object()) {
        return Err("has `annotations` that are no object".into());
    }
    match block.str("type").as_deref() {
        Some("text") => check_text(&block, "text"),
        Some("image" | "audio") => check_base64(&block, "data").and(check_text(&block, "mimeType")),
        Some("resource_link") => check_text(&block, "uri").and(check_text(&block, "name")),
        Some("resource") => {
            let resource = block.object("resource").ok_or("has no object `resource`")?;
            check_text(&resource, "uri")?;
            if resource.has("blob") {
                check_base64(&resource, "blob")
            } else {
                check_text(&resource, "text")
            }
        }
        Some(other) => Err(format!("has the unknown type `{other}`")),
        None => Err("has no `type`".into()),
    }
}

fn check_text(object: &Object, key: &str) -> Result<(), String> {
    if object.get(key).is_some_and(Json::is_string) {
        return Ok(());
    }
    Err(format!("needs a text under `{key}`"))
}

fn check_base64(object: &Object, key: &str) -> Result<(), String> {
    if object.str(key).is_some_and(|data| BASE64_STANDARD.decode(data.as_bytes()).is_ok()) {
        return Ok(());
    }
    Err(format!("needs base64 under `{key}`"))
}

/// Lists the ways in which structured content misses its schema. Formats count, as they do for the
/// TypeScript SDK's clients. The validator fetches nothing that the schema refers to.
fn mismatches(schema: &Json, structured: Option<&Json>) -> Vec<String> {
    let Some(structured) = structured else { return vec!["it has no `structuredContent`".into()] };
    let (schema, structured) = match (schema.decode::<Value>(), structured.decode::<Value>()) {
        (Ok(schema), Ok(structured)) => (schema, structured),
        (Err(error), _) | (_, Err(error)) => return vec![format!("it cannot be judged: {error}")],
    };
    let validator = jsonschema::options().offline().should_validate_formats(true).build(&schema);
    match validator {
        Ok(validator) => {
            let errors = validator.iter_errors(&structured).take(MOST_MISMATCHES);
            errors.map(|it| format!("at `structuredContent{}`, {it}", it.instance_path())).collect()
        }
        Err(error) => vec![format!("the schema cannot be compiled: {error}")],
    }
}

//! Puts a toolkit's question to the person at the terminal: a form, or a page to visit.

mod field;

use serde_json::json;
use url::Url;

use crate::Diagnostic;
use crate::cli::terminal::{output, prompt};
use crate::mcp::{Json, Object, Request};
use crate::upstream::oauth::open_browser;
use crate::util::blocking::unblock;
use field::{DECLINE, FieldAnswer, FormField, yes_or_no};

/// Gives the result of an `elicitation/create`. It fails if the terminal gives no answer.
pub async fn answer(subject: &str, question: &Request) -> Result<Object, Diagnostic> {
    let params = &question.params;
    output::note(&format!("{subject} asks: {}", params.str("message").unwrap_or_default()));
    let accepted = Object::default().with("action", "accept");
    let answer = if params.get("mode").is_some_and(|mode| mode.is("url")) {
        let address = params.str("url").unwrap_or_default().into_owned();
        if unblock(move || visit(&address)).await? { Some(accepted) } else { None }
    } else {
        let schema = params.object("requestedSchema").unwrap_or_default();
        fill_in(&schema).await?.map(|content| accepted.with("content", content))
    };
    Ok(answer.unwrap_or_else(|| Object::of(&json!({"action": "decline"}))))
}

/// Gives the form's content, or `None` if the person declines.
async fn fill_in(schema: &Object) -> Result<Option<Object>, Diagnostic> {
    let properties = schema.object("properties").unwrap_or_default();
    if properties.is_empty() {
        let is_accepted = unblock(|| agrees("Accept?")).await?;
        return Ok(if is_accepted { Some(Object::default()) } else { None });
    }
    output::note(&format!("Type {DECLINE} to give no answer, or Ctrl-C to cancel the call."));
    let required = schema.items("required");
    let mut content = Object::default();
    for (name, schema) in properties.iter() {
        let is_required = required.iter().any(|it: &Json| it.is(&name));
        let field = FormField::new(&name, schema, is_required);
        match unblock(move || field.ask()).await? {
            FieldAnswer::Value(value) => content.push(&name, value),
            FieldAnswer::LeftOut => {}
            FieldAnswer::Declined => return Ok(None),
        }
    }
    Ok(Some(content))
}

/// Opens the page if the person agrees, waits until they are done there, and says whether they
/// went.
fn visit(address: &str) -> Result<bool, Diagnostic> {
    // The system would hand any other scheme to a program other than a browser.
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let Some(url) = url else {
        output::warning(&format!("`{address}` is not a web page, so the question is declined"));
        return Ok(false);
    };
    // The parsed address has a look-alike host in Punycode, and the question names the real host.
    output::note(&format!("  {url}"));
    if !agrees(&format!("Open this page of {}?", url.host_str().unwrap_or_default()))? {
        return Ok(false);
    }
    if !open_browser(url.as_str()) {
        output::note("No browser could be started, so open the address yourself.");
    }
    prompt::text("Press Enter when you have finished there", None)?;
    Ok(true)
}

/// `prompt::confirm` would take Ctrl-C for a no, which the toolkit would then be told.
fn agrees(question: &str) -> Result<bool, Diagnostic> {
    Ok(yes_or_no(prompt::text(&format!("{question} [y/N]"), None)?.trim()) == Some(true))
}

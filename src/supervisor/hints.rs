//! Adds a line to an answer that the toolkit's sandbox or isolation may have spoilt.

use serde_json::json;

use crate::mcp::{Json, Object, protocol};
use crate::process::{Command, Isolation};
use crate::upstream::Failure;

pub fn with_hint(outcome: Result<Object, Failure>, command: &Command) -> Result<Object, Failure> {
    let git_failure = command.isolation.as_ref().and_then(Isolation::take_git_failure);
    let hint_for = |error: &str| git_failure.as_deref().or_else(|| command.hint_for(error));
    match outcome {
        Ok(result) if result.is_true("isError") || git_failure.is_some() => {
            let is_of_a_tool = result.is_true("isError") || result.get("content").is_some();
            match hint_for(&protocol::result_text(&result)) {
                Some(hint) if is_of_a_tool => Ok(as_error_with(result, hint)),
                _ => Ok(result),
            }
        }
        Err(Failure::Rpc(error)) => match hint_for(&error.message()) {
            Some(hint) => {
                let message = format!("{}\nkitbag: {hint}", error.message());
                Err(Failure::Rpc(error.with_message(&message)))
            }
            None => Err(Failure::Rpc(error)),
        },
        outcome => outcome,
    }
}

fn as_error_with(result: Object, hint: &str) -> Object {
    let mut content = result.items("content");
    content.push(json!({"type": "text", "text": format!("kitbag: {hint}")}).into());
    result.with("content", Json::array(content)).with("isError", json!(true))
}

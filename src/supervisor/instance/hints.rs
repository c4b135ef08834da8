//! Adds a hint to an error that the toolkit's sandbox or isolation may have caused, since the
//! toolkit itself cannot know why it was refused.

use serde_json::json;

use crate::mcp::{Json, Object, protocol};
use crate::process::{Command, Isolation};
use crate::upstream::RequestFailure;

/// `refused_hosts` describes the hosts that the sandbox refused during the call, if there were any.
pub fn with_hint(
    outcome: Result<Object, RequestFailure>,
    command: &Command,
    refused_hosts: Option<&str>,
) -> Result<Object, RequestFailure> {
    let refused = command.isolation.as_ref().and_then(Isolation::take_refused);
    let has_failed = refused.as_ref().is_some_and(|refused| refused.fails_the_call);
    let hint_for = |error: &str| match &refused {
        Some(refused) => Some(refused.hint.clone()),
        None => refused_hosts.map(String::from).or_else(|| command.hint_for(error)),
    };
    match outcome {
        Ok(result) if has_failed || result.is_true("isError") => {
            let is_of_a_tool = result.is_true("isError") || result.get("content").is_some();
            match hint_for(&protocol::result_text(&result)) {
                Some(hint) if is_of_a_tool => Ok(as_error_with(result, &hint)),
                _ => Ok(result),
            }
        }
        Err(RequestFailure::Rpc(error)) => match hint_for(&error.message()) {
            Some(hint) => {
                let message = format!("{}\nkitbag: {hint}", error.message());
                Err(RequestFailure::Rpc(error.with_message(&message)))
            }
            None => Err(RequestFailure::Rpc(error)),
        },
        outcome => outcome,
    }
}

fn as_error_with(result: Object, hint: &str) -> Object {
    let mut content = result.items("content");
    content.push(json!({"type": "text", "text": format!("kitbag: {hint}")}).into());
    result.with("content", Json::array(content)).with("isError", json!(true))
}

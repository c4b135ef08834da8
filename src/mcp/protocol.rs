//! The names that the MCP specification gives to revisions, methods and `_meta` keys.

use super::{Json, Object};

pub const MODERN: &str = "2026-07-28";
/// The legacy revisions that kitbag speaks, newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub const DISCOVER: &str = "server/discover";
pub const INITIALIZE: &str = "initialize";
pub const PING: &str = "ping";
pub const SET_LEVEL: &str = "logging/setLevel";
pub const LIST_TOOLS: &str = "tools/list";
pub const CALL_TOOL: &str = "tools/call";
pub const LIST_PROMPTS: &str = "prompts/list";
pub const GET_PROMPT: &str = "prompts/get";
pub const LIST_RESOURCES: &str = "resources/list";
pub const LIST_TEMPLATES: &str = "resources/templates/list";
pub const READ_RESOURCE: &str = "resources/read";
pub const SUBSCRIBE: &str = "resources/subscribe";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const LISTEN: &str = "subscriptions/listen";
pub const COMPLETE: &str = "completion/complete";
pub const GET_TASK: &str = "tasks/get";
pub const UPDATE_TASK: &str = "tasks/update";
pub const CANCEL_TASK: &str = "tasks/cancel";
pub const TASK_RESULT: &str = "tasks/result";
pub const LIST_TASKS: &str = "tasks/list";
pub const LIST_SKILLS: &str = "skills/list";
pub const GET_SKILL: &str = "skills/get";
pub const READ_DIRECTORY: &str = "resources/directory/read";

pub const ELICIT: &str = "elicitation/create";
pub const SAMPLE: &str = "sampling/createMessage";
pub const LIST_ROOTS: &str = "roots/list";

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const LOG: &str = "notifications/message";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
pub const LEGACY_TASK_STATUS: &str = "notifications/tasks/status";
pub const TASK_STATUS: &str = "notifications/tasks";

pub const PROGRESS_TOKEN: &str = "progressToken";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// For each list, its key in a `subscriptions/listen` filter and the notification that the key asks
/// for.
pub const LIST_NOTICES: [(&str, &str); 3] = [
    ("toolsListChanged", TOOLS_CHANGED),
    ("promptsListChanged", PROMPTS_CHANGED),
    ("resourcesListChanged", RESOURCES_CHANGED),
];

/// The name and version that kitbag gives as its `clientInfo` and `serverInfo`.
pub const KITBAG: Json =
    Json::literal(concat!(r#"{"name":"kitbag","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#));

/// Tells whether a modern result of `method` carries `ttlMs` and `cacheScope`.
pub fn is_cacheable(method: &str) -> bool {
    matches!(
        method,
        DISCOVER
            | LIST_TOOLS
            | LIST_PROMPTS
            | LIST_RESOURCES
            | LIST_TEMPLATES
            | READ_RESOURCE
            | LIST_SKILLS
            | GET_SKILL
    )
}

pub fn needs_input(result: &Object) -> bool {
    result.get("resultType").is_some_and(|kind| kind.is("input_required"))
}

/// Makes a tool result that has a single text block.
pub fn text_result(text: &str) -> Object {
    Object::default().with("content", Json::array([text_block(text)]))
}

/// Makes the result of a failed tool call. Clients show it to the model, which many do not do with
/// a JSON-RPC error.
pub fn error_result(text: &str) -> Object {
    text_result(text).with("isError", Json::TRUE)
}

pub fn text_block(text: &str) -> Json {
    Object::default().with("type", "text").with("text", text).into()
}

/// Joins the text blocks of a tool result with line breaks.
pub fn result_text(result: &Object) -> String {
    let texts = result.items("content").into_iter().filter_map(|block| block.get("text"));
    texts.filter_map(|text| text.as_str().map(String::from)).collect::<Vec<_>>().join("\n")
}

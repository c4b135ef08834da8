//! The calls and searches that a script makes, on behalf of the client that ran it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use crate::engine::Engines;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::caller::{Caller, Channel};
use crate::mcp::{Json, Notification, Object, Reply, Request, protocol};

/// What a script needs of the gateway. The pipeline both starts a script and takes its calls, and
/// this trait keeps the two from importing each other.
pub trait ScriptHost: Sync {
    fn toolkits(&self) -> &Toolkits;
    fn engines(&self) -> &Engines;
    fn call_tool<'a>(&'a self, request: Request, caller: &'a Arc<Caller>) -> BoxFuture<'a, Reply>;
}

pub struct InnerCalls<'a> {
    host: &'a dyn ScriptHost,
    caller: Arc<Caller>,
    channel: Arc<ScriptChannel>,
    in_flight: Semaphore,
}

impl<'a> InnerCalls<'a> {
    pub fn new(host: &'a dyn ScriptHost, outer: &Caller, progress_token: Option<Json>) -> Self {
        let channel =
            ScriptChannel { outer: outer.channel.clone(), progress_token, steps: 0.into() };
        let channel = Arc::new(channel);
        let caller = Arc::new(Caller {
            client: Arc::new(outer.client.with_scripts(false)),
            capabilities: without_tasks(&outer.capabilities),
            channel: channel.clone(),
            ..outer.clone()
        });
        let most = host.toolkits().options().limits.calls_in_flight.min(Semaphore::MAX_PERMITS);
        Self { host, caller, channel, in_flight: Semaphore::new(most) }
    }

    /// Calls a tool, and returns its `structuredContent` or else its text. The error is the message
    /// to throw in the script.
    pub async fn call(&self, name: &str, arguments: Json) -> Result<Json, String> {
        let _turn = self.in_flight.acquire().await;
        let mut params = Object::default().with("name", name).with("arguments", arguments);
        if self.channel.progress_token.is_some() {
            // The link gives the toolkit a token of its own, and puts this one back into each
            // progress notification. So the token tells which tool is reporting.
            params.edit_meta(|meta| meta.set(protocol::PROGRESS_TOKEN, name));
        }
        let request = Request::new(protocol::CALL_TOOL, params);
        let reply = self.host.call_tool(request, &self.caller).await;
        self.channel.step(&format!("{name} has answered"));
        let result = reply.map_err(|error| format!("{name} failed: {}", error.message()))?;
        if result.is_true("isError") {
            return Err(format!("{name} failed: {}", text_of(&result)));
        }
        let structured = result.get("structuredContent").filter(|content| !content.is_null());
        Ok(structured.cloned().unwrap_or_else(|| Json::from(&*text_of(&result))))
    }

    pub async fn search(&self, query: &str, limit: Option<usize>) -> Json {
        self.host.toolkits().best_matches(query, limit, &self.caller.client).await
    }
}

/// Joins a result's text blocks and embedded text resources with line breaks.
fn text_of(result: &Object) -> String {
    let text = |block: &Json| {
        Some(block.get("resource").as_ref().unwrap_or(block).get("text")?.as_str()?.into_owned())
    };
    Vec::from_iter(result.items("content").iter().filter_map(text)).join("\n")
}

/// Removes the tasks extension from a client's capabilities. A script waits for results, so no
/// toolkit may answer it with a task.
fn without_tasks(capabilities: &Json) -> Json {
    let mut all = capabilities.object().unwrap_or_default();
    if let Some(mut extensions) = all.object("extensions") {
        extensions.remove(protocol::TASKS_EXTENSION);
        all.set("extensions", extensions);
    }
    all.into()
}

/// Wraps the client's channel, and merges the progress of the script's many calls into one count
/// that only grows.
struct ScriptChannel {
    outer: Arc<dyn Channel>,
    progress_token: Option<Json>,
    steps: AtomicU64,
}

impl ScriptChannel {
    fn step(&self, message: &str) {
        if let Some(token) = &self.progress_token {
            let params = Object::default()
                .with(protocol::PROGRESS_TOKEN, token.clone())
                .with("progress", self.steps.fetch_add(1, Relaxed) + 1)
                .with("message", message);
            self.outer.notify(Notification::new(protocol::PROGRESS, params));
        }
    }
}

impl Channel for ScriptChannel {
    fn notify(&self, notification: Notification) {
        if notification.method != protocol::PROGRESS {
            return self.outer.notify(notification);
        }
        let params = &notification.params;
        let numbers = ["progress", "total"].into_iter().filter_map(|key| params.get(key));
        let numbers = Vec::from_iter(numbers.map(Json::text)).join("/");
        let tool = params.str(protocol::PROGRESS_TOKEN).unwrap_or_default();
        let message = params.str("message").unwrap_or_default();
        self.step(format!("{tool}: {numbers} {message}").trim_end());
    }

    fn ask(&self, question: Request) -> BoxFuture<'static, Reply> {
        self.outer.ask(question)
    }
}

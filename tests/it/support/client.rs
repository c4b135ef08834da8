//! A bare JSON-RPC client of either era, over any link. Threads can share one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::inbox::Inbox;
use super::scripted::merged;
use super::{Value, json, wait_until};

pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];

    /// As the `protocol` key and a script's `era` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }

    /// Every pairing of a client's era with a toolkit's.
    pub fn pairings() -> impl Iterator<Item = (Self, Self)> {
        Self::BOTH.into_iter().flat_map(|client| Self::BOTH.map(|toolkit| (client, toolkit)))
    }

    /// A client that can elicit, sample and list roots.
    pub fn answering(self) -> Hello {
        self.with(json!({"elicitation": {}, "sampling": {}, "roots": {}}))
    }

    pub fn with(self, capabilities: Value) -> Hello {
        let revision = if self == Self::Legacy { "2025-11-25" } else { "2026-07-28" };
        Hello { era: self, revision, capabilities, name: "tester" }
    }
}

/// How a client introduces itself. An [`Era`] stands for one with no capabilities.
#[derive(Clone, Debug)]
pub struct Hello {
    pub era: Era,
    pub revision: &'static str,
    pub capabilities: Value,
    /// Also what it says in its answers.
    pub name: &'static str,
}

impl Hello {
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

impl From<Era> for Hello {
    fn from(era: Era) -> Self {
        era.with(json!({}))
    }
}

/// What the client called `name` answers to a question. It never answers the message `"ignore"`.
pub fn answer(name: &str, question: &Value) -> Option<Value> {
    Some(match question["method"].as_str()? {
        _ if question["params"]["message"] == "ignore" => return None,
        "elicitation/create" => json!({"action": "accept", "content": {"name": name}}),
        "sampling/createMessage" => {
            json!({"role": "assistant", "model": "none", "content": {"type": "text", "text": name}})
        }
        "roots/list" => json!({"roots": [{"uri": format!("file:///{name}")}]}),
        _ => json!({}),
    })
}

/// The text blocks of a tool's result.
pub fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

/// The `name` of each item of a list.
pub fn names<'a>(items: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    items.into_iter().map(|item| item["name"].as_str().unwrap().to_owned()).collect()
}

pub trait Link: Send + Sync {
    fn send(&self, message: &[u8]);

    /// Opens the stream for messages that belong to no request, where there is such a thing.
    fn open_stream(&self) {}

    /// Closes the streams of its requests, where each has one.
    fn drop_streams(&self) {}
}

/// Files a message, and gives the reply to it if it is a question.
pub(super) fn receive(inbox: &Inbox, name: &str, raw: String) -> Option<String> {
    let message = inbox.deliver(raw);
    let id = message.get("id")?;
    Some(json!({"jsonrpc": "2.0", "id": id, "result": answer(name, &message)?}).to_string())
}

pub struct Client<L = super::stdio::Pipes> {
    pub hello: Hello,
    /// The result of `initialize` or `server/discover`.
    pub welcome: Value,
    pub(super) link: L,
    inbox: Arc<Inbox>,
    next_id: AtomicU64,
    requests: Mutex<Vec<(Value, String)>>,
}

impl<L: Link> Client<L> {
    pub(super) fn over(link: L, inbox: Arc<Inbox>, hello: Hello) -> Self {
        let (next_id, requests) = (AtomicU64::new(1), Mutex::default());
        Self { hello, welcome: Value::Null, link, inbox, next_id, requests }
    }

    #[track_caller]
    pub fn greet(mut self) -> Self {
        if self.hello.era == Era::Modern {
            self.welcome = self.result("server/discover", json!({}));
            return self;
        }
        let params = json!({
            "protocolVersion": self.hello.revision,
            "capabilities": self.hello.capabilities,
            "clientInfo": {"name": self.hello.name, "version": "1"},
        });
        self.welcome = self.result("initialize", params);
        self.notify("notifications/initialized", json!({}));
        self
    }

    /// Sends these bytes as one message.
    pub fn send_raw(&self, message: impl AsRef<[u8]>) {
        self.link.send(message.as_ref());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send_raw(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn cancel(&self, id: &Value) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Closes every HTTP connection that is open, as a network fault would.
    pub fn drop_streams(&self) {
        self.link.drop_streams();
    }

    /// A request with a fresh id and what its era wants in `_meta`, not yet sent.
    pub fn compose(&self, method: &str, mut params: Value) -> Value {
        if self.hello.era == Era::Modern {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": self.hello.revision,
                "io.modelcontextprotocol/clientCapabilities": self.hello.capabilities,
                "io.modelcontextprotocol/clientInfo": {"name": self.hello.name, "version": "1"},
            });
            params["_meta"] = merged(meta, params["_meta"].take());
        }
        let id = json!(self.next_id.fetch_add(1, Ordering::Relaxed));
        self.requests.lock().unwrap().push((id.clone(), method.into()));
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    /// Sends a request without waiting, and gives its id.
    pub fn begin(&self, method: &str, params: Value) -> Value {
        let mut request = self.compose(method, params);
        self.send_raw(request.to_string());
        request["id"].take()
    }

    pub fn begin_call(&self, tool: &str, arguments: Value) -> Value {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Waits for the whole response to a request.
    #[track_caller]
    pub fn response(&self, id: &Value) -> Value {
        self.wait_for_response(id).1
    }

    #[track_caller]
    pub fn raw_response(&self, id: &Value) -> String {
        self.wait_for_response(id).0
    }

    #[track_caller]
    fn wait_for_response(&self, id: &Value) -> (String, Value) {
        let what = format!("the response to {id}");
        self.inbox.wait(&what, |mail| Some(mail.messages[*mail.responses.get(id)?].clone()))
    }

    pub fn is_answered(&self, id: &Value) -> bool {
        self.inbox.mail().responses.contains_key(id)
    }

    /// The final response to a request, after any rounds of questions.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        let mut response = self.response(&self.begin(method, params.clone()));
        while response["result"]["resultType"] == "input_required" {
            let retry = self.with_answers(params.clone(), &response["result"]);
            response = self.response(&self.begin(method, retry));
        }
        response
    }

    /// `params` for the retry that an `input_required` result asks for.
    pub fn with_answers(&self, mut params: Value, required: &Value) -> Value {
        for (key, question) in required["inputRequests"].as_object().into_iter().flatten() {
            params["inputResponses"][key] = answer(self.hello.name, question).unwrap();
        }
        if let Some(state) = required.get("requestState") {
            params["requestState"] = state.clone();
        }
        params
    }

    #[track_caller]
    pub fn result(&self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response.get("result").is_some(), "{method} failed: {response}");
        response["result"].take()
    }

    #[track_caller]
    pub fn error(&self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response.get("error").is_some(), "{method} should have failed: {response}");
        response["error"].take()
    }

    /// The result of a call, which may have `isError`.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn call_text(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(result["isError"] != true, "{tool} failed: {result}");
        text(&result)
    }

    /// The text of a call that must have `isError`.
    #[track_caller]
    pub fn call_failure(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(result["isError"] == true, "{tool} should have failed: {result}");
        text(&result)
    }

    /// What a scripted toolkit says of itself: `label`, `pid`, `era`, `capabilities`, `env` ...
    #[track_caller]
    pub fn whoami(&self, toolkit: &str) -> Value {
        serde_json::from_str(&self.call_text(&format!("{toolkit}__whoami"), json!({}))).unwrap()
    }

    /// The text of a resource.
    #[track_caller]
    pub fn read(&self, uri: &str) -> String {
        let result = self.result("resources/read", json!({"uri": uri}));
        result["contents"][0]["text"].as_str().unwrap().into()
    }

    /// Every page of a list.
    #[track_caller]
    pub fn list(&self, method: &str, member: &str) -> Vec<Value> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        loop {
            let mut page = self.result(method, params);
            items.append(page[member].as_array_mut().unwrap());
            match page.get("nextCursor") {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return items,
            }
        }
    }

    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        self.list("tools/list", "tools")
    }

    /// The names of the listed tools, without kitbag's own.
    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        names(&self.tools()).into_iter().filter(|name| !name.starts_with("kitbag__")).collect()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        names(&self.tools()).iter().any(|listed| listed == name)
    }

    #[track_caller]
    pub fn wait_for_tool(&self, name: &str) {
        wait_until(&format!("{name} to be listed"), || self.has_tool(name));
    }

    /// Asks for list changes, and for updates of these resources, in its era's way.
    #[track_caller]
    pub fn listen(&self, uris: &[&str]) {
        if self.hello.era == Era::Legacy {
            self.link.open_stream();
            for uri in uris {
                self.result("resources/subscribe", json!({"uri": uri}));
            }
            return;
        }
        let acknowledged = "notifications/subscriptions/acknowledged";
        let before = self.notifications(acknowledged).len();
        let filter = json!({
            "toolsListChanged": true,
            "promptsListChanged": true,
            "resourcesListChanged": true,
            "resourceSubscriptions": uris,
        });
        self.begin("subscriptions/listen", json!({"notifications": filter}));
        self.wait_for_notification(acknowledged, before + 1);
    }

    /// Everything received so far.
    pub fn messages(&self) -> Vec<Value> {
        self.inbox.mail().messages.iter().map(|(_, message)| message.clone()).collect()
    }

    /// The method of the request that had this id.
    pub fn method_of(&self, id: &Value) -> Option<String> {
        self.requests.lock().unwrap().iter().find(|sent| sent.0 == *id).map(|sent| sent.1.clone())
    }

    /// The notifications, or questions, with this method so far.
    pub fn notifications(&self, method: &str) -> Vec<Value> {
        self.messages().into_iter().filter(|message| message["method"] == method).collect()
    }

    /// Waits until there have been `count` of them, and gives the last of those.
    #[track_caller]
    pub fn wait_for_notification(&self, method: &str, count: usize) -> Value {
        self.inbox.wait(&format!("{count} of {method}"), |mail| {
            let messages = mail.messages.iter().map(|(_, message)| message);
            messages.filter(|message| message["method"] == method).nth(count - 1).cloned()
        })
    }
}

//! Toolkits made from `tests/fixtures/scripted.py`, whose first lines say what a script can hold.

use std::fs;
use std::path::Path;

use super::{Era, Server, Value, World, fixture, json, tools, wait_for};

/// A whole `server.py` that follows `script`, and needs nothing but Python.
pub fn scripted_source(script: &Value) -> String {
    let quoted = json!(script.to_string());
    format!("{}\n\nmain(json.loads({quoted}))\n", include_str!("../../fixtures/scripted.py"))
}

/// `base` with the members of `over`.
pub(super) fn merged(mut base: Value, over: Value) -> Value {
    base.as_object_mut().unwrap().extend(over.as_object().cloned().unwrap_or_default());
    base
}

impl World {
    /// A world with one scripted toolkit, `a`.
    pub fn with_a(script: Value, keys: Value) -> Self {
        let world = Self::new();
        world.scripted_with("a", script, keys);
        world
    }

    /// A world whose toolkit `a` speaks only this era, and is pinned to it.
    pub fn with_a_in(era: Era, script: Value) -> Self {
        Self::with_a(merged(json!({"era": era.name()}), script), json!({"protocol": era.name()}))
    }

    /// Writes a scripted project toolkit. Writing it again with another script edits its source.
    pub fn scripted(&self, name: &str, script: Value) {
        self.scripted_with(name, script, json!({}));
    }

    /// The same, with more keys in its `toolkit.json`.
    pub fn scripted_with(&self, name: &str, script: Value, keys: Value) {
        self.scripted_at(&self.toolkit(name), script, keys);
    }

    pub fn scripted_at(&self, folder: &Path, script: Value, keys: Value) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let defaults = json!({"label": name, "journal": self.root.join("journals").join(name)});
        self.write(folder.join("server.py"), scripted_source(&merged(defaults, script)));
        let manifest = json!({"command": tools::python(), "args": ["-S", "server.py"]});
        self.write(folder.join("toolkit.json"), merged(manifest, keys).to_string());
    }

    /// Writes a scripted server outside any harness, and gives the settings entry that runs it.
    pub fn scripted_entry(&self, name: &str, script: Value, keys: Value) -> Value {
        let folder = self.root.join("servers").join(name);
        self.scripted_at(&folder, script, json!({}));
        merged(json!({"command": tools::python(), "args": ["-S", folder.join("server.py")]}), keys)
    }

    /// Starts `tests/fixtures/scripted_http.py`, with its journal under this name.
    pub fn scripted_server(&self, name: &str, port: u16) -> Server {
        let script = json!({
            "label": name,
            "journal": self.root.join("journals").join(name),
            "tools": ["echo", "whoami", "wait", "touch", "hang_up", "forget", "cut", "resume"],
            "resources": ["memo://1"],
        });
        let mut server = self.program(tools::python());
        server.arg("-B").arg(fixture("scripted_http.py"));
        Server::spawn(server.args([port.to_string(), script.to_string()]), port)
    }

    /// Writes a new version of a scripted toolkit, with the version as its label.
    pub fn release(&self, name: &str, version: &str, script: Value) {
        let script = merged(json!({"label": version}), script);
        self.scripted_with(name, script, json!({"version": version}));
    }

    /// What a scripted toolkit's processes noted: `{"pid"}` with `"started"`, `"in"` or `"out"`.
    pub fn journal(&self, name: &str) -> Vec<Value> {
        let journal = fs::read_to_string(self.root.join("journals").join(name)).unwrap_or_default();
        journal.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The id of every process that a scripted toolkit has had.
    pub fn starts(&self, name: &str) -> Vec<u32> {
        let started = self.journal(name).into_iter().filter(|note| note.get("started").is_some());
        started.map(|note| note["pid"].as_u64().unwrap() as u32).collect()
    }

    /// The messages with this method that a scripted toolkit has been sent.
    pub fn received(&self, name: &str, method: &str) -> Vec<Value> {
        let messages = self.journal(name).into_iter().map(|mut note| note["in"].take());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// Waits until it has been sent `count` of them, and gives the last of those.
    #[track_caller]
    pub fn wait_for_received(&self, name: &str, method: &str, count: usize) -> Value {
        let what = format!("`{name}` to be sent {count} of {method}");
        wait_for(&what, || self.received(name, method).into_iter().nth(count - 1))
    }

    /// Waits until it has been told to cancel `request`, one of the messages that it was sent.
    #[track_caller]
    pub fn wait_for_cancellation(&self, name: &str, request: &Value) {
        super::wait_until(&format!("`{name}` to be told to cancel {request}"), || {
            let notices = self.received(name, "notifications/cancelled");
            notices.iter().any(|notice| notice["params"]["requestId"] == request["id"])
        });
    }

    /// Arguments that make the `wait` tool wait for [`Self::open_gate`].
    pub fn gate(&self, name: &str) -> Value {
        json!({"gate": self.root.join("gates").join(name)})
    }

    pub fn open_gate(&self, name: &str) {
        self.write(self.root.join("gates").join(name), "");
    }
}

//! The official Rust client, on the standard streams of its own `kitbag serve`.

use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::World;
use super::wait::{PATIENCE, wait_until};

/// The pause between the calls of a load, which leaves the installers some of the processor.
const PAUSE: Duration = Duration::from_millis(20);

/// Threads can share a client. Dropping it kills its host.
pub struct Client {
    host: Child,
    service: RunningService<RoleClient, ()>,
    runtime: Runtime,
}

impl World {
    /// A client of a host that reloads a toolkit at each edit.
    pub fn serve(&self) -> Client {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut command = Command::from(self.command(&["serve", "--watch"]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let (host, service) = runtime.block_on(async {
            let mut host = command.spawn().unwrap();
            let streams = (host.stdout.take().unwrap(), host.stdin.take().unwrap());
            (host, ().serve(streams).await.unwrap())
        });
        Client { host, service, runtime }
    }
}

impl Client {
    /// The text of a call that must succeed.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> String {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().unwrap().clone());
        let calling = async { timeout(PATIENCE, self.service.call_tool(request)).await };
        let result = self.runtime.block_on(calling).unwrap().unwrap();
        let result = serde_json::to_value(result).unwrap();
        assert!(result["isError"] != true, "{tool} failed: {result}");
        result["content"][0]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_answer(&self, tool: &str, answer: &str) {
        wait_until(&format!("{tool} to say {answer:?}"), || self.call(tool, json!({})) == answer);
    }

    /// Does `work` while two threads keep calling `tool`. Each of their calls must succeed.
    pub fn under_load(&self, tool: &str, work: impl FnOnce()) {
        thread::scope(|scope| {
            // Each thread goes on until its sender is dropped, which a panic does too.
            let _senders = [(); 2].map(|()| {
                let (sender, ended) = mpsc::channel::<()>();
                scope.spawn(move || {
                    while ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                        self.call(tool, json!({}));
                    }
                });
                sender
            });
            work();
        });
    }

    /// Ends the host with no chance to clean up.
    pub fn kill_host(&mut self) {
        self.runtime.block_on(self.host.kill()).unwrap();
    }
}

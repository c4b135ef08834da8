//! The official Rust client, on the standard streams of its own `kitbag serve`.

use std::process::Stdio;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::World;
use super::wait::PATIENCE;

/// Threads can share a client. Dropping it kills its host.
pub struct Client {
    host: Child,
    service: RunningService<RoleClient, ()>,
    runtime: Runtime,
}

impl World {
    pub fn serve(&self) -> Client {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut command = Command::from(self.command(&["serve"]));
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

    /// Ends the host with no chance to clean up.
    pub fn kill_host(&mut self) {
        self.runtime.block_on(self.host.kill()).unwrap();
    }
}

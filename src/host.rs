//! The library's API: a running host, and how to start one.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use crate::Diagnostic;
use crate::endpoint::Endpoint;
use crate::endpoint::control::listener::ControlListener;
use crate::endpoint::peer::Role;
use crate::endpoint::stream::{GRACE, Stream};
use crate::gateway::ClientState;
use crate::harness::{Harnesses, Selection};
use crate::mcp::caller::{Caller, Client, NullChannel, View};
use crate::mcp::{Era, Json, LineReader, Object, Request, protocol};
use crate::supervisor::ReloadTrigger;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::temporary::sweep_temporary_folders;

/// Chooses the harnesses that a [`Host`] runs. By default it finds them as the `kitbag` command does.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    selection: Selection,
}

impl Builder {
    /// Uses `folder` as the core harness.
    #[must_use]
    pub fn core(mut self, folder: impl Into<PathBuf>) -> Self {
        self.selection.core = Some(folder.into());
        self
    }

    /// Uses, and trusts, the project whose `.ciri/` is in `folder`.
    #[must_use]
    pub fn project(mut self, folder: impl Into<PathBuf>) -> Self {
        self.selection.project = Some(folder.into());
        self
    }

    /// Uses one settings file and no harness.
    #[must_use]
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.selection.config = Some(file.into());
        self
    }

    /// Starts the host on the current Tokio runtime, and returns once each toolkit has listed its
    /// tools or failed. From then on it follows the files.
    ///
    /// # Errors
    ///
    /// If a named project or file is not there, or a settings file cannot be read. A toolkit that
    /// fails is no error here: calls to it give the cause.
    pub async fn start(self) -> Result<Host, Diagnostic> {
        unblock(sweep_temporary_folders).await;
        let dirs = Dirs::from_env();
        let endpoint = Endpoint::new(Harnesses::locate(&self.selection, &dirs)?, dirs, None).await;
        let _listening = ControlListener::open_while_calls_wait(&endpoint);
        let state = endpoint.local_client(Client::local(View::default()));
        let caller = Caller::plain(state.client.clone(), Era::Modern, Arc::new(NullChannel));
        let host = Host { endpoint, state, caller: Arc::new(caller), _listening };
        let supervisor = &host.endpoint.gateway.supervisor;
        if let Some(fault) = supervisor.directory().plan().plan.faults.first() {
            return Err(fault.clone());
        }
        supervisor.reconcile(ReloadTrigger::Outdated).await;
        supervisor.follow(false);
        Ok(host)
    }
}

/// Toolkits, running and merged. Dropping it ends them in the background.
///
/// ```no_run
/// # async fn example() -> Result<(), kitbag::Diagnostic> {
/// let host = kitbag::Host::builder().project("my-project").start().await?;
/// let result = host.call("git__log", serde_json::json!({})).await?;
/// println!("{}", result["content"][0]["text"]);
/// host.shut_down().await;
/// # Ok(()) }
/// ```
pub struct Host {
    endpoint: Arc<Endpoint>,
    state: Arc<ClientState>,
    caller: Arc<Caller>,
    _listening: AbortOnDropHandle<()>,
}

impl Host {
    /// Begins to describe a host.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The toolkits' tools, as MCP lists them, without those that an MCP App keeps from the model.
    pub async fn tools(&self) -> Vec<Value> {
        let gateway = &self.endpoint.gateway;
        let tools = gateway.toolkits.tools_for_model(None, usize::MAX, &self.caller.client).await;
        tools.iter().filter_map(|tool| tool.decode().ok()).collect()
    }

    /// Calls a tool and gives its MCP result. Dropping the future cancels the call.
    ///
    /// The rules in the settings apply. A call that needs approval waits for `kitbag approve`.
    ///
    /// # Errors
    ///
    /// If there is no such tool, or the toolkit answers with a protocol error. A tool or toolkit
    /// that fails, or a rule that refuses, gives a result with `isError`.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, Diagnostic> {
        let params = Object::default().with("name", tool).with("arguments", arguments);
        let request = Request::new(protocol::CALL_TOOL, params);
        let reply = self.endpoint.gateway.answer(request, &self.caller, &self.state).await;
        let result = Json::from(reply.map_err(|error| Diagnostic::new(error.message()))?);
        result.decode().map_err(|error| {
            Diagnostic::new(format!("the result of {tool} cannot be decoded")).cause(error)
        })
    }

    /// Serves one MCP client of either era, a message a line, until its input ends.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) {
        let input = LineReader::new(input, self.endpoint.gateway.options().limits.message_bytes);
        Stream::new(&self.endpoint, View::default(), Role::Ordinary, output)
            .serve(input, None, GRACE)
            .await;
    }

    /// Ends every toolkit, and waits until they are gone.
    pub async fn shut_down(self) {
        self.endpoint.shut_down().await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.endpoint.gateway.supervisor.stop();
        // The program may exit right after this, so the records of the last calls are written now.
        self.endpoint.gateway.recorder.flush();
    }
}

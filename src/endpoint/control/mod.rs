//! The methods beyond MCP with which the command line controls a host.

mod admission;
mod asking;
pub mod compare;
pub mod dashboard;
pub mod handler;
pub mod listener;
pub mod paths;
pub mod trace;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::gateway::{VectorProgress, WaitingCall};
use crate::supervisor::EditedToolkit;

/// The version of these methods. Raise it with any change that a command or a host of the last
/// release would misread. Three things must never change, since a newer kitbag needs them to replace
/// a shared host: the members of [`HostIdentity`], [`STOP`], and [`ATTACH`], with which the agents of
/// the replaced host come over to the new one.
pub const PROTOCOL: u32 = 1;

pub const PREFIX: &str = "kitbag/";
pub const HELLO: &str = "kitbag/hello";
/// Asks which toolkits a process in other surroundings would run differently.
pub const COMPARE: &str = "kitbag/compare";
/// Asks the same as [`COMPARE`], but is answered only once there is such a toolkit.
pub const UNTIL_DIFFERENT: &str = "kitbag/untilDifferent";
pub const STATUS: &str = "kitbag/status";
pub const SYNC: &str = "kitbag/sync";
pub const TOOLS: &str = "kitbag/tools";
pub const TOOL: &str = "kitbag/tool";
/// Calls a tool as `tools/call` does, but with no era's adapter, so that the result is the
/// toolkit's own.
pub const CALL: &str = "kitbag/call";
/// These two do the same for `prompts/get` and `resources/read`.
pub const GET_PROMPT: &str = "kitbag/getPrompt";
pub const READ_RESOURCE: &str = "kitbag/readResource";
/// Gives the `capabilities` of the command, which gets questions and log messages from then on.
pub const INTRODUCE: &str = "kitbag/introduce";
/// Asks for the toolkits whose source is newer than what runs: those that could have the tool or
/// prompt `name`, or else any.
pub const EDITED: &str = "kitbag/edited";
pub const DASHBOARD_STATE: &str = "kitbag/dashboard/state";
pub const DASHBOARD_TOOLS: &str = "kitbag/dashboard/tools";
pub const DASHBOARD_LOG: &str = "kitbag/dashboard/log";
/// Has the host write every call that has ended to the history, and is answered when it has.
pub const FLUSH_HISTORY: &str = "kitbag/flushHistory";
/// Has the host read the settings again, as it does after a change of their file.
pub const REREAD: &str = "kitbag/reread";
/// Has the host read the settings again, and answers once a toolkit that has left them has no
/// process.
pub const UNTIL_STOPPED: &str = "kitbag/untilStopped";
pub const WAITING: &str = "kitbag/waiting";
/// Approves or refuses a waiting call.
pub const SETTLE: &str = "kitbag/settle";
/// Asks for the toolkits whose definitions wait for a review.
pub const CHANGES: &str = "kitbag/changes";
/// Accepts the changes of the toolkit `name` that were shown with `digest`.
pub const ACCEPT: &str = "kitbag/accept";
/// Has the host compute its tools' vectors, and asks how far it has come.
pub const VECTORS: &str = "kitbag/vectors";
/// Runs a script as `kitbag__run` does, whether or not the host offers that tool to agents.
pub const RUN: &str = "kitbag/run";
/// Has the host queue its toolkits' messages for this connection.
pub const TRACE_BEGIN: &str = "kitbag/trace/begin";
/// Asks for the queued messages, and is answered once there are any.
pub const TRACE_NEXT: &str = "kitbag/trace/next";
/// Makes the next answer to [`TRACE_NEXT`] the last.
pub const TRACE_END: &str = "kitbag/trace/end";
pub const STOP: &str = "kitbag/stop";
/// Opens a connection as an agent's, with its view. `serve --shared` sends this first.
pub const ATTACH: &str = "kitbag/attach";
/// Tells attached clients that the user has stopped the host, so that they do not start another.
pub const STOPPED_BY_USER: &str = "kitbag/dismissed";

#[derive(Serialize, Deserialize)]
pub struct Vectors {
    /// A host with no search model has no progress.
    pub progress: Option<VectorProgress>,
}

/// The part of the answer to [`HELLO`] that can be read whichever protocol the host speaks.
#[derive(Clone, Debug, Deserialize)]
pub struct HostIdentity {
    /// The host's [`PROTOCOL`]. A host that gives no number ranks below every one that does.
    pub protocol: Option<u32>,
    pub roots: Vec<PathBuf>,
    pub pid: u32,
    pub shared: Option<Sharing>,
}

/// The whole answer to [`HELLO`], in which a host says who it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// The host's harnesses, core first.
    pub roots: Vec<PathBuf>,
    pub pid: u32,
    /// A digest of the host's surroundings. A command that has the same need not ask [`COMPARE`].
    pub surroundings: String,
    /// Only a host that `serve --shared` has started has this.
    pub shared: Option<Sharing>,
    /// A transient host is the one inside a single command or a program. It listens only while calls
    /// wait for approval, and serves no other command.
    pub is_transient: bool,
}

#[derive(Serialize, Deserialize)]
pub struct EditedToolkits {
    pub toolkits: Vec<EditedToolkit>,
}

#[derive(Serialize, Deserialize)]
pub struct WaitingCalls {
    /// The calls that wait for approval, oldest first.
    pub waiting: Vec<WaitingCall>,
}

/// What tells an agent whether it may share a host, and whether it should replace it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    /// Clients that compute the same key share the host.
    pub key: String,
    pub version: String,
    /// When the host's program file was written, which tells two builds of one version apart.
    pub built: std::time::SystemTime,
}

//! The methods, beyond MCP, with which the command line works a host.

mod admission;
pub mod compare;
pub mod dashboard;
pub mod handler;
pub mod listener;
pub mod paths;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::gateway::{VectorProgress, WaitingCall};

pub const PREFIX: &str = "kitbag/";
pub const HELLO: &str = "kitbag/hello";
/// Says which toolkits a process in other surroundings would run differently.
pub const COMPARE: &str = "kitbag/compare";
/// The same, but it is answered only once there are such toolkits.
pub const UNTIL_DIFFERENT: &str = "kitbag/untilDifferent";
pub const STATUS: &str = "kitbag/status";
pub const SYNC: &str = "kitbag/sync";
pub const TOOLS: &str = "kitbag/tools";
pub const TOOL: &str = "kitbag/tool";
/// `tools/call` with no era's adapter, so that the result is the toolkit's own.
pub const CALL: &str = "kitbag/call";
pub const DASHBOARD_STATE: &str = "kitbag/dashboard/state";
pub const DASHBOARD_TOOLS: &str = "kitbag/dashboard/tools";
pub const DASHBOARD_LOG: &str = "kitbag/dashboard/log";
/// Answered once the history has every call that has ended.
pub const FLUSH_HISTORY: &str = "kitbag/flushHistory";
/// Reads the settings again, as after a change of their file.
pub const REREAD: &str = "kitbag/reread";
pub const WAITING: &str = "kitbag/waiting";
/// Approves or refuses a waiting call.
pub const SETTLE: &str = "kitbag/settle";
/// The toolkits whose tools wait for a review.
pub const CHANGES: &str = "kitbag/changes";
/// Accepts the changes of the toolkit `name` that were shown with `digest`.
pub const ACCEPT: &str = "kitbag/accept";
/// Sets the host to computing its tools' vectors, and says how far it has come.
pub const VECTORS: &str = "kitbag/vectors";
/// `kitbag__run`, whether or not the host offers it to agents.
pub const RUN: &str = "kitbag/run";
pub const STOP: &str = "kitbag/stop";
pub const ATTACH: &str = "kitbag/attach";
/// Tells attached clients that the user has stopped the host, so that they do not start another.
pub const STOPPED_BY_USER: &str = "kitbag/dismissed";

#[derive(Serialize, Deserialize)]
pub struct Vectors {
    /// `None` if the host has no search model.
    pub progress: Option<VectorProgress>,
}

/// Who a host is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The host's harnesses, core first.
    pub roots: Vec<PathBuf>,
    pub pid: u32,
    /// The digest of its surroundings. A host of 0.1.0 gives none, and must be found to be replaced.
    pub surroundings: Option<String>,
    pub shared: Option<Sharing>,
    /// Set on a host that listens only while calls wait for approval, and serves no other command.
    #[serde(default)]
    pub is_transient: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    /// Oldest first.
    pub waiting: Vec<WaitingCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    /// Clients that compute the same key share the host.
    pub key: String,
    pub version: String,
    /// When its program was written, which tells two builds of one version apart.
    pub built: std::time::SystemTime,
}

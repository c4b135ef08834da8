//! A host's side of `kitbag trace`. The command asks for each batch of lines, so a slow one only
//! fills its own queue.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::audit::{Mask, milliseconds};
use crate::mcp::caller::ClientId;
use crate::mcp::{Json, Malformed, Object, Reply, RpcError};
use crate::supervisor::Supervisor;
use crate::upstream::{Direction, Passage, Stray, TapWatcher};
use crate::util::blocking::unblock;

/// A watcher that is this many bytes behind loses lines.
const BACKLOG_BYTES: usize = 4 << 20;
/// A line that is nested deeper than this is shown as text.
const DEEPEST: usize = 128;

/// Which messages a command wants to see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TraceFilter {
    pub toolkit: Option<String>,
    /// Whether it wants only those of the calls that it makes on this connection.
    pub only_own_calls: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TraceBatch {
    pub lines: Vec<TraceLine>,
    /// How many lines were lost after these.
    pub lost: u64,
    pub is_last: bool,
}

/// One message, with its secrets masked.
#[derive(Serialize, Deserialize)]
pub struct TraceLine {
    /// The time in RFC 3339.
    pub time: String,
    pub toolkit: String,
    pub direction: Direction,
    /// A line that is not JSON is given as a string.
    pub message: Json,
    /// For an answer, the time since its request.
    pub took_ms: Option<f64>,
    /// How the line strays from the protocol, if it does.
    pub fault: Option<String>,
}

/// The trace of one connection, which ends with it.
#[derive(Default)]
pub struct ConnectionTrace {
    watcher: Mutex<Option<Arc<TapWatcher>>>,
    is_forbidden: AtomicBool,
}

impl ConnectionTrace {
    /// Notes that a toolkit has made the connection. It must not see what others are sent.
    pub fn forbid(&self) {
        self.is_forbidden.store(true, Relaxed);
    }

    pub fn begin(
        &self,
        supervisor: &Supervisor,
        filter: TraceFilter,
        client: ClientId,
    ) -> Result<(), RpcError> {
        if self.is_forbidden.load(Relaxed) {
            return Err(RpcError::invalid_request("a toolkit may not trace a host"));
        }
        let wants = move |passage: &Passage| {
            filter.toolkit.as_ref().is_none_or(|name| *name == passage.spec.name)
                && (!filter.only_own_calls || passage.clients.contains(&client))
        };
        *self.watcher.lock() = Some(supervisor.tap().watch(BACKLOG_BYTES, wants));
        Ok(())
    }

    /// Waits for the next lines. They are masked on another thread, so that calls go on meanwhile.
    pub async fn next(&self, supervisor: &Supervisor) -> Reply {
        let backlog = self.watcher()?.next().await;
        let supervisor = supervisor.clone();
        Ok(unblock(move || {
            // A version that runs may be older than the settings, and have other secrets.
            let mut specs: Vec<_> = backlog.passages.iter().map(|it| &it.spec).collect();
            specs.sort_by_key(|spec| Arc::as_ptr(spec));
            specs.dedup_by_key(|spec| Arc::as_ptr(spec));
            let mask = Mask::new(supervisor.directory()).and(specs.iter().map(|it| &it.secrets));
            let lines = backlog.passages.iter().map(|it| TraceLine::of(it, &mask)).collect();
            Object::of(&TraceBatch { lines, lost: backlog.lost, is_last: backlog.has_ended })
        })
        .await)
    }

    pub fn end(&self) -> Result<(), RpcError> {
        self.watcher().map(|watcher| watcher.end())
    }

    fn watcher(&self) -> Result<Arc<TapWatcher>, RpcError> {
        self.watcher.lock().clone().ok_or_else(|| RpcError::invalid_request("no trace has begun"))
    }
}

impl TraceLine {
    fn of(passage: &Passage, mask: &Mask) -> Self {
        let message = match (&passage.stray, Json::parse(passage.bytes.clone(), DEEPEST)) {
            // Only a piece of such a line was kept, and a secret that is cut would not be masked.
            (Some(Stray::Unreadable(why @ Malformed::TooLarge(_))), _) => {
                Json::from(&*format!("a line is left out: {why}"))
            }
            (_, Ok(json)) => mask.message(&json),
            (_, Err(_)) => Json::from(&*mask.text(&String::from_utf8_lossy(&passage.bytes))),
        };
        Self {
            time: humantime::format_rfc3339_millis(passage.time).to_string(),
            toolkit: passage.spec.name.clone(),
            direction: passage.direction,
            message,
            took_ms: passage.answers.as_ref().map(|(_, took)| milliseconds(*took)),
            fault: passage.stray.as_ref().map(|stray| stray.label().to_owned()),
        }
    }
}

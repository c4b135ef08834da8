//! Tasks, which are calls that go on after their answer. Each keeps its process running until it is
//! done.

mod holders;

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

pub use holders::TaskHolders;

use super::call::{Call, CallFailure, missing};
use super::questions::rounds::check_questions;
use super::quota::{Quota, Slot};
use super::resources::Resources;
use crate::harness::Limits;
use crate::mcp::caller::{Caller, Client, NullChannel};
use crate::mcp::{Json, Object, Reply, Request, RpcError, protocol};
use crate::supervisor::{Lease, Notice, WeakLease};
use crate::util::ttl_map::TtlMap;
use holders::TaskClaim;

/// A task that names no time to live is kept this long.
const DEFAULT_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// A task is kept at least this long, since a server may lengthen the time to live that it first
/// named.
const SHORTEST_LIFE: Duration = Duration::from_secs(10 * 60);
/// `tasks/list` waits this long for a task's status, and otherwise leaves that task out.
const STATUS_WAIT: Duration = Duration::from_secs(2);

/// One client's tasks.
pub struct Tasks {
    /// The key is the id that the client knows. The map is made at its first use, since it starts a
    /// timer and most clients never have a task.
    by_id: LazyLock<TtlMap<Task>>,
    of_principal: Arc<PrincipalTasks>,
}

/// Holds all the clients of one principal to `limits.tasks` together.
pub struct PrincipalTasks {
    quota: Quota,
    /// The clients that have had a task, and whose finished ones may be forgotten to make room.
    clients: Mutex<Vec<Weak<Tasks>>>,
    holders: Arc<TaskHolders>,
}

struct Task {
    claim: Arc<TaskClaim>,
    /// Keeps the process running until the client has the task's outcome.
    hold: Option<Lease>,
    process: WeakLease,
    /// The caller in whose name the task is cancelled if its principal is revoked.
    creator: Arc<Caller>,
    _slot: Slot,
}

impl Task {
    fn is_finished(&self) -> bool {
        self.hold.as_ref().is_none_or(Lease::has_ended) || !self.claim.is_current()
    }
}

impl Drop for Task {
    /// A shared process outlives a revoked principal, and would otherwise go on working for it.
    fn drop(&mut self) {
        if self.creator.client.principal.revoked.is_cancelled()
            && !self.is_finished()
            && let Some(lease) = self.hold.take()
        {
            cancel(lease, self.claim.own_id.clone(), self.creator.clone());
        }
    }
}

impl PrincipalTasks {
    pub fn new(holders: Arc<TaskHolders>) -> Self {
        Self { quota: Quota::default(), clients: Mutex::default(), holders }
    }

    /// Finds room for a new task of `client`'s. At the limit, a finished task is forgotten, the
    /// oldest of its client first. A live one never is.
    fn admit(&self, client: &Arc<Tasks>, limit: usize) -> Option<Slot> {
        let mut clients = self.clients.lock();
        clients.retain(|known| known.strong_count() > 0);
        if !clients.iter().any(|known| known.as_ptr() == Arc::as_ptr(client)) {
            clients.push(Arc::downgrade(client));
        }
        for tasks in clients.iter().filter_map(Weak::upgrade) {
            let excess = (self.quota.used() + 1).saturating_sub(limit);
            if excess == 0 {
                break;
            }
            let count = tasks.by_id.filter_map(|_, _| Some(())).len();
            // A client may have fewer tasks than must go, and the next one then gives the rest.
            tasks.by_id.shrink_to(count.saturating_sub(excess), Task::is_finished);
        }
        self.quota.try_take(limit)
    }
}

impl Tasks {
    /// The methods that name one task, and that [`Self::follow`] answers.
    pub const METHODS: [&str; 4] =
        [protocol::GET_TASK, protocol::UPDATE_TASK, protocol::CANCEL_TASK, protocol::TASK_RESULT];

    pub fn new(of_principal: Arc<PrincipalTasks>) -> Self {
        Self { by_id: LazyLock::default(), of_principal }
    }

    pub fn is_created_by(result: &Object) -> bool {
        is_extension_task(result) || result.has("task") && !result.has("content")
    }

    /// Remembers which process has the task that `result` creates, and puts the id by which the
    /// client is to know it into `result`.
    pub fn adopt(
        self: &Arc<Self>,
        call: &Call,
        lease: &Lease,
        result: &mut Object,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        let is_extension = is_extension_task(result);
        let task =
            if is_extension { result.clone() } else { result.object("task").unwrap_or_default() };
        let Some(own_id) = task.get("taskId").map(Json::detached) else { return Ok(()) };
        let principal = call.client().principal.id;
        let claim =
            self.of_principal.holders.claim(lease.instance_uid(), own_id.clone(), principal);
        let Some(slot) = self.of_principal.admit(self, limits.tasks) else {
            cancel(lease.clone(), own_id, call.caller.clone());
            return Err(RpcError::internal(format_args!(
                "the new task was cancelled: {} are live, the limit `kitbag.limits.tasks`",
                limits.tasks
            )));
        };
        // A load balancer routes the extension's requests by task id, so that id is always new.
        let is_free = |id: &String| !is_extension && self.by_id.with(id, |_| ()).is_none();
        let id = own_id.as_str().map(String::from).filter(is_free);
        let id = id.unwrap_or_else(|| call.new_handle());
        let ttl = task.get("ttlMs").or(task.get("ttl")).and_then(Json::as_u64);
        let life = ttl.map_or(DEFAULT_LIFE, |ms| Duration::from_millis(ms).max(SHORTEST_LIFE));
        if is_extension {
            result.set("taskId", &*id);
        } else {
            result.set("task", task.with("taskId", &*id));
        }
        // The caller's own channel would keep the response to this call open.
        let creator = Caller {
            capabilities: call.caller.capabilities.detached(),
            ..Caller::plain(call.caller.client.clone(), call.caller.era, Arc::new(NullChannel))
        };
        let task = Task {
            claim,
            hold: Some(lease.clone()),
            process: lease.downgrade(),
            creator: Arc::new(creator),
            _slot: slot,
        };
        self.by_id.insert(id, task, life);
        Ok(())
    }

    /// Passes a request about one task to the process that has it.
    pub async fn follow(
        &self,
        mut request: Request,
        caller: &Arc<Caller>,
        resources: &Resources,
    ) -> Reply {
        let id = request.params.str("taskId").ok_or_else(|| missing("taskId"))?.into_owned();
        let (own_id, lease) = self.find(&id).ok_or_else(|| {
            RpcError::invalid_params(format_args!(
                "Unknown task: {id}; it has expired, or the process that ran it has stopped"
            ))
        })?;
        let fetches_outcome = request.method == protocol::TASK_RESULT;
        request.params.set("taskId", own_id);
        let answer = check_questions(lease.call(request, caller).await, caller);

        // A finished task's status may lack its outcome, which `tasks/result` has yet to fetch.
        let has_outcome = |result: &Object| match result.str("status").as_deref() {
            Some("completed" | "failed") => result.has("result") || result.has("error"),
            status => status == Some("cancelled"),
        };
        if fetches_outcome || answer.as_ref().is_ok_and(has_outcome) {
            let _released = self.by_id.with(&id, |task| task.hold.take());
        }
        let mut result =
            answer.map_err(|error| CallFailure::from(error).into_error(&caller.client))?;
        if result.has("taskId") {
            result.set("taskId", &*id);
        }
        adopt_links_of_task(resources, &caller.client, &lease.spec().name, &mut result);
        Ok(result)
    }

    /// Answers `tasks/list` by asking for each task's status, since a toolkit's own list would have
    /// other clients' tasks too.
    pub async fn list(&self, caller: &Arc<Caller>, resources: &Resources) -> Reply {
        let ids = self.by_id.filter_map(|id, _| Some(Json::from(id)));
        let status = async |id| {
            let request = Request::new(protocol::GET_TASK, about(id));
            let answer = self.follow(request, caller, resources);
            tokio::time::timeout(STATUS_WAIT, answer).await.ok()?.ok()
        };
        let tasks = join_all(ids.into_iter().map(status)).await.into_iter().flatten();
        Ok(Object::default().with("tasks", Json::array(tasks.map(Json::from))))
    }

    /// Returns a future that has the toolkit report on a task for as long as it runs, or `None` if
    /// the task is unknown.
    pub fn listen(
        &self,
        id: &str,
        caller: &Arc<Caller>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (own_id, lease) = self.find(id)?;
        let filter = Object::default().with("taskIds", Json::array([own_id]));
        let params = Object::default().with("notifications", filter);
        Some(lease.listen(Request::new(protocol::LISTEN, params), caller.clone()))
    }

    /// Returns the client's id of the task that `notice` reports on, if it is one of these.
    pub fn reported_in(&self, notice: &Notice) -> Option<String> {
        let own_id = notice.notification.params.get("taskId")?;
        let is_meant = |claim: &TaskClaim| {
            claim.instance == notice.instance && claim.own_id == *own_id && claim.is_current()
        };
        self.by_id.filter_map(|id, task| is_meant(&task.claim).then(|| id.to_owned())).pop()
    }

    /// Returns the id by which the task's process knows it, and a lease on that process.
    fn find(&self, id: &str) -> Option<(Json, Lease)> {
        self.by_id.with(id, |task| {
            if !task.claim.is_current() {
                return None;
            }
            Some((task.claim.own_id.clone(), task.process.upgrade()?))
        })?
    }
}

/// Tells a toolkit to cancel a task, without waiting for its answer.
fn cancel(lease: Lease, own_id: Json, caller: Arc<Caller>) {
    let request = Request::new(protocol::CANCEL_TASK, about(own_id));
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { lease.call(request, &caller).await.ok() });
    }
}

/// Makes the links in a task's outcome lead back to its toolkit. `answer` is that outcome, or the
/// task's status, which may hold the outcome in `result`.
pub fn adopt_links_of_task(
    resources: &Resources,
    client: &Client,
    toolkit: &str,
    answer: &mut Object,
) {
    let Some(written) = answer.object("result") else {
        return resources.adopt_links(client, toolkit, None, answer);
    };
    let mut outcome = written.clone();
    resources.adopt_links(client, toolkit, None, &mut outcome);
    if outcome != written {
        answer.set("result", outcome);
    }
}

/// The tasks extension puts a task's members into the result itself, whereas revision 2025-11-25
/// nests them under `task`.
fn is_extension_task(result: &Object) -> bool {
    result.get("resultType").is_some_and(|kind| kind.is("task"))
}

fn about(task_id: Json) -> Object {
    Object::default().with("taskId", task_id)
}

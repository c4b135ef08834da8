//! Tasks: calls that go on after their answer. Each holds its process until it is done.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::call::{Call, CallFailure, missing};
use super::questions::rounds::check_questions;
use super::resources::Resources;
use crate::harness::Limits;
use crate::mcp::caller::{Caller, ClientId};
use crate::mcp::{Json, Object, Reply, Request, RpcError, protocol};
use crate::supervisor::{InstanceKey, Lease, Notice, WeakLease};
use crate::util::ttl_map::TtlMap;

/// How long a task is kept that names no time to live.
const DEFAULT_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// A task's time to live runs from its creation, but a server may lengthen it.
const SHORTEST_LIFE: Duration = Duration::from_secs(10 * 60);
/// How long `tasks/list` waits for one toolkit before it leaves that task out.
const STATUS_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Tasks {
    /// By the id that the client knows.
    by_id: TtlMap<Task>,
}

struct Task {
    client: ClientId,
    toolkit: String,
    /// Each instance of a toolkit may number its tasks from 1.
    instance: InstanceKey,
    own_id: Json,
    /// Keeps the process running until the client has the task's outcome.
    hold: Option<Lease>,
    process: WeakLease,
}

impl Tasks {
    /// The methods that name one task, and that [`Self::follow`] answers.
    pub const METHODS: [&str; 4] =
        [protocol::GET_TASK, protocol::UPDATE_TASK, protocol::CANCEL_TASK, protocol::TASK_RESULT];

    pub fn is_created_by(result: &Object) -> bool {
        is_extension_task(result) || result.has("task") && !result.has("content")
    }

    /// Keeps the way back to the task that `result` creates, and gives it an id of this host's.
    pub fn adopt(
        &self,
        call: &Call,
        lease: &Lease,
        result: &mut Object,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        let is_extension = is_extension_task(result);
        let task =
            if is_extension { result.clone() } else { result.object("task").unwrap_or_default() };
        let Some(own_id) = task.get("taskId").map(Json::detached) else { return Ok(()) };
        // At the limit, the oldest finished task is forgotten. A live one never is.
        let is_finished = |task: &Task| task.hold.as_ref().is_none_or(Lease::has_ended);
        if !self.by_id.shrink_to(limits.tasks.saturating_sub(1), is_finished) {
            let (lease, caller, limit) = (lease.clone(), call.caller.clone(), limits.tasks);
            let cancel = Request::new(protocol::CANCEL_TASK, about(own_id));
            tokio::spawn(async move { lease.call(cancel, &caller).await.ok() });
            return Err(RpcError::internal(format_args!(
                "the new task was cancelled: {limit} are live, the limit `kitbag.limits.tasks`"
            )));
        }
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
        let (client, toolkit) = (call.caller.client.id, lease.spec().name.clone());
        let (hold, process) = (Some(lease.clone()), lease.downgrade());
        let task = Task { client, toolkit, instance: lease.key(), own_id, hold, process };
        self.by_id.insert(id, task, life);
        Ok(())
    }

    pub async fn follow(
        &self,
        mut request: Request,
        caller: &Arc<Caller>,
        resources: &Resources,
    ) -> Reply {
        let id = request.params.str("taskId").ok_or_else(|| missing("taskId"))?.into_owned();
        let (own_id, lease) = self.find(&id, caller).ok_or_else(|| {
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
            self.by_id.with(&id, |task| task.hold.take());
        }
        let mut result = answer.map_err(|error| CallFailure::from(error).into_error())?;
        if result.has("taskId") {
            result.set("taskId", &*id);
        }
        adopt_links_of_task(resources, &lease.spec().name, &mut result);
        Ok(result)
    }

    pub async fn list(&self, caller: &Arc<Caller>, resources: &Resources) -> Reply {
        let client = caller.client.id;
        let ids = self.by_id.filter_map(|id, task| (task.client == client).then(|| Json::from(id)));
        let status = async |id| {
            let request = Request::new(protocol::GET_TASK, about(id));
            let answer = self.follow(request, caller, resources);
            tokio::time::timeout(STATUS_WAIT, answer).await.ok()?.ok()
        };
        let tasks = join_all(ids.into_iter().map(status)).await.into_iter().flatten();
        Ok(Object::default().with("tasks", Json::array(tasks.map(Json::from))))
    }

    /// Has the toolkit report on a task for as long as the future runs; `None` if it is unknown.
    pub fn listen(
        &self,
        id: &str,
        caller: &Arc<Caller>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (own_id, lease) = self.find(id, caller)?;
        let filter = Object::default().with("taskIds", Json::array([own_id]));
        let params = Object::default().with("notifications", filter);
        Some(lease.listen(Request::new(protocol::LISTEN, params), caller.clone()))
    }

    /// The id of the task that `notice` reports on, if it is one of `client`'s.
    pub fn reported_in(&self, notice: &Notice, client: ClientId) -> Option<String> {
        let own_id = notice.notification.params.get("taskId")?;
        let is_meant = |task: &Task| {
            task.toolkit == notice.toolkit && task.instance == notice.key && task.own_id == *own_id
        };
        let mut meant =
            self.by_id.filter_map(|id, it| is_meant(it).then(|| (id.to_owned(), it.client)));
        meant.pop().filter(|(_, owner)| *owner == client).map(|(id, _)| id)
    }

    pub fn forget(&self, client: ClientId) {
        self.by_id.remove_if(|task| task.client == client);
    }

    fn find(&self, id: &str, caller: &Caller) -> Option<(Json, Lease)> {
        self.by_id.with(id, |task| {
            let is_theirs = task.client == caller.client.id;
            is_theirs.then(|| Some((task.own_id.clone(), task.process.upgrade()?)))?
        })?
    }
}

/// `answer` is a task's outcome, or its status, which may hold the outcome in `result`.
pub fn adopt_links_of_task(resources: &Resources, toolkit: &str, answer: &mut Object) {
    let Some(written) = answer.object("result") else {
        return resources.adopt_links(toolkit, None, answer);
    };
    let mut outcome = written.clone();
    resources.adopt_links(toolkit, None, &mut outcome);
    if outcome != written {
        answer.set("result", outcome);
    }
}

/// The tasks extension spreads a task over its result; revision 2025-11-25 nests it under `task`.
fn is_extension_task(result: &Object) -> bool {
    result.get("resultType").is_some_and(|kind| kind.is("task"))
}

fn about(task_id: Json) -> Object {
    Object::default().with("taskId", task_id)
}

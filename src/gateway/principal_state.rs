//! What the gateway keeps between requests, and who owns it.
//!
//! The gateway itself keeps nothing of a user's. Each request comes with the state of its client,
//! which leads to that of its principal and to no other, so a handle of one principal means nothing
//! in a request of another. The endpoint owns these objects, and ends what they hold by dropping
//! them.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::apps::OpenedApps;
use super::list_notifiers::ListNotifiers;
use super::paging::Pages;
use super::questions::rounds::InputRounds;
use super::quota::{Quota, Slot};
use super::record::CountsByToolkit;
use super::resources::Resources;
use super::tasks::{PrincipalTasks, TaskHolders, Tasks};
use super::toolkits::Toolkits;
use crate::mcp::caller::{Client, Principal};

/// What all the clients of one principal share.
pub struct PrincipalState {
    pub principal: Arc<Principal>,
    /// Counts open questions, whether a toolkit's or kitbag's own request for approval.
    pub questions: Quota,
    pub(super) subscriptions: Quota,
    pub(super) pages: Pages,
    /// Knows which toolkit has given this principal each link and skill.
    pub(super) resources: Resources,
    /// The counts of this principal's calls, unless it is an admin, who is shown the host's.
    pub(super) own_counts: Option<Mutex<CountsByToolkit>>,
    tasks: Arc<PrincipalTasks>,
    calls: Quota,
    _in_memory: Slot,
}

/// What belongs to one connection or session, and ends with it.
pub struct ClientState {
    pub client: Arc<Client>,
    pub principal: Arc<PrincipalState>,
    /// Counts the requests in flight.
    pub calls: Quota,
    pub(super) rounds: InputRounds,
    pub(super) opened_apps: OpenedApps,
    pub(super) list_notifiers: ListNotifiers,
    pub tasks: Arc<Tasks>,
    /// Cancels [`Client::ended`], which stops the client's `perClient` processes.
    _end: DropGuard,
}

impl PrincipalState {
    /// `in_memory` is held for as long as anything keeps this state or that of one of its clients.
    pub(super) fn new(
        principal: Arc<Principal>,
        toolkits: &Toolkits,
        task_holders: &Arc<TaskHolders>,
        in_memory: Slot,
    ) -> Self {
        Self {
            questions: Quota::default(),
            subscriptions: Quota::default(),
            pages: Pages::default(),
            resources: Resources::new(toolkits.clone()),
            own_counts: if principal.is_admin { None } else { Some(Mutex::default()) },
            tasks: Arc::new(PrincipalTasks::new(task_holders.clone())),
            calls: Quota::default(),
            principal,
            _in_memory: in_memory,
        }
    }
}

impl ClientState {
    pub fn new(principal: &Arc<PrincipalState>, client: Client) -> Arc<Self> {
        debug_assert_eq!(client.principal.id, principal.principal.id);
        // The host's own user gets the limit for each client, so that a busy agent cannot lock out
        // the command line, with which the user would approve its calls or stop the host.
        let is_local = principal.principal.is_local();
        let calls = if is_local { Quota::default() } else { principal.calls.clone() };
        Arc::new(Self {
            principal: principal.clone(),
            calls,
            rounds: InputRounds::default(),
            opened_apps: OpenedApps::default(),
            list_notifiers: ListNotifiers::default(),
            tasks: Arc::new(Tasks::new(principal.tasks.clone())),
            _end: client.ended.clone().drop_guard(),
            client: Arc::new(client),
        })
    }
}

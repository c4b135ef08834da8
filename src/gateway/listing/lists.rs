//! The handshake and the four lists, and how long they wait for toolkits that are starting.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::handshake;
use crate::gateway::apps;
use crate::gateway::builtin::definitions::Builtin;
use crate::gateway::resources::link_givers::LinkGivers;
use crate::gateway::toolkits::{LIST_WAIT, Toolkits};
use crate::mcp::caller::{Caller, ClientId};
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object, Reply, Request, RpcError};
use crate::supervisor::{State, Toolkit};

/// A handshake waits this long for toolkits that are starting, since their instructions cannot be
/// given later.
const INSTRUCTIONS_WAIT: Duration = Duration::from_millis(600);
/// The `clientInfo` names of agents that begin their first turn without a server's tools if its
/// list is late. Codex does so 1 s after it has started the server, and Claude Code after 2 s.
const IMPATIENT_CLIENTS: [&str; 2] = ["claude-code", "codex-mcp-client"];
/// The longest that such a client's handshake and lists wait in total.
const IMPATIENT_WAIT: Duration = Duration::from_millis(700);

pub struct Lists {
    toolkits: Toolkits,
    /// The time at which each impatient client began to wait. An entry is dropped once it is older
    /// than [`LIST_WAIT`].
    waiting_since: Mutex<HashMap<ClientId, Instant>>,
}

impl Lists {
    pub fn new(toolkits: Toolkits) -> Self {
        Self { toolkits, waiting_since: Mutex::default() }
    }

    pub async fn describe_server(&self, caller: &Caller, has_core_tasks: bool) -> Object {
        let lists = self.toolkits.lists(&caller.client);
        let is_starting = |it: &Toolkit| {
            it.state() == State::Starting && lists.holds_up_lists(it, INSTRUCTIONS_WAIT)
        };
        let limit = INSTRUCTIONS_WAIT.min(self.allowed_wait(caller));
        lists.wait_while(limit, is_starting).await;
        handshake::describe_server(&self.toolkits, caller, has_core_tasks)
    }

    /// Answers a request for a list. kitbag gives the whole list in one page.
    pub async fn list(
        &self,
        kind: Kind,
        request: &Request,
        caller: &Caller,
        link_givers: &LinkGivers,
    ) -> Reply {
        if kind == Kind::Resource {
            for toolkit in self.toolkits.directory().plan().toolkits.values() {
                self.toolkits.lists(&caller.client).recheck_resources(toolkit);
            }
        }
        self.prepare(request, caller).await?;
        let client = &caller.client;
        let items = self.toolkits.visible(client, |visible| {
            let visible = visible.showing_apps(caller.shows_apps());
            let built_ins = Builtin::listed(kind, visible, &client.view).map(Builtin::definition);
            if kind == Kind::Tool && visible.has_apps_to_show() {
                return apps::listing::tools(visible, built_ins);
            }
            let theirs = visible.listed(kind).map(|entry| {
                let alias = link_givers.alias_in_list(&entry);
                let mut item = visible.catalog.render(entry);
                if let Some(alias) = alias {
                    item.set(kind.key(), &*alias);
                }
                item.into()
            });
            Json::array(theirs.chain(built_ins))
        });
        Ok(Object::default().with(kind.member(), items))
    }

    /// Checks the request for a list, and waits for the toolkits that are about to have one.
    pub async fn prepare(&self, request: &Request, caller: &Caller) -> Result<(), RpcError> {
        if request.params.get("cursor").is_some_and(|cursor| !cursor.is_null() && !cursor.is("")) {
            let why = "kitbag gave out no such cursor: its lists have one page";
            return Err(RpcError::invalid_params(why));
        }
        self.toolkits.await_lists_for(self.allowed_wait(caller), &caller.client).await;
        Ok(())
    }

    fn allowed_wait(&self, caller: &Caller) -> Duration {
        let name = caller.info.as_ref().and_then(|info| info.get("name"));
        if !name.is_some_and(|name| IMPATIENT_CLIENTS.iter().any(|known| name.is(known))) {
            return LIST_WAIT;
        }
        let mut waiting = self.waiting_since.lock();
        waiting.retain(|_, since| since.elapsed() < LIST_WAIT);
        let since = waiting.entry(caller.client.id).or_insert_with(Instant::now);
        IMPATIENT_WAIT.saturating_sub(since.elapsed())
    }
}

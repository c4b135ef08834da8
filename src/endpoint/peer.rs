//! One connected client, as the era adapters need to know it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Endpoint;
use super::control::trace::ConnectionTrace;
use super::parked::ParkedCalls;
use crate::gateway::ClientState;
use crate::mcp::caller::{Caller, Client};
use crate::mcp::{Json, protocol};
use crate::supervisor::PrimaryClient;
use crate::upstream::ClientIdentity;

/// How a client has reached the host, which decides what toolkits learn of it and what it may ask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The host's stdio client, whose identity and capabilities toolkits are told.
    Stdio,
    /// The agent that started a shared host, which sets only the era that toolkits are tried in.
    FirstShared,
    /// Any other MCP client.
    Ordinary,
    /// The command line, which may also use the control methods.
    CommandLine,
}

/// Owns all that the host keeps for one client between its requests.
pub struct Peer {
    pub endpoint: Arc<Endpoint>,
    pub state: Arc<ClientState>,
    pub(super) parked: ParkedCalls,
    pub role: Role,
    pub(super) trace: ConnectionTrace,
    is_introduced: AtomicBool,
}

impl Peer {
    pub fn new(endpoint: &Arc<Endpoint>, state: Arc<ClientState>, role: Role) -> Arc<Self> {
        Arc::new(Self {
            endpoint: endpoint.clone(),
            state,
            parked: ParkedCalls::default(),
            role,
            trace: ConnectionTrace::default(),
            is_introduced: false.into(),
        })
    }

    pub fn client(&self) -> &Arc<Client> {
        &self.state.client
    }

    pub fn is_introduced(&self) -> bool {
        self.is_introduced.load(Relaxed)
    }

    /// Notes that the client has said who it is. If its role makes it the primary client, the
    /// toolkits are told of it, and what they send outside any call goes to the stdio client's
    /// `caller`.
    pub fn introduce(&self, caller: Arc<Caller>, revision: &'static str) {
        self.is_introduced.store(true, Relaxed);
        let mut primary = PrimaryClient { era: caller.era, ..PrimaryClient::default() };
        match self.role {
            Role::Stdio => {
                let info = caller.info.as_ref().map_or(protocol::KITBAG, Json::detached);
                let capabilities = caller.capabilities.detached();
                primary.identity = ClientIdentity { capabilities, info, revision };
                primary.owner = Some(caller);
            }
            Role::FirstShared => {}
            Role::Ordinary | Role::CommandLine => return,
        }
        self.endpoint.gateway.supervisor.introduce(primary);
    }
}

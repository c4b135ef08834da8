//! The gateway's own state, which belongs to the host and to none of its users.

use std::sync::Arc;

use super::authorize::{Approvals, CurrentSettings};
use super::listing::lists::Lists;
use super::principal_state::PrincipalState;
use super::quota::Quota;
use super::record::{CallRecorder, CountsByToolkit};
use super::tasks::TaskHolders;
use super::toolkits::Toolkits;
use crate::engine::Engines;
use crate::harness::Options;
use crate::mcp::caller::Principal;
use crate::supervisor::Supervisor;
use crate::util::signer::Signer;

/// What all the clients of a host share. What belongs to one user is in its
/// [`PrincipalState`], which each request brings along.
pub struct Gateway {
    pub supervisor: Supervisor,
    pub toolkits: Toolkits,
    pub signer: Arc<Signer>,
    pub lists: Lists,
    pub approvals: Approvals,
    pub engines: Engines,
    pub recorder: Arc<CallRecorder>,
    task_holders: Arc<TaskHolders>,
    /// Counts the principals whose state is in memory.
    principals: Quota,
    pub(super) settings: CurrentSettings,
}

impl Gateway {
    pub fn new(supervisor: Supervisor) -> Arc<Self> {
        let key = supervisor.directory().options().http.signing_key.clone();
        let signer = Arc::new(Signer::new(supervisor.dirs(), key));
        let toolkits = Toolkits::new(supervisor.clone());
        Arc::new(Self {
            lists: Lists::new(toolkits.clone()),
            recorder: CallRecorder::new(supervisor.clone()),
            approvals: Approvals::default(),
            engines: Engines::default(),
            task_holders: Arc::default(),
            principals: Quota::default(),
            settings: CurrentSettings::default(),
            supervisor,
            toolkits,
            signer,
        })
    }

    /// Makes the state of a principal that is new to this host. The gateway keeps no hold on it.
    pub fn new_principal(&self, principal: Arc<Principal>) -> Arc<PrincipalState> {
        let in_memory = self.principals.take();
        Arc::new(PrincipalState::new(principal, &self.toolkits, &self.task_holders, in_memory))
    }

    /// Returns the number of principals whose state is in memory, revoked ones included.
    pub fn principals_in_memory(&self) -> usize {
        self.principals.used()
    }

    /// Reads the counts of calls that a principal may see: the host's for an admin, else its own.
    pub fn read_counts<T>(
        &self,
        principal: &PrincipalState,
        read: impl FnOnce(&CountsByToolkit) -> T,
    ) -> T {
        match &principal.own_counts {
            Some(counts) => read(&counts.lock()),
            None => self.recorder.read(read),
        }
    }

    pub fn options(&self) -> Arc<Options> {
        self.toolkits.options()
    }
}

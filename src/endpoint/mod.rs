//! Accepts clients on a byte stream or over HTTP, with an adapter for each era.

mod batch;
pub mod control;
pub mod http;
mod legacy;
mod modern;
mod parked;
pub mod peer;
mod session;
mod sink;
pub mod stream;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio_util::sync::CancellationToken;

use crate::gateway::{ClientState, Gateway, PrincipalState};
use crate::harness::Harnesses;
use crate::mcp::caller::{Client, Principal};
use crate::setup::clients::permission_files;
use crate::supervisor::Supervisor;
use crate::util::dirs::Dirs;
use control::Sharing;

/// What all the clients of one host share.
pub struct Endpoint {
    pub gateway: Arc<Gateway>,
    /// On a shared host, this says how it is shared.
    pub shared_as: Option<Sharing>,
    /// This is cancelled when the host is asked to stop.
    pub stop: CancellationToken,
    /// This is cancelled too if the request to stop comes from the user, and not from a newer
    /// kitbag that takes over.
    pub stopped_by_user: CancellationToken,
    /// This is true for a host that has a control socket only while calls wait for approval.
    is_transient: AtomicBool,
    /// A digest of what the host was started in. A command whose own is equal can tell at once that
    /// it would run the same as this host.
    surroundings_digest: String,
    /// The state of the user who runs the host, which lasts as long as the host does.
    local: Arc<PrincipalState>,
}

impl Endpoint {
    /// Reads the settings and the cached lists, and starts no toolkit.
    pub async fn new(harnesses: Harnesses, dirs: Dirs, shared_as: Option<Sharing>) -> Arc<Self> {
        let surroundings_digest = harnesses.surroundings().digest();
        let harnesses = harnesses.with_client_files(permission_files);
        let gateway = Gateway::new(Supervisor::new(harnesses, dirs).await);
        Arc::new(Self {
            local: gateway.new_principal(Principal::local()),
            gateway,
            shared_as,
            surroundings_digest,
            is_transient: AtomicBool::new(false),
            stop: CancellationToken::new(),
            stopped_by_user: CancellationToken::new(),
        })
    }

    /// Makes the state of a new client of the user who runs the host.
    pub fn local_client(&self, client: Client) -> Arc<ClientState> {
        ClientState::new(&self.local, client)
    }

    /// Ends every toolkit, and waits until they are gone and their last calls are recorded.
    pub async fn shut_down(&self) {
        self.gateway.supervisor.shut_down().await;
        self.gateway.recorder.close().await;
    }
}

//! Finds out who is at the other end of a loopback connection.

mod token;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, OnceCell};

use crate::platform::tcp_owner::Holders;
pub use crate::platform::tcp_owner::Owner;
use crate::platform::toolkit_mark;
use crate::util::blocking::unblock;
pub use token::OwnerToken;

/// With the value `0`, kitbag acts as on a system that cannot tell who connects.
const LOOKUP_SWITCH: &str = "KITBAG_PEER_LOOKUP";

/// The two ends of one connection. Its owner is looked up when a request first needs it, and then
/// remembered.
#[derive(Clone)]
pub struct Ends(Arc<Addresses>);

struct Addresses {
    local: Option<SocketAddr>,
    remote: SocketAddr,
    owner: OnceCell<Owner>,
}

/// Says whether this system is expected to tell who connects.
pub fn can_be_told() -> bool {
    let is_switched_off = std::env::var_os(LOOKUP_SWITCH).is_some_and(|value| value == "0");
    !is_switched_off && toolkit_mark::is_supported()
}

impl Ends {
    pub fn new(local: Option<SocketAddr>, remote: SocketAddr) -> Self {
        Self(Arc::new(Addresses { local, remote, owner: OnceCell::new() }))
    }

    pub async fn owner(&self) -> Owner {
        match self.0.owner.get() {
            Some(owner) => *owner,
            None => *Box::pin(self.0.owner.get_or_init(|| self.look_up())).await,
        }
    }

    async fn look_up(&self) -> Owner {
        // Lookups take turns, so that a burst of connections needs one thread and few descriptors.
        static HOLDERS: Mutex<Holders> = Mutex::const_new(Holders::new());

        if !can_be_told() {
            return Owner::Unknown;
        }
        let Some(local) = self.0.local else { return Owner::Unknown };
        let remote = self.0.remote;
        let mut holders = HOLDERS.lock().await;
        unblock(move || holders.owner_of_connection(local, remote)).await
    }
}

impl Connected<IncomingStream<'_, TcpListener>> for Ends {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self::new(stream.io().local_addr().ok(), *stream.remote_addr())
    }
}

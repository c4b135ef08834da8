//! Keeps track of the connections that the relay carries, and tells which of them the process has
//! closed.
//!
//! In TCP, a peer that has closed its socket looks like one that has only finished sending and
//! still waits for an answer. So the process's sockets are set to follow a real close with a reset.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use nix::libc::{self, c_int, c_short};
use nix::sys::socket::setsockopt;
use nix::{setsockopt_impl, sockopt_impl};
use socket2::{SockRef, Socket};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use crate::process::kernel::descriptors;

sockopt_impl!(
    /// How long a closed socket waits for its peer to close too. See `TCP_LINGER2` in tcp(7).
    OrphanLifetime,
    SetOnly,
    libc::IPPROTO_TCP,
    libc::TCP_LINGER2,
    c_int
);

#[derive(Default)]
pub(super) struct Connections {
    /// The connections by their numbers, which rise, so that the oldest is first.
    carried: RefCell<BTreeMap<u64, Connection>>,
    last_number: RefCell<u64>,
}

struct Connection {
    process: Rc<TcpStream>,
    permit: OwnedSemaphorePermit,
    given_up: CancellationToken,
}

impl Connections {
    /// Returns the connection's number, and a token that is cancelled if the relay must give it up.
    pub(super) fn add(
        &self,
        process: Rc<TcpStream>,
        permit: OwnedSemaphorePermit,
    ) -> (u64, CancellationToken) {
        let mut number = self.last_number.borrow_mut();
        *number += 1;
        let given_up = CancellationToken::new();
        let connection = Connection { process, permit, given_up: given_up.clone() };
        self.carried.borrow_mut().insert(*number, connection);
        (*number, given_up)
    }

    pub(super) fn remove(&self, number: u64) {
        self.carried.borrow_mut().remove(&number);
    }

    /// Gives up the oldest connection that the process has closed, and returns its permit. Such a
    /// connection is still here only because its server has yet to accept it, or to take its last
    /// bytes.
    pub(super) fn give_up_a_closed_one(&self) -> Option<OwnedSemaphorePermit> {
        let mut carried = self.carried.borrow_mut();
        let (&number, _) = carried.iter().find(|(_, connection)| is_closed(&connection.process))?;
        let connection = carried.remove(&number)?;
        connection.given_up.cancel();
        Some(connection.permit)
    }
}

/// Has the process's `socket` send a reset once it is closed and all its bytes have arrived.
pub(super) fn announce_close(socket: &Socket) -> io::Result<()> {
    const NOT_AT_ALL: c_int = -1;
    Ok(setsockopt(socket, OrphanLifetime, &NOT_AT_ALL)?)
}

/// Waits until the process has closed its end. What it sent before can still be read.
pub(super) async fn closed(process: &TcpStream) {
    let _ = process.ready(Interest::ERROR).await;
}

fn is_closed(process: &TcpStream) -> bool {
    if !has_event(process, libc::POLLRDHUP) {
        return false;
    }
    // The reset is sent only in answer to the acknowledgement of the last byte. The kernel would
    // delay that acknowledgement, so it is asked for now.
    let _ = SockRef::from(process).set_tcp_quickack(true);
    has_event(process, libc::POLLHUP)
}

fn has_event(stream: &TcpStream, event: c_short) -> bool {
    descriptors::poll_now(stream, event).is_ok_and(|events| events & event != 0)
}

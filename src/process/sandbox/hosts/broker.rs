//! Answers the system calls that a sandbox with a list of hosts stops.
//!
//! Two rules make that safe, whatever other threads of the process do meanwhile: the kernel never
//! runs a `connect` for the process, and the process never gets a real UDP socket.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use socket2::{Domain, SockRef, Socket};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{coop, spawn_local};
use tokio::time::{Instant, sleep, timeout};

use super::address::Address;
use super::connections::{Connections, announce_close};
use super::context::BrokerContext;
use super::datagram::Datagrams;
use super::policy::AllowedTarget;
use super::{dns, relay};
use crate::process::kernel::notify::{Answer, Listener, Syscall};

/// The most sockets that a process tree may have open. Each of them takes descriptors of kitbag's
/// too.
const MOST_SOCKETS: u32 = 1024;
/// How long the relay goes on after the last process has ended, so that the bytes it sent last
/// still get out.
const GRACE: Duration = Duration::from_secs(2);
/// The congestion control for connections to the relay. Loopback has no congestion, and where BBR
/// is the default its pacing costs a good part of the speed.
const UNPACED: &[u8] = b"reno";
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long a socket beyond [`MOST_SOCKETS`] waits for the place of a closed one before it is
/// refused.
const ROOM_WAIT: Duration = Duration::from_millis(300);
const ROOM_RECHECK: Duration = Duration::from_millis(5);

pub(super) struct Broker {
    context: Rc<BrokerContext>,
    datagrams: Datagrams,
    relay: TcpListener,
    /// The sockets that have been connected to the relay but not yet accepted, by their addresses.
    /// Any other connection to the relay comes from an unrelated process, and is closed.
    expected: RefCell<HashMap<SocketAddr, (Purpose, OwnedSemaphorePermit)>>,
    connections: Rc<Connections>,
    sockets: Arc<Semaphore>,
}

enum Purpose {
    Lookup,
    Reach(AllowedTarget),
}

impl Broker {
    pub(super) fn new(context: BrokerContext) -> io::Result<Self> {
        let relay = TcpSocket::new_v4()?;
        relay.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let _ = SockRef::from(&relay).set_tcp_congestion(UNPACED);
        Ok(Self {
            context: Rc::new(context),
            datagrams: Datagrams::default(),
            relay: relay.listen(2 * MOST_SOCKETS)?,
            expected: RefCell::default(),
            connections: Rc::default(),
            sockets: Arc::new(Semaphore::new(MOST_SOCKETS as usize)),
        })
    }

    /// Answers calls until the last process under the listener's filter has ended.
    pub(super) async fn serve(&self, listener: Listener) -> io::Result<()> {
        let answer_all = async {
            while let Some(call) = listener.next().await? {
                if matches!(call.number(), libc::SYS_socket | libc::SYS_connect) {
                    self.make_room().await;
                }
                let answer = self.answer(&call);
                call.answer(answer);
                coop::consume_budget().await;
            }
            let _ = timeout(GRACE, self.sockets.acquire_many(MOST_SOCKETS)).await;
            Ok(())
        };
        tokio::select! {
            outcome = answer_all => outcome,
            never = self.accept_all() => never,
        }
    }

    fn answer(&self, call: &Syscall<'_>) -> io::Result<Answer> {
        match call.number() {
            libc::SYS_socket => self.datagrams.open(call, self.permit()?, self.context.clone()),
            libc::SYS_listen => {
                self.context.refusals.refuse_unlistable("to let it listen on a port");
                Err(Errno::EACCES.into())
            }
            number => match self.datagrams.used_by(call) {
                Some(socket) => socket.answer(call),
                None if number == libc::SYS_connect => self.connect(call),
                // The other calls are stopped only in case they use a datagram socket, and this one
                // does not.
                None => Ok(Answer::Continue),
            },
        }
    }

    fn connect(&self, call: &Syscall<'_>) -> io::Result<Answer> {
        let [_, address, length, ..] = call.arguments();
        let memory = match call.memory() {
            Ok(memory) => memory,
            Err(error) => {
                let what = format!("a process that kitbag may not inspect: {error}");
                self.context.refusals.refuse_unlistable(&what);
                return Err(error);
            }
        };
        let asked = Address::read(&memory, address, length)?.parsed;
        let purpose = match self.context.policy.borrow().target(asked) {
            Ok(target) => Purpose::Reach(target),
            Err(_) if asked.port() == dns::PORT => Purpose::Lookup,
            Err(unlisted) => {
                self.context.refusals.refuse(&unlisted, "a connection to");
                return Err(Errno::EACCES.into());
            }
        };
        let socket = Socket::from(call.socket()?);
        let permit = self.permit()?;
        let mut relay = self.relay.local_addr()?;
        if socket.domain()? == Domain::IPV6 {
            let _ = socket.set_only_v6(false);
            relay.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        // Some programs call `connect` again to learn how the first call ended.
        let is_new = socket.peer_addr().is_err();
        let _ = socket.set_tcp_congestion(UNPACED);
        announce_close(&socket)?;
        let outcome = socket.connect(&relay.into());
        let failure = outcome.as_ref().err().and_then(io::Error::raw_os_error);
        if is_new
            && matches!(failure, None | Some(libc::EINPROGRESS))
            && let Some(own) = socket.local_addr()?.as_socket()
        {
            let own = SocketAddr::new(own.ip().to_canonical(), own.port());
            self.expected.borrow_mut().insert(own, (purpose, permit));
        }
        outcome.map(|()| Answer::Return(0))
    }

    async fn accept_all<T>(&self) -> T {
        loop {
            // Accepting fails while kitbag is out of descriptors.
            let Ok((stream, peer)) = self.relay.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let Some((purpose, permit)) = self.expected.borrow_mut().remove(&peer) else {
                continue;
            };
            let context = self.context.clone();
            let connections = self.connections.clone();
            spawn_local(async move {
                let _ = stream.set_nodelay(true);
                match purpose {
                    Purpose::Lookup => {
                        let _ = dns::serve_stream(stream, &context).await;
                        drop(permit);
                    }
                    Purpose::Reach(target) => {
                        let stream = Rc::new(stream);
                        let (number, given_up) = connections.add(stream.clone(), permit);
                        relay::serve(&stream, &target, &context, &given_up).await;
                        connections.remove(number);
                    }
                }
            });
        }
    }

    /// Tries to free a permit if none is left. It waits a little, because a connection that the
    /// process has closed may not look closed at once: the relay may have yet to accept it, or the
    /// kernel to deliver its reset.
    async fn make_room(&self) {
        let began = Instant::now();
        while self.sockets.available_permits() == 0 && began.elapsed() < ROOM_WAIT {
            if self.connections.give_up_a_closed_one().is_none() {
                sleep(ROOM_RECHECK).await;
            }
        }
    }

    fn permit(&self) -> Result<OwnedSemaphorePermit, Errno> {
        self.sockets.clone().try_acquire_owned().map_err(|_| {
            let what = format!("more than {MOST_SOCKETS} sockets at once");
            self.context.refusals.refuse_unlistable(&what);
            Errno::EMFILE
        })
    }
}

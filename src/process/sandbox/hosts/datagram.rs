//! What a confined process gets when it asks for a UDP socket, as the resolvers of Go and musl do.
//!
//! It gets one end of a `SOCK_SEQPACKET` pair, on which the kernel ignores addresses. Whatever it
//! sends comes to kitbag, which answers lookups and drops the rest. So no code here decides what
//! may leave the machine. It only makes the pair look enough like UDP for a resolver.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use nix::errno::Errno;
use nix::libc::{self, c_int, iovec, msghdr};
use nix::sys::socket::{MsgFlags, recv};
use socket2::{Domain, Socket, Type};
use tokio::net::UnixDatagram;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_local;

use super::address::Address;
use super::context::BrokerContext;
use super::dns;
use crate::process::kernel::notify::{Answer, Syscall};

/// This many bytes are more than any DNS query or answer takes.
const LONGEST: usize = 2048;

/// The open datagram sockets of a process tree, by their inodes.
#[derive(Default)]
pub(super) struct Datagrams(Rc<RefCell<HashMap<u64, Rc<Datagram>>>>);

pub(super) struct Datagram {
    context: Rc<BrokerContext>,
    /// The name server that was addressed last, from which resolvers expect the answer to come.
    server: RefCell<Option<Address>>,
}

/// The addresses in a process's memory at which it wants a datagram and its sender to be written.
struct ReceiveRequest {
    buffer: u64,
    capacity: u64,
    sender: u64,
    /// The address of a `socklen_t`, which gives the room at `sender` and is overwritten with the
    /// length of the sender's address.
    sender_length: u64,
    flags: u64,
}

impl Datagrams {
    /// Answers a call of `socket` that asks for a datagram socket.
    pub(super) fn open(
        &self,
        call: &Syscall<'_>,
        permit: OwnedSemaphorePermit,
        context: Rc<BrokerContext>,
    ) -> io::Result<Answer> {
        let flags = call.arguments()[1] as c_int;
        let (ours, theirs) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?;
        theirs.set_nonblocking(flags & libc::SOCK_NONBLOCK != 0)?;
        ours.set_nonblocking(true)?;
        let ours = UnixDatagram::from_std(ours.into())?;
        let inode = nix::sys::stat::fstat(&theirs)?.st_ino;
        let open = self.0.clone();
        let socket = Datagram { context: context.clone(), server: None.into() };
        open.borrow_mut().insert(inode, socket.into());
        spawn_local(async move {
            answer_lookups(&ours, &context).await;
            open.borrow_mut().remove(&inode);
            drop(permit);
        });
        Ok(Answer::Descriptor(theirs.into(), flags & libc::SOCK_CLOEXEC != 0))
    }

    /// The socket that a call's first argument refers to, if it is one of these.
    pub(super) fn used_by(&self, call: &Syscall<'_>) -> Option<Rc<Datagram>> {
        let open = self.0.borrow();
        // Most processes have none, and are spared the look at `/proc`.
        if open.is_empty() {
            return None;
        }
        open.get(&call.socket_inode().ok()?).cloned()
    }
}

/// Answers the queries that arrive on `socket`, until the process closes its end.
async fn answer_lookups(socket: &UnixDatagram, context: &BrokerContext) {
    let mut query = [0; LONGEST];
    while let Ok(length @ 1..) = socket.recv(&mut query).await {
        if let Some(answer) = dns::answer(&query[..length], context) {
            let _ = socket.send(&answer).await;
        }
    }
}

impl Datagram {
    pub(super) fn answer(&self, call: &Syscall<'_>) -> io::Result<Answer> {
        let memory = call.memory()?;
        let arguments = call.arguments();
        let in_message = |offset: usize| arguments[1].wrapping_add(offset as u64);
        let pointer = |at| read(&memory, at).map(u64::from_ne_bytes);
        let name = || pointer(in_message(offset_of!(msghdr, msg_name)));
        let name_length = in_message(offset_of!(msghdr, msg_namelen));
        match (call.number(), arguments) {
            (libc::SYS_connect, [_, address, length, ..]) => {
                self.address(&memory, address, length).map(|()| Answer::Return(0))
            }
            (libc::SYS_sendto, [.., address, length]) => {
                self.address(&memory, address, length).map(|()| Answer::Continue)
            }
            (libc::SYS_sendmsg | libc::SYS_sendmmsg, _) => {
                if let address @ 1.. = name()? {
                    let length = u32::from_ne_bytes(read(&memory, name_length)?);
                    self.address(&memory, address, length.into())?;
                }
                Ok(Answer::Continue)
            }
            (libc::SYS_recvfrom, [_, buffer, capacity, flags, sender, sender_length]) => {
                let request = ReceiveRequest { buffer, capacity, sender, sender_length, flags };
                self.receive(call, &memory, &request)
            }
            (libc::SYS_recvmsg, [_, _, flags, ..]) => {
                // Only the first buffer is filled, since resolvers give only one.
                let vectors = pointer(in_message(offset_of!(msghdr, msg_iov)))?;
                let length = vectors.wrapping_add(offset_of!(iovec, iov_len) as u64);
                let request = ReceiveRequest {
                    sender: name()?,
                    sender_length: name_length,
                    buffer: pointer(vectors)?,
                    capacity: pointer(length)?,
                    flags,
                };
                self.receive(call, &memory, &request)
            }
            // The other calls are `bind` and the setting of IP options. They do nothing, and
            // succeed.
            _ => Ok(Answer::Return(0)),
        }
    }

    /// Notes the address that the process means to send to. It fails unless that is a name
    /// server's.
    fn address(&self, memory: &File, at: u64, length: u64) -> io::Result<()> {
        let address = Address::read(memory, at, length)?;
        if address.parsed.port() != dns::PORT {
            let destination = self.context.policy.borrow().destination(address.parsed);
            self.context.refusals.refuse_unlistable(&format!("UDP to {destination}"));
            return Err(Errno::EACCES.into());
        }
        self.server.replace(Some(address));
        Ok(())
    }

    /// Receives a datagram on the process's behalf. The kernel would name no sender, and a resolver
    /// drops an answer that is not from its server.
    fn receive(
        &self,
        call: &Syscall<'_>,
        memory: &File,
        to: &ReceiveRequest,
    ) -> io::Result<Answer> {
        let server = self.server.borrow();
        let Some(server) = server.as_ref() else { return Ok(Answer::Continue) };
        if to.sender == 0 {
            return Ok(Answer::Continue);
        }
        let socket = Socket::from(call.socket()?);
        let flags = MsgFlags::from_bits_retain(to.flags as c_int)
            & (MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT);
        let would_wait = !socket.nonblocking()? && !flags.contains(MsgFlags::MSG_DONTWAIT);
        let mut answer = vec![0; LONGEST.min(to.capacity as usize)];
        let length = match recv(socket.as_raw_fd(), &mut answer, flags | MsgFlags::MSG_DONTWAIT) {
            Err(_) if would_wait => return Ok(Answer::Continue),
            received => received?,
        };
        let room = u32::from_ne_bytes(read(memory, to.sender_length)?) as usize;
        memory.write_all_at(&answer[..length], to.buffer)?;
        memory.write_all_at(&server.bytes[..server.bytes.len().min(room)], to.sender)?;
        memory.write_all_at(&(server.bytes.len() as u32).to_ne_bytes(), to.sender_length)?;
        Ok(Answer::Return(length as i64))
    }
}

fn read<const N: usize>(memory: &File, at: u64) -> Result<[u8; N], Errno> {
    let mut bytes = [0; N];
    memory.read_exact_at(&mut bytes, at).map_err(|_| Errno::EFAULT)?;
    Ok(bytes)
}

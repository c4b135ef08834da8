//! Asks the kernel for one TCP socket by its addresses, as `sock_diag(7)` describes. Reading
//! `/proc/net/tcp` would take time for every socket of the machine, and can miss one.

use std::io;
use std::net::SocketAddr;

pub struct Socket {
    pub user: u32,
    pub inode: u32,
}

/// Finds the socket at `source` that is connected to `destination`. It returns `None` if the
/// socket's process has closed it. It fails if the kernel has forgotten the socket too, or keeps no
/// such table.
///
/// An IPv6 socket that is connected to a mapped address is found under the IPv4 addresses.
#[cfg(target_os = "linux")]
pub fn find(source: SocketAddr, destination: SocketAddr) -> io::Result<Option<Socket>> {
    use std::net::IpAddr;
    use std::os::fd::AsRawFd;

    use nix::libc;
    use nix::sys::socket::{
        AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
    };

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_BYTES: u32 = 72;
    const TCP_LISTEN: u8 = 10;
    // The offsets of fields in the answer: a `nlmsghdr`, then an `inet_diag_msg` or an error code.
    const KIND: usize = 4;
    const ERROR: usize = 16;
    const STATE: usize = 17;
    const USER: usize = 80;
    const INODE: usize = 84;

    let family = if source.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    // A `nlmsghdr`: length, kind, flags, sequence number and sender.
    let mut request = Vec::from(REQUEST_BYTES.to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend((libc::NLM_F_REQUEST as u16).to_ne_bytes());
    request.extend([0; 8]);
    // An `inet_diag_req_v2`: family, protocol, no extensions, any state, and the socket's id.
    request.extend([family as u8, libc::IPPROTO_TCP as u8, 0, 0]);
    request.extend([0xff; 4]);
    request.extend(source.port().to_be_bytes());
    request.extend(destination.port().to_be_bytes());
    for end in [source, destination] {
        match end.ip().to_canonical() {
            IpAddr::V4(address) => request.extend(address.octets().into_iter().chain([0; 12])),
            IpAddr::V6(address) => request.extend(address.octets()),
        }
    }
    // The id ends with no interface and no cookie.
    request.extend([0; 4]);
    request.extend([0xff; 8]);

    let protocol = SockProtocol::NetlinkSockDiag;
    let kernel =
        socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?;
    send(kernel.as_raw_fd(), &request, MsgFlags::empty())?;
    let mut answer = [0_u8; 512];
    // The kernel has answered by the time that `send` returns.
    recv(kernel.as_raw_fd(), &mut answer, MsgFlags::MSG_DONTWAIT)?;

    let word = |at: usize| [answer[at], answer[at + 1], answer[at + 2], answer[at + 3]];
    if u16::from_ne_bytes([answer[KIND], answer[KIND + 1]]) != SOCK_DIAG_BY_FAMILY {
        return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(word(ERROR)).wrapping_neg()));
    }
    let inode = u32::from_ne_bytes(word(INODE));
    // Where no connection has the addresses, the kernel answers with a listener on that port.
    if inode == 0 || answer[STATE] == TCP_LISTEN {
        return Ok(None);
    }
    Ok(Some(Socket { user: u32::from_ne_bytes(word(USER)), inode }))
}

#[cfg(not(target_os = "linux"))]
pub fn find(_source: SocketAddr, _destination: SocketAddr) -> io::Result<Option<Socket>> {
    Err(io::ErrorKind::Unsupported.into())
}

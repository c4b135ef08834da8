//! The sandbox's seccomp filters, which close the ways out that Landlock does not see.

use landlock::ABI;
use nix::libc::{self, c_int};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BackendError, BpfProgram, sock_filter};

use super::Confinement;
use crate::harness::Network;
use crate::process::kernel::seccomp::{Rule, Test, has_bits, notifying, refusing};

/// The bits of a socket's `type` argument that hold its type. The others are flags.
const SOCKET_TYPE: u64 = 0xf;

pub(super) fn filters(
    confinement: &Confinement,
    abi: ABI,
) -> Result<Vec<BpfProgram>, BackendError> {
    // These calls fail as if the kernel lacked them, so that programs fall back to plainer ones
    // that can be checked.
    let mut absent =
        vec![libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    // TCP Fast Open connects without calling `connect`, which is the call that Landlock checks.
    let fast_open = |flags| vec![vec![has_bits(flags, libc::MSG_FASTOPEN)]];
    let mut forbidden = vec![
        (libc::SYS_socket, sockets(confinement)),
        // Pairs of datagram sockets are refused, since one end of such a pair can still send to any
        // named socket.
        (
            libc::SYS_socketpair,
            other_than(&[libc::AF_UNIX], &[libc::SOCK_STREAM, libc::SOCK_SEQPACKET]),
        ),
        (libc::SYS_sendto, fast_open(3)),
        (libc::SYS_sendmsg, fast_open(2)),
        (libc::SYS_sendmmsg, fast_open(3)),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_request_key, vec![]),
    ];
    if abi < ABI::V3 {
        absent.push(libc::SYS_openat2);
        forbidden.extend(truncations());
    }
    if let Network::Hosts(_) = confinement.network {
        forbidden.extend(ways_round_the_broker());
    }
    let absent = absent.into_iter().map(|call| (call, vec![])).collect();
    let absent = [refuse_x32(), refusing(absent, libc::ENOSYS)?].concat();
    let mut filters = vec![refusing(forbidden, libc::EACCES)?, absent];
    if confinement.keeps_group {
        // These calls do nothing but seem to succeed, since programs give up when they fail.
        filters.push(refusing(vec![(libc::SYS_setsid, vec![]), (libc::SYS_setpgid, vec![])], 0)?);
    }
    Ok(filters)
}

/// The filter that stops calls for the broker of a list of hosts. A call that [`filters`] refuses
/// never reaches the broker.
pub(super) fn brokered(confinement: &Confinement) -> Result<BpfProgram, BackendError> {
    let has_address = || vec![vec![(4, Ne, 0)]];
    let at_level = |level| vec![(1, Eq, level)];
    let mut calls = vec![
        (libc::SYS_connect, vec![]),
        (libc::SYS_socket, vec![vec![(1, MaskedEq(SOCKET_TYPE), libc::SOCK_DGRAM)]]),
        // The calls from here on are stopped only to make the broker's datagram sockets look like
        // UDP.
        (libc::SYS_bind, vec![]),
        (libc::SYS_setsockopt, vec![at_level(libc::IPPROTO_IP), at_level(libc::IPPROTO_IPV6)]),
        (libc::SYS_sendto, has_address()),
        (libc::SYS_recvfrom, has_address()),
        (libc::SYS_sendmsg, vec![vec![(2, MaskedEq(libc::MSG_EOR as u64), 0)]]),
        (libc::SYS_sendmmsg, vec![]),
        (libc::SYS_recvmsg, vec![]),
    ];
    if !confinement.listens {
        calls.push((libc::SYS_listen, vec![]));
    }
    notifying(calls)
}

fn ways_round_the_broker() -> [Rule; 2] {
    let options = [
        // These options could route packets that are addressed to the relay off the machine.
        (libc::SOL_SOCKET, libc::SO_BINDTODEVICE),
        (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX),
        (libc::IPPROTO_IP, libc::IP_OPTIONS),
        (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
        (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
        // This option puts the connection off until the first write, which would hang if the server
        // speaks first.
        (libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT),
    ];
    let options = options.map(|(level, name)| vec![(1, Eq, level), (2, Eq, name)]);
    // Once kitbag is gone, a process could install a seccomp listener of its own, and answer its
    // own calls.
    let own_listener = vec![has_bits(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)];
    [(libc::SYS_setsockopt, options.into()), (libc::SYS_seccomp, vec![own_listener])]
}

/// The cases in which `socket` is refused. At most TCP and UDP are allowed: Unix sockets lead to
/// kitbag and to the desktop, and MPTCP would bypass the list of ports.
fn sockets(confinement: &Confinement) -> Vec<Vec<Test>> {
    let types = match confinement.network {
        Network::None if !confinement.listens => return vec![],
        Network::None => &[libc::SOCK_STREAM][..],
        Network::Any | Network::Ports(_) | Network::Hosts(_) => {
            &[libc::SOCK_STREAM, libc::SOCK_DGRAM]
        }
    };
    let mut cases = other_than(&[libc::AF_INET, libc::AF_INET6], types);
    cases.push([0, libc::IPPROTO_TCP, libc::IPPROTO_UDP].map(|protocol| (2, Ne, protocol)).into());
    cases
}

/// The cases that match a socket whose family or type is none of the given ones.
fn other_than(families: &[c_int], types: &[c_int]) -> Vec<Vec<Test>> {
    let other_family = families.iter().map(|&family| (0, Ne, family)).collect();
    let other_types = (0..=SOCKET_TYPE as c_int).filter(|kind| !types.contains(kind));
    other_types.map(|kind| vec![(1, MaskedEq(SOCKET_TYPE), kind)]).chain([other_family]).collect()
}

/// The calls that can empty a file without opening it for writing. Before Linux 6.2, Landlock
/// allows those to a process that may not write the file.
fn truncations() -> Vec<Rule> {
    let without_writing = |flags| {
        let mask = MaskedEq((libc::O_TRUNC | 3) as u64);
        [libc::O_RDONLY, 3].map(|mode| vec![(flags, mask.clone(), libc::O_TRUNC | mode)]).into()
    };
    vec![
        (libc::SYS_truncate, vec![]),
        (libc::SYS_openat, without_writing(2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, without_writing(1)),
    ]
}

/// A filter that refuses the x32 interface, which offers every call again under a number that the
/// other rules do not name.
fn refuse_x32() -> BpfProgram {
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, FIRST_X32_CALL),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}

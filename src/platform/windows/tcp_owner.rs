//! Finds out who has made a TCP connection on loopback. Windows' table of connections gives the
//! process, and the process gives the user.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INSUFFICIENT_BUFFER, FALSE, NO_ERROR,
};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID,
    TCP_TABLE_OWNER_PID_CONNECTIONS,
};
use windows_sys::Win32::Networking::WinSock::{ADDRESS_FAMILY, AF_INET, AF_INET6};

use super::process_table;
use super::security::{is_this_user, user_of};
use super::toolkit_mark::descent_of;
use super::win32::is_error;
pub use crate::platform::types::Owner;

const GONE: Owner = Owner::Hidden { may_be_toolkit: true };

/// The table names each connection's process, so nothing needs to be remembered.
pub struct Holders;

impl Holders {
    pub const fn new() -> Self {
        Self
    }

    pub fn owner_of_connection(&mut self, local: SocketAddr, remote: SocketAddr) -> Owner {
        let Ok(connections) = connections() else { return Owner::Unknown };
        // The connection is looked up as its other end sees it.
        let from = address(remote.ip(), remote.port());
        let to = address(local.ip(), local.port());
        match connections.iter().find(|it| it.local == from && it.remote == to) {
            Some(connection) => owner_of_process(connection.process),
            None => GONE,
        }
    }
}

fn owner_of_process(id: u32) -> Owner {
    // This host itself makes the connections of its remote toolkits.
    if id == std::process::id() {
        return Owner::OwnToolkit;
    }
    let user = process_table::open(id).and_then(|process| user_of(process.as_raw_handle()));
    match (user, descent_of(id)) {
        (_, Some(descent)) if descent.is_own => Owner::OwnToolkit,
        (_, Some(descent)) if descent.is_toolkit => Owner::OtherToolkit,
        // The last part of a SID is the user's number.
        (Ok(user), _) if !is_this_user(&user) => {
            let number = user.rsplit('-').next().and_then(|number| number.parse().ok());
            Owner::OtherUser(number.unwrap_or(u32::MAX))
        }
        // Another kitbag connects only on behalf of one of its toolkits.
        (Ok(_), Some(_)) if is_kitbag(id) => Owner::OtherToolkit,
        (Ok(_), Some(_)) => Owner::User,
        // Only an administrator may look at another user's process.
        (Err(error), _) if is_error(&error, ERROR_ACCESS_DENIED) => {
            Owner::Hidden { may_be_toolkit: false }
        }
        _ => GONE,
    }
}

fn is_kitbag(id: u32) -> bool {
    let processes = process_table::list().unwrap_or_default();
    let name = |id| processes.iter().find(|it| it.id == id).map(|it| &it.name);
    name(id) == name(std::process::id())
}

struct Connection {
    local: SocketAddr,
    remote: SocketAddr,
    process: u32,
}

fn connections() -> io::Result<Vec<Connection>> {
    // Addresses and ports are in network order.
    let port = |port: u32| u16::from_be(port as u16);
    let mut connections = Vec::new();
    for row in rows::<MIB_TCPROW_OWNER_PID>(AF_INET)? {
        connections.push(Connection {
            local: address(row.dwLocalAddr.to_ne_bytes().into(), port(row.dwLocalPort)),
            remote: address(row.dwRemoteAddr.to_ne_bytes().into(), port(row.dwRemotePort)),
            process: row.dwOwningPid,
        });
    }
    // A machine may have no IPv6.
    for row in rows::<MIB_TCP6ROW_OWNER_PID>(AF_INET6).unwrap_or_default() {
        connections.push(Connection {
            local: address(row.ucLocalAddr.into(), port(row.dwLocalPort)),
            remote: address(row.ucRemoteAddr.into(), port(row.dwRemotePort)),
            process: row.dwOwningPid,
        });
    }
    Ok(connections)
}

/// An address in the one form in which it can be compared, with IPv4 never written as IPv6.
fn address(ip: IpAddr, port: u16) -> SocketAddr {
    SocketAddr::new(ip.to_canonical(), port)
}

/// Reads the table of one family. `Row` is that family's structure, which holds only numbers.
fn rows<Row: Copy>(family: ADDRESS_FAMILY) -> io::Result<Vec<Row>> {
    let mut length = 4096_u32;
    loop {
        let mut table = vec![0_u32; length.div_ceil(4) as usize];
        let buffer = table.as_mut_ptr().cast();
        let class = TCP_TABLE_OWNER_PID_CONNECTIONS;
        // SAFETY: The buffer has at least `length` bytes.
        match unsafe { GetExtendedTcpTable(buffer, &mut length, FALSE, family.into(), class, 0) } {
            NO_ERROR => {
                let first = table[1..].as_ptr().cast::<Row>();
                // SAFETY: The table is a count, and then that many rows, which align as it does.
                return Ok(unsafe { std::slice::from_raw_parts(first, table[0] as usize) }.to_vec());
            }
            // The call has set `length` to what it needs.
            ERROR_INSUFFICIENT_BUFFER => {}
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        }
    }
}

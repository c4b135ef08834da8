//! Finds out who has made a TCP connection on loopback. The kernel's socket table gives the user,
//! and the open files that `/proc` shows give the process.

mod socket_table;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use super::owner::is_this_user;
use super::toolkit_mark::descent_of;
pub use crate::platform::types::Owner;

/// How many processes [`Holders`] keeps.
const REMEMBERED: usize = 8;

/// The processes that have connected lately, newest first. They are tried first, so that an agent's
/// further connections cost no search of the whole machine.
pub struct Holders(Vec<u32>);

impl Holders {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Finds who has made the connection that this process has accepted at `local` from `remote`.
    /// It blocks, and may have to look at every process of the machine.
    pub fn owner_of_connection(&mut self, local: SocketAddr, remote: SocketAddr) -> Owner {
        match socket_table::find(remote, local) {
            Ok(Some(socket)) if is_this_user(socket.user) => {
                let owner = self.owner_of(socket.inode);
                let has_closed = || !matches!(socket_table::find(remote, local), Ok(Some(_)));
                if matches!(owner, Owner::Hidden { .. }) && has_closed() {
                    return Owner::Hidden { may_be_toolkit: true };
                }
                owner
            }
            Ok(Some(socket)) => Owner::OtherUser(socket.user),
            // A table that works has kitbag's own end of the connection, or at least its listener.
            // If it has neither, this system cannot tell.
            Err(_) if socket_table::find(local, remote).is_err() => Owner::Unknown,
            Ok(None) | Err(_) => Owner::Hidden { may_be_toolkit: true },
        }
    }

    /// Finds the owner of a socket that is known to be this user's.
    fn owner_of(&mut self, inode: u32) -> Owner {
        let socket = format!("socket:[{inode}]");
        if let Some(process) = self.0.iter().find(|it| holds(**it, &socket).unwrap_or(false)) {
            return owner_of_process(*process);
        }
        // This host itself makes the connections of its remote toolkits, and of those whose sandbox
        // has a list of hosts.
        match holds(std::process::id(), &socket) {
            Ok(true) => return Owner::OwnToolkit,
            Ok(false) => {}
            Err(_) => return Owner::Hidden { may_be_toolkit: true },
        }
        let mut may_be_toolkit = false;
        for process in processes_newest_first() {
            match holds(process, &socket) {
                Ok(true) => {
                    self.0.insert(0, process);
                    self.0.truncate(REMEMBERED);
                    return owner_of_process(process);
                }
                Ok(false) => {}
                Err(_) => may_be_toolkit |= is_users_toolkit(process),
            }
        }
        Owner::Hidden { may_be_toolkit }
    }
}

fn owner_of_process(process: u32) -> Owner {
    let name = |process: u32| fs::read(format!("/proc/{process}/comm")).ok();
    match descent_of(process) {
        None => Owner::Hidden { may_be_toolkit: true },
        Some(descent) if descent.is_own => Owner::OwnToolkit,
        Some(descent) if descent.is_toolkit => Owner::OtherToolkit,
        // Another kitbag connects only on behalf of one of its toolkits.
        Some(_) if name(process) == name(std::process::id()) => Owner::OtherToolkit,
        Some(_) => Owner::User,
    }
}

fn is_users_toolkit(process: u32) -> bool {
    fs::metadata(format!("/proc/{process}")).is_ok_and(|folder| is_this_user(folder.uid()))
        && descent_of(process).is_some_and(|descent| descent.is_toolkit)
}

fn processes_newest_first() -> Vec<u32> {
    let id_of = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut processes: Vec<_> = entries.filter_map(id_of).collect();
    processes.reverse();
    processes
}

/// Whether the process has `socket` open. It fails if the process's files may not be seen.
fn holds(process: u32, socket: &str) -> io::Result<bool> {
    let descriptors: Vec<_> = fs::read_dir(format!("/proc/{process}/fd"))?.flatten().collect();
    // A new connection tends to have one of the highest numbers.
    for descriptor in descriptors.iter().rev() {
        match fs::read_link(descriptor.path()) {
            Ok(target) if target.as_os_str() == socket => return Ok(true),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}

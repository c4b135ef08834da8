//! Lets a process reach only the hosts that its sandbox lists. That needs neither root, nor
//! namespaces, nor the process's cooperation.
//!
//! The process cannot make a connection by itself. seccomp stops each `connect`, and the broker
//! (`broker.rs`) connects the socket to a relay on loopback instead (`relay.rs`), which opens the
//! real connection (`dial.rs`). kitbag also answers the process's lookups (`dns.rs`). A listed name
//! gets a made-up address, from which the broker can later tell the name (`policy.rs`).
//!
//! All of this runs on one thread for each confined process tree, and the thread ends with that
//! tree.

mod address;
mod broker;
mod connections;
mod context;
mod datagram;
mod dial;
mod dns;
mod greeting;
mod policy;
mod probe;
mod proxy;
mod relay;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, io, thread};

use seccompiler::BpfProgram;
use tokio::process::Command;
use tokio::runtime;
use tokio::task::LocalSet;

use self::broker::Broker;
use self::context::BrokerContext;
use self::policy::HostPolicy;
pub(super) use self::probe::probe;
use self::proxy::Proxies;
use super::refusals::Refusals;
use super::{Access, Confinement, syscalls};
use crate::harness::{Destination, real_path};
use crate::process::kernel::descriptors;
use crate::process::kernel::notify::{self, Interruption, Listener};
use crate::process::stderr::StderrTail;

/// This file is hidden from the process. With it, the process would connect to addresses without
/// looking up their names, and the broker could not tell which host is meant.
pub(super) const HOSTS_FILE: &str = "/etc/hosts";

/// What the new process needs to put itself under its broker.
pub(super) struct BrokerSetup {
    filter: BpfProgram,
    to_broker: UnixStream,
}

impl BrokerSetup {
    /// Puts the calling process under its broker. It only makes system calls, so it can run between
    /// fork and exec.
    pub(super) fn enter(&self) -> io::Result<()> {
        let listener = notify::install(&self.filter, Interruption::Deferred)?;
        descriptors::send(&[listener.as_fd()], &[0], &self.to_broker)
    }
}

/// Starts the broker of the process that `command` is about to spawn.
pub(super) fn start_broker(
    command: &mut Command,
    confinement: &Confinement,
    listed: &[Destination],
    tail: &StderrTail,
) -> io::Result<BrokerSetup> {
    // The proxy's variables are taken from the process, which would be refused if it connected
    // there. The relay uses the proxy in its place.
    let proxies = Proxies::take_from(command);
    // This makes the C library look names up over TCP, which needs fewer stopped system calls than
    // UDP.
    command.env("RES_OPTIONS", "use-vc");

    let filter = syscalls::brokered(confinement).map_err(io::Error::other)?;
    let (to_broker, from_process) = UnixStream::pair()?;
    let listed = listed.to_vec();
    let tail = tail.clone();
    let recent = confinement.refused.clone();
    let reads_hosts_file = reads_hosts_file(confinement);
    thread::Builder::new().name("sandbox".into()).spawn(move || {
        // No listener arrives if the process was never spawned.
        let Ok((mut received, _)) = descriptors::receive(&from_process, &mut [0]) else { return };
        let Some(listener) = received.pop() else { return };
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let hosts_file = if reads_hosts_file { read(HOSTS_FILE) } else { String::new() };
        let policy = HostPolicy::new(listed.clone(), &hosts_file)
            .with_own_name(&read("/proc/sys/kernel/hostname"))
            .with_search_domains(&read("/etc/resolv.conf"));
        let refusals = Refusals::new(listed, tail.clone(), recent);
        let context = BrokerContext { policy: policy.into(), proxies, refusals };
        let serve = async {
            let outcome = async { Broker::new(context)?.serve(Listener::new(listener)?).await };
            if let Err(error) = outcome.await {
                tail.note(&format!("kitbag: the sandbox's relay has stopped: {error}"));
            }
            let _ = tail.log().flush().await;
        };
        match runtime::Builder::new_current_thread().enable_io().enable_time().build() {
            Ok(runtime) => LocalSet::new().block_on(&runtime, serve),
            Err(error) => tail.note(&format!("kitbag: the sandbox has no relay: {error}")),
        }
    })?;
    Ok(BrokerSetup { filter, to_broker })
}

/// Whether the process can read [`HOSTS_FILE`] after all. The file's own grant is dropped, but it
/// may lie in a granted folder.
fn reads_hosts_file(confinement: &Confinement) -> bool {
    let file = real_path(Path::new(HOSTS_FILE));
    let mut readable = confinement.grants.iter().filter(|grant| grant.access != Access::List);
    readable.any(|grant| grant.path != file && file.starts_with(&grant.path))
}

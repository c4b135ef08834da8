//! The sandbox's Landlock ruleset, which limits files, TCP ports and signals.

use std::fs::OpenOptions;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
};
use nix::libc;

use super::hosts::HOSTS_FILE;
use super::{Access, Confinement};
use crate::harness::{Network, real_path};

pub(super) fn ruleset(confinement: &Confinement, abi: ABI) -> io::Result<OwnedFd> {
    let ruleset = build(confinement, abi).map_err(io::Error::other)?;
    ruleset.ok_or_else(|| io::Error::other("Landlock is not available"))
}

fn build(confinement: &Confinement, abi: ABI) -> Result<Option<OwnedFd>, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    let tcp = if confinement.listens {
        AccessNet::ConnectTcp.into()
    } else {
        AccessNet::ConnectTcp | AccessNet::BindTcp
    };
    if confinement.restricts_ports() {
        ruleset = ruleset.handle_access(tcp)?;
    }
    let lists_hosts = matches!(confinement.network, Network::Hosts(_));
    // With a list of hosts, only the broker connects. seccomp enforces that, and this rule backs it
    // up.
    if lists_hosts && abi >= ABI::V4 {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }

    let mut ruleset = ruleset.create()?;
    if let Network::Ports(ports) = &confinement.network {
        for &port in ports {
            ruleset = ruleset.add_rule(NetPort::new(port, tcp))?;
        }
    }
    let hidden = if lists_hosts { Some(real_path(Path::new(HOSTS_FILE))) } else { None };
    let grants = confinement.grants.iter().filter(|grant| hidden.as_ref() != Some(&grant.path));
    // A granted path that now goes through a symbolic link is skipped, since an earlier process of
    // this toolkit may have put the link there.
    for grant in grants.filter(|grant| real_path(&grant.path) == grant.path) {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW);
        // What has vanished since it was granted needs no rule.
        let Ok(file) = options.open(&grant.path) else { continue };
        let mut access = match grant.access {
            Access::List => AccessFs::ReadDir.into(),
            Access::Read => AccessFs::from_read(abi),
            Access::Write => AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        };
        if !file.metadata().is_ok_and(|metadata| metadata.is_dir()) {
            access &= AccessFs::from_file(abi);
        }
        if !access.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    Ok(ruleset.into())
}

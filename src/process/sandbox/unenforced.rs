//! What a toolkit's sandbox asks for that this system cannot enforce.

use std::fmt;

use super::{Confinement, host_support, support};
use crate::harness::{Network, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unenforced {
    /// There is no sandbox here, for this reason.
    Everything(&'static str),
    Ports,
    /// Connections cannot be checked against a list of hosts here, for this reason.
    Hosts(&'static str),
}

impl Unenforced {
    pub fn of(spec: &Spec) -> Option<Self> {
        let wanted = Confinement::asked_by(spec)?;
        match support() {
            Err(reason) => Some(Self::Everything(reason)),
            Ok(_) if matches!(wanted.network, Network::Hosts(_)) => {
                host_support().err().map(Self::Hosts)
            }
            Ok(support) if wanted.restricts_ports() && !support.ports => Some(Self::Ports),
            Ok(_) => None,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Everything(reason) | Self::Hosts(reason) => reason,
            Self::Ports => "limiting TCP ports needs Linux 6.7",
        }
    }
}

impl fmt::Display for Unenforced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Everything(_) => "its sandbox is",
            Self::Ports => "its sandbox's ports are",
            Self::Hosts(_) => "its sandbox's hosts are",
        };
        write!(f, "{what} not enforced: {}", self.reason())
    }
}

//! Confines a process to the files, ports and hosts that it was granted.

mod granted_files;
mod grants;
mod hint;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod linux;
mod refusals;
#[cfg(target_os = "linux")]
mod rules;
#[cfg(target_os = "linux")]
mod syscalls;
mod system;
mod unenforced;

use std::path::PathBuf;
use std::sync::Arc;

pub use granted_files::GrantedFiles;
pub use grants::{Access, Grant, Grants};
#[cfg(target_os = "linux")]
pub(super) use linux::confine;
#[cfg(target_os = "linux")]
pub use linux::{host_support, support};
pub use refusals::{
    RecentRefusals, allowing_command, describe_refusals, refusal_warning, refused_hosts,
};
pub use unenforced::Unenforced;

use crate::harness::{Network, Spec};

/// All that a confined process may use.
#[derive(Clone, Debug)]
pub struct Confinement {
    /// The toolkit whose `sandbox` this is. An installer has none, since it takes no grants.
    toolkit: Option<String>,
    pub grants: Vec<Grant>,
    /// The folder that a toolkit gets in place of the user's home folder.
    pub home: Option<PathBuf>,
    pub network: Network,
    /// Whether the toolkit is reached at an address, and so may listen on any port.
    pub listens: bool,
    /// Whether the process is kept from leaving its process group, so that nothing that it starts
    /// can outlive it.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
    pub keeps_group: bool,
    pub files: Arc<GrantedFiles>,
    pub refused: Arc<RecentRefusals>,
}

impl Confinement {
    /// The confinement that a toolkit's `sandbox` asks for, with no grants yet.
    pub fn asked_by(spec: &Spec) -> Option<Self> {
        let sandbox = spec.sandbox.as_ref()?;
        let listed = sandbox.read.iter().chain(&sandbox.write).cloned().collect();
        Some(Self {
            toolkit: Some(spec.name.clone()),
            grants: Vec::new(),
            home: None,
            network: sandbox.network.clone(),
            listens: spec.remote.is_some(),
            keeps_group: false,
            files: Arc::new(GrantedFiles::new(listed)),
            refused: Arc::default(),
        })
    }

    pub fn of_installer(grants: Vec<Grant>) -> Self {
        Self {
            toolkit: None,
            grants,
            home: None,
            network: Network::Any,
            listens: false,
            keeps_group: true,
            files: Arc::default(),
            refused: Arc::default(),
        }
    }

    /// Whether this needs Landlock's rules for TCP ports. "No network" needs none, unless the
    /// process must have sockets in order to listen.
    pub fn restricts_ports(&self) -> bool {
        match self.network {
            Network::None => self.listens,
            Network::Any | Network::Hosts(_) => false,
            Network::Ports(_) => true,
        }
    }
}

/// What this system can enforce beyond the rules for files and "no network".
#[derive(Clone, Copy, Debug)]
pub struct Support {
    pub ports: bool,
}

#[cfg(not(target_os = "linux"))]
const ONLY_LINUX: &str = if cfg!(target_os = "macos") {
    "kitbag has no sandbox on macOS yet"
} else {
    "kitbag has a sandbox only on Linux"
};

/// Always fails, with the reason why there is no sandbox on this system.
#[cfg(not(target_os = "linux"))]
pub fn support() -> Result<Support, &'static str> {
    Err(ONLY_LINUX)
}

#[cfg(not(target_os = "linux"))]
pub fn host_support() -> Result<(), &'static str> {
    Err(ONLY_LINUX)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn confine(
    _: &mut tokio::process::Command,
    _: &Confinement,
    _: &super::stderr::StderrTail,
) -> std::io::Result<()> {
    Err(std::io::Error::other(ONLY_LINUX))
}

//! Which operating system this is, for data that other programs keep for each system.

/// An operating system that kitbag runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

impl System {
    /// The system that this build is for. Any Unix other than macOS counts as Linux.
    pub const CURRENT: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    /// The system's name in Node's `process.platform`, which npm's and MCPB's manifests also use.
    pub const fn node_name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::MacOs => "darwin",
            Self::Windows => "win32",
        }
    }
}

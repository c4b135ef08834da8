//! What isolation needs to know of a toolkit, and of each process that is started for it.

use std::path::{Path, PathBuf};

use crate::harness::Location;
use crate::process::sandbox::Grant;

/// What one toolkit's server, or one of its installers, has to itself.
#[derive(Clone, Debug, Default)]
pub struct Own {
    /// The harness that declares the toolkit. A package that is being added has none yet.
    pub harness: Option<Location>,
    /// The toolkit's folder and any copies of it. The process may change everything in them except
    /// `toolkit.json`.
    pub folders: Vec<PathBuf>,
    /// The toolkit's installs, and any other places inside kitbag's own folders that it needs.
    pub installs: Vec<PathBuf>,
    /// The toolkit's `envFile`s. Hiding them would protect nothing, since it is given their values.
    pub env_files: Vec<PathBuf>,
    /// An installer sees none of the toolkit's secrets, and writes nothing beside the settings.
    pub is_installer: bool,
}

/// A process that is about to be spawned.
pub struct Start<'a> {
    pub program: &'a Path,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only mounts can cover it"))]
    pub working_dir: &'a Path,
    /// What its sandbox grants, if it has one.
    pub grants: Option<&'a [Grant]>,
}

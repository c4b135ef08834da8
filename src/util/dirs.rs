//! Where kitbag keeps its own files.

use std::io;
use std::path::PathBuf;

use super::files::{create_private_dir, home_folder};
use crate::platform::paths;
pub use crate::platform::paths::folder_in;

/// kitbag's folders, which follow the system's conventions. They need not exist yet.
#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    /// The core harness, unless `--core` names another.
    pub core: PathBuf,
    /// Holds what must not be lost, such as trust records, tokens, logs and servers' data.
    pub state: PathBuf,
    /// Holds what can be made again, such as toolkits' cached lists.
    pub cache: PathBuf,
    /// The folders that can hold control sockets, best first.
    pub sockets: Vec<PathBuf>,
}

impl Dirs {
    pub fn from_env() -> Self {
        let home = home_folder();
        let state = paths::state_folder(&home);
        Self {
            core: paths::data_home(&home).join("ciri"),
            cache: paths::cache_folder(&home),
            sockets: paths::socket_folders(&state),
            state,
            home,
        }
    }

    /// Makes the folders before a packaged client can start kitbag. If that kitbag made them, it
    /// would get folders of its own, which no command in a terminal sees.
    pub fn make_for_packaged_clients(&self) -> io::Result<()> {
        if paths::HAS_PACKAGED_APPLICATIONS {
            create_private_dir(&self.core)?;
            create_private_dir(&self.state)?;
        }
        Ok(())
    }
}

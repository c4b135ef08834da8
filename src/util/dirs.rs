//! Where kitbag keeps its own files.

use std::env;
use std::path::PathBuf;

/// The folders that follow from the XDG variables. None need exist yet.
#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    /// The core harness, unless `--core` names another.
    pub core: PathBuf,
    /// Logs, trust and tokens.
    pub state: PathBuf,
    /// Catalogues and Python environments.
    pub cache: PathBuf,
    /// The folders that can hold control sockets, best first.
    pub sockets: Vec<PathBuf>,
}

impl Dirs {
    pub fn from_env() -> Self {
        let home = env::home_dir().unwrap_or_else(|| PathBuf::from("/"));
        let under = |name, default| folder_in(name).unwrap_or_else(|| home.join(default));
        // Not `$TMPDIR`: an agent's child and the user's shell often differ in it, and must meet.
        let temporary = PathBuf::from(format!("/tmp/kitbag-{}", nix::unistd::geteuid()));
        let state = under("XDG_STATE_HOME", ".local/state").join("kitbag");
        let sockets = match folder_in("XDG_RUNTIME_DIR") {
            Some(runtime) => vec![runtime.join("kitbag"), state.join("sockets"), temporary],
            None => vec![temporary, state.join("sockets")],
        };
        Self {
            core: under("XDG_DATA_HOME", ".local/share").join("ciri"),
            cache: under("XDG_CACHE_HOME", ".cache").join("kitbag"),
            state,
            sockets,
            home,
        }
    }
}

/// The XDG specification has empty and relative values ignored.
pub fn folder_in(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

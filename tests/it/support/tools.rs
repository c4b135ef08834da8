//! Programs and packages that the tests need, installed under `target/tmp` at their first use.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use super::{Run, repository};

/// The folder of a tool that `scripts/fetch_tools.py` knows, which installs it if need be.
pub fn fetch(name: &str) -> PathBuf {
    let mut script = Command::new(python());
    script.arg(repository().join("scripts/fetch_tools.py"));
    script.args([env!("CARGO_TARGET_TMPDIR"), name]);
    // A download may take longer than `run` waits for a command.
    let output = script.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// A download cache that all worlds share.
pub fn cache(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cache-{name}"));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// The interpreter itself, past any version manager's slow shim. `KITBAG_TEST_PYTHON` may name it.
pub fn python() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        let program = "import sys; print(sys.executable)";
        let python = env::var_os("KITBAG_TEST_PYTHON").unwrap_or("python3".into());
        Command::new(python).args(["-c", program]).run().ok().stdout.trim().into()
    });
    &PYTHON
}

/// A folder with `python3`, `uv` and `uvx`.
fn bin() -> &'static Path {
    static BIN: LazyLock<PathBuf> = LazyLock::new(|| fetch("bin"));
    &BIN
}

/// A world's `PATH`. It begins with the other releases of npm and uv that `KITBAG_INSTALLERS` names.
pub fn path() -> &'static OsStr {
    static PATH: LazyLock<OsString> = LazyLock::new(|| {
        let chosen = env::var("KITBAG_INSTALLERS").unwrap_or_default();
        let mut folders: Vec<_> =
            chosen.split_whitespace().map(|it| fetch(it).join("bin")).collect();
        folders.push(bin().into());
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        env::join_paths(folders).unwrap()
    });
    &PATH
}

/// An interpreter that has FastMCP and the official SDK.
pub fn sdk_python() -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| fetch("sdk-python"));
    FOLDER.join("bin/python")
}

/// A folder whose `node_modules` has the official SDKs and `server-everything`.
pub fn sdk_node() -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| fetch("sdk-node"));
    FOLDER.clone()
}

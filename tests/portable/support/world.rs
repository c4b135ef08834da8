//! A scratch home and project, with nothing of the user's but the way to runtimes and packages.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::output::Output;

/// A relative path given to any method starts at the project's root.
pub struct World {
    pub home: PathBuf,
    /// The working directory of every command. It has an empty `.ciri/`, and a space in its name.
    pub project: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<OsString, OsString>,
    scratch: TempDir,
}

impl World {
    pub fn new() -> Self {
        // On macOS, `$TMPDIR` is too long for a socket's path.
        let parent = if cfg!(windows) { env::temp_dir() } else { real_path("/tmp".as_ref()) };
        let scratch = tempfile::Builder::new().prefix("kb").tempdir_in(parent).unwrap();
        let root = real_path(scratch.path());
        let home = root.join("home");
        let project = root.join("my project");
        fs::create_dir_all(project.join(".ciri")).unwrap();
        let env = env::vars_os().filter(|(name, _)| is_passed_on(name)).collect();
        let mut world = Self { home: home.clone(), project, env, scratch };

        let folders = if cfg!(windows) {
            vec![
                ("USERPROFILE", home.clone()),
                ("APPDATA", home.join(r"AppData\Roaming")),
                ("LOCALAPPDATA", home.join(r"AppData\Local")),
                ("TEMP", root.join("tmp")),
                ("TMP", root.join("tmp")),
            ]
        } else {
            vec![("HOME", home), ("XDG_RUNTIME_DIR", root.join("run"))]
        };
        for (name, folder) in folders {
            fs::create_dir_all(&folder).unwrap();
            world.set_env(name, folder);
        }
        world.set_env("PATH", &*PATH);
        world.set_env("npm_config_prefer_offline", "true");
        world.set_env("npm_config_cache", shared_folder().join("cache-npm"));
        world.set_env("UV_CACHE_DIR", shared_folder().join("cache-uv"));
        // The user's own settings may name the only registry that can be reached.
        let npmrc = env::home_dir().unwrap().join(".npmrc");
        if npmrc.exists() {
            fs::copy(npmrc, world.home.join(".npmrc")).unwrap();
        }
        world
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    /// The absolute path, with the system's own separators.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.join(path).components().collect()
    }

    /// Writes a whole file at once, by renaming, and makes its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = self.scratch.path().join("draft");
        fs::write(&draft, content).unwrap();
        // Windows may refuse for as long as another program is reading the file.
        super::wait_until("the file to be replaced", || fs::rename(&draft, &path).is_ok());
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Writes the project's `settings.json`.
    pub fn settings(&self, settings: Value) {
        self.write(".ciri/settings.json", format!("{settings:#}\n"));
    }

    /// Any program, run in this world.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project);
        command
    }

    /// `kitbag --project PROJECT ARGS`, which trusts the project.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(path::absolute(env!("CARGO_BIN_EXE_kitbag")).unwrap());
        command.arg("--project").arg(&self.project).args(args);
        command
    }

    /// Runs [`Self::command`] to its end.
    #[track_caller]
    pub fn kitbag(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// The row of `status --json` with this name, or null.
    #[track_caller]
    pub fn status(&self, toolkit: &str) -> Value {
        let status = self.kitbag(&["status", "--json"]).json();
        let rows = status["toolkits"].as_array().unwrap();
        rows.iter().find(|row| row["name"] == toolkit).cloned().unwrap_or_default()
    }
}

/// The `PATH` of every world. On Windows, uv has to be on it already.
static PATH: LazyLock<OsString> = LazyLock::new(|| {
    let own = env::var_os("PATH").unwrap();
    if cfg!(windows) {
        return own;
    }
    let mut fetch = Command::new("python3");
    fetch.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/fetch_tools.py"));
    let tools = Output::of(fetch.arg(shared_folder()).arg("bin")).ok().stdout;
    env::join_paths([tools.trim_end().into()].into_iter().chain(env::split_paths(&own))).unwrap()
});

/// The folder of the tools and download caches that all worlds share.
fn shared_folder() -> PathBuf {
    path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The path without links or short names, and without the prefix `\\?\` of Windows.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap().to_str().unwrap().trim_start_matches(r"\\?\").into()
}

fn is_passed_on(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    let of_windows = ["SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE"];
    ["PIP_INDEX", "UV_", "NPM_CONFIG_REG", "SSL_CERT_"].iter().any(|it| name.starts_with(it))
        || ["_PROXY", "_CA_BUNDLE", "_CA_CERTS"].iter().any(|end| name.ends_with(end))
        || ["LANG", "USER", "USERNAME"].contains(&&*name)
        || of_windows.contains(&&*name)
}

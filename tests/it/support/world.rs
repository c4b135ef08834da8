//! A scratch home and project, with nothing of the user's but the way to runtimes and packages.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Output, Run, Value, tools, wait_for};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn fixture(path: &str) -> PathBuf {
    repository().join("tests/fixtures").join(path)
}

/// A file of the outside data sets. A test that reads one is `#[ignore]`d.
pub fn shared(path: &str) -> PathBuf {
    repository().join("../shared/data").join(path)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A relative path given to any method starts at the project's root.
pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    /// The working directory of every command.
    pub project: PathBuf,
    /// The core harness, which does not exist until something is written there.
    pub core: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<OsString, OsString>,
    _scratch: TempDir,
}

impl World {
    /// A world whose project has an empty `.ciri/`.
    pub fn new() -> Self {
        let world = Self::without_harness();
        fs::create_dir(world.path(".ciri")).unwrap();
        world
    }

    pub fn without_harness() -> Self {
        // Not `$TMPDIR`, which on macOS is too long for a socket's path.
        let scratch = tempfile::Builder::new().prefix("kb").tempdir_in("/tmp").unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, project) = (root.join("home"), root.join("project"));
        for folder in ["home/.cache", "home/.config", "project", "run", "journals"] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(root.join(folder)).unwrap();
        }
        let core = home.join(".local/share/ciri");
        let env = env::vars_os().filter(|(name, _)| reaches_packages(name)).collect();
        let mut world = Self { root, home, project, core, env, _scratch: scratch };
        world.set_env("HOME", world.home.clone());
        world.set_env("XDG_RUNTIME_DIR", world.root.join("run"));
        world.borrow_toolchains();
        world
    }

    fn borrow_toolchains(&mut self) {
        let real_home = env::home_dir().unwrap();
        self.set_env("PATH", tools::path());
        self.set_env("npm_config_prefer_offline", "true");
        for (name, default) in
            [("PYENV_ROOT", ".pyenv"), ("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")]
        {
            self.set_env(name, env::var_os(name).unwrap_or_else(|| real_home.join(default).into()));
        }
        for (link, cache) in [(".cache/uv", "uv"), (".cache/pip", "pip"), (".npm", "npm")] {
            symlink(tools::cache(cache), self.home.join(link)).unwrap();
        }
        for settings in [".npmrc", ".config/pip", ".config/uv"] {
            if real_home.join(settings).exists() {
                symlink(real_home.join(settings), self.home.join(settings)).unwrap();
            }
        }
    }

    /// Puts another release of npm or uv, from `scripts/fetch_tools.py`, first on the `PATH`.
    pub fn use_tool(&mut self, name: &str) {
        let folder = tools::fetch(name).join("bin");
        let path = format!("{}:{}", folder.display(), self.env[OsStr::new("PATH")].display());
        self.set_env("PATH", path);
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.join(path)
    }

    /// The folder of a project toolkit.
    pub fn toolkit(&self, name: &str) -> PathBuf {
        self.path(".ciri/toolkits").join(name)
    }

    /// Writes a whole file at once, by renaming, and makes its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = self.root.join(format!("draft-{:?}", std::thread::current().id()));
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, path: impl AsRef<Path>, old: &str, new: &str) {
        let content = self.read(&path);
        super::assert_contains(&content, old);
        self.write(path, content.replace(old, new));
    }

    /// Writes the project's `settings.json`.
    pub fn settings(&self, settings: Value) {
        self.write(".ciri/settings.json", format!("{settings:#}\n"));
    }

    /// Copies `tests/fixtures/SOURCE` to the project toolkit `name`.
    pub fn copy_fixture(&self, source: &str, name: &str) -> PathBuf {
        self.copy_folder(&fixture(source), &self.toolkit(name));
        self.toolkit(name)
    }

    pub fn copy_folder(&self, from: &Path, to: &Path) {
        for file in files_under(from) {
            self.write(to.join(file.strip_prefix(from).unwrap()), fs::read(&file).unwrap());
        }
    }

    /// Any program, run in this world.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project);
        command
    }

    /// `kitbag ARGS`, which has to find the project, and so does not trust it.
    pub fn bare(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_kitbag"));
        command.args(args);
        command
    }

    /// `kitbag --project PROJECT ARGS`, which trusts the project.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare(&["--project"]);
        command.arg(&self.project).args(args);
        command
    }

    /// Runs [`Self::command`] to its end.
    pub fn kitbag(&self, args: &[&str]) -> Output {
        self.command(args).run()
    }

    /// The first row of `status --json` with this name, or null.
    pub fn status(&self, toolkit: &str) -> Value {
        let status = self.kitbag(&["status", "--json"]).json();
        let rows = status["toolkits"].as_array().unwrap();
        rows.iter().find(|row| row["name"] == toolkit).cloned().unwrap_or_default()
    }

    /// Waits until the running host is installing and starting nothing.
    #[track_caller]
    pub fn settle(&self) {
        super::wait_until("every toolkit to settle", || {
            let status = self.kitbag(&["status", "--json"]).json();
            let busy = |row: &Value| row["state"] == "installing" || row["state"] == "starting";
            !status["toolkits"].as_array().unwrap().iter().any(busy)
        });
    }

    #[track_caller]
    pub fn wait_for_state(&self, toolkit: &str, state: &str) -> Value {
        self.wait_for_status(toolkit, state, |row| row["state"] == state)
    }

    #[track_caller]
    pub fn wait_for_error(&self, toolkit: &str, part: &str) -> Value {
        let has_it = |row: &Value| row["error"].as_str().is_some_and(|error| error.contains(part));
        self.wait_for_status(toolkit, part, has_it)
    }

    #[track_caller]
    fn wait_for_status(&self, toolkit: &str, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        wait_for(&format!("{what:?} in the status of `{toolkit}`"), || {
            let row = self.status(toolkit);
            if row != last {
                println!("status: {row}");
                last = row.clone();
            }
            Some(row).filter(&is_it)
        })
    }
}

/// A shared host is nobody's child, and would linger once its settings are gone.
impl Drop for World {
    fn drop(&mut self) {
        if fs::read_dir(self.root.join("run/kitbag")).is_ok_and(|mut it| it.next().is_some()) {
            _ = self.command(&["stop"]).output();
        }
    }
}

fn reaches_packages(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    ["PIP_", "UV_", "NPM_CONFIG_", "SSL_CERT_"].iter().any(|start| name.starts_with(start))
        || ["_PROXY", "_CA_BUNDLE", "_CA_CERTS"].iter().any(|end| name.ends_with(end))
        || ["LANG", "USER", "PYENV_VERSION", "RUSTUP_TOOLCHAIN"].contains(&&*name)
}

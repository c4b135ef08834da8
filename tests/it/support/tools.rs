//! Programs and packages that the tests need, set up under `target/tmp` at their first use.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, fixture};

const UV: &str = "uv==0.13.15";

/// Makes `target/tmp/NAME` once for each `recipe`, however many tests and processes ask.
pub fn set_up(name: &str, recipe: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = folder.join(".made");
    let recipe = format!("{}\n{recipe}", folder.display());
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        make(&folder);
        fs::write(stamp, recipe).unwrap();
    }
    folder
}

/// A download cache that all worlds share.
pub fn cache(name: &str) -> PathBuf {
    set_up(&format!("cache-{name}"), "", |_| {})
}

/// The interpreter itself, past any version manager's slow shim.
pub fn python() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| ask_python("sys.executable").into());
    &PYTHON
}

fn ask_python(expression: &str) -> String {
    let program = format!("import shutil, sys; print({expression})");
    Command::new("python3").args(["-c", &program]).run().ok().stdout.trim().into()
}

/// A folder with `python3`, `uv` and `uvx`, which stands first on a world's `PATH`.
pub fn bin() -> &'static Path {
    static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
        let found = ask_python("shutil.which('uv') or ''");
        set_up("bin", &format!("{} {found} {UV}", python().display()), |bin| {
            let uv = if found.is_empty() { install_uv(&bin.join("venv")) } else { found.into() };
            symlink(python(), bin.join("python3")).unwrap();
            symlink(uv.with_file_name("uvx"), bin.join("uvx")).unwrap();
            symlink(uv, bin.join("uv")).unwrap();
        })
    });
    &BIN
}

fn install_uv(venv: &Path) -> PathBuf {
    Command::new(python()).args(["-m", "venv"]).arg(venv).run().ok();
    Command::new(venv.join("bin/pip")).args(["install", "--quiet", UV]).run().ok();
    venv.join("bin/uv")
}

/// An interpreter that has FastMCP and the official SDK.
pub fn sdk_python() -> PathBuf {
    let requirements = fixture("clients/requirements.txt");
    let venv = set_up("sdk-python", &fs::read_to_string(&requirements).unwrap(), |venv| {
        let uv = |args: &[&str], path: &Path| {
            let mut command = Command::new(bin().join("uv"));
            command.env("UV_CACHE_DIR", cache("uv")).env("VIRTUAL_ENV", venv);
            command.args(args).arg(path).current_dir(venv).run().ok();
        };
        uv(&["venv", "--no-project", ".", "--python"], python());
        uv(&["pip", "install", "--compile-bytecode", "-r"], &requirements);
    });
    venv.join("bin/python")
}

/// A folder whose `node_modules` has the official SDKs and `server-everything`.
pub fn sdk_node() -> PathBuf {
    let files = ["package.json", "client.mjs"]
        .map(|name| (name, fs::read_to_string(fixture("clients").join(name)).unwrap()));
    set_up("sdk-node", &format!("{files:?}"), |folder| {
        for (name, content) in &files {
            fs::write(folder.join(name), content).unwrap();
        }
        let mut npm = Command::new("npm");
        npm.args(["install", "--prefer-offline", "--no-audit", "--cache"]).arg(cache("npm"));
        npm.current_dir(folder).run().ok();
    })
}

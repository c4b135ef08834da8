use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::support::*;

const MAKE_WHEEL: &str = r#"
import sys, zipfile
folder, name, version, source = sys.argv[1:]
with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr(f"{name}.py", source)
    for file, text in {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:run\n",
        "RECORD": f"{name}.py,,\n",
    }.items():
        wheel.writestr(f"{name}-{version}.dist-info/{file}", text)
"#;

/// Written for version 1 of the SDK, and never calls `run()`.
const OLD_SERVER: &str = r#"
from importlib.metadata import version
from mcp.server.fastmcp import FastMCP

server = FastMCP("old")

@server.tool()
def sdk() -> str:
    return version("mcp")
"#;

impl World {
    pub(super) fn wheels(&self) -> PathBuf {
        fs::create_dir_all(self.root.join("wheels")).unwrap();
        self.root.join("wheels")
    }

    pub(super) fn wheel(&self, name: &str, version: &str, source: &str) {
        let mut python = self.program(tools::python());
        python.args(["-c", MAKE_WHEEL]).arg(self.wheels()).args([name, version, source]).run().ok();
    }

    /// Its only packages are `dep` 1.0 and 2.0, and `other` 1.0.
    fn with_local_index() -> Self {
        let mut world = Self::new();
        for (name, version) in [("dep", "1.0"), ("dep", "2.0"), ("other", "1.0")] {
            world.wheel(name, version, &format!("VERSION = {version:?}"));
        }
        let settings = world
            .write("../uv.toml", format!("no-index = true\nfind-links = [{:?}]", world.wheels()));
        world.set_env("UV_CONFIG_FILE", settings);
        world.set_env("UV_PYTHON_DOWNLOADS", "never");
        world.set_env("PIP_NO_INDEX", "1");
        world.set_env("PIP_FIND_LINKS", world.wheels());
        world
    }

    fn without_uv(mut self) -> Self {
        let bin = self.root.join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(tools::python(), bin.join("python3")).unwrap();
        self.set_env("PATH", bin);
        self
    }

    /// A scripted server at `file` of toolkit `a` that runs `code`, and has `shown` as its argument.
    fn python_server(&self, file: &str, code: &str, shown: &str) {
        let source = scripted_source(&json!({}));
        self.put(file, &format!("import sys\n{code}\nsys.argv.append({shown})\n{source}"));
    }

    fn pyproject(&self, version: &str, dependencies: &[&str]) {
        let project = format!("[project]\nname = 'a'\nversion = '{version}'\n");
        self.put("pyproject.toml", &format!("{project}dependencies = {dependencies:?}\n"));
    }

    fn put(&self, file: &str, content: &str) {
        self.write(self.toolkit("a").join(file), content);
    }

    #[track_caller]
    fn shown(&self) -> String {
        let me: Value = serde_json::from_str(&self.answer_of("a__whoami")).unwrap();
        me["args"][0].as_str().unwrap().into()
    }
}

fn uv_lock(own_version: &str, name: &str, version: &str) -> String {
    format!(
        "version = 1\n[[package]]\nname = 'a'\nversion = '{own_version}'\nsource = {{ virtual = '.' }}\n\
         [[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = 'index' }}\n"
    )
}

fn depending_on_dep() -> World {
    let world = World::with_local_index();
    world.python_server("server.py", "import dep", "dep.VERSION");
    world.pyproject("1.0.0", &["dep"]);
    world
}

#[test]
fn only_a_change_of_dependencies_runs_an_installer_again() {
    let mut world = depending_on_dep();
    world.put("uv.lock", &uv_lock("1.0.0", "dep", "1.0"));
    assert_eq!(world.shown(), "1.0");

    world.wrap("uv", "echo the network is down; exit 1");
    world.pyproject("1.0.1", &["dep"]);
    world.put("uv.lock", &uv_lock("1.0.1", "dep", "1.0"));
    world.python_server("server.py", "from importlib.metadata import version", "version('a')");
    assert_eq!(world.shown(), "1.0.1");
    assert_eq!(world.times("a", "installing"), 1);

    world.pyproject("1.0.1", &["dep", "other"]);
    assert_contains(world.sync_failure(), "the network is down");
}

fn a_stale_lock_gives_up_only_the_pins_in_the_way(world: World) {
    world.python_server("server.py", "import dep, other", "dep.VERSION + ' ' + other.VERSION");
    world.pyproject("2.0.0", &["dep", "other>=1"]);
    let stale = "[[package]]\nname = 'other'\nversion = '0.5'\nsource = { registry = 'index' }\n";
    let lock = uv_lock("1.0.0", "dep", "1.0") + stale;
    world.put("uv.lock", &lock);
    world.put(".python-version", "3.99\n");
    assert_eq!(world.shown(), "1.0 1.0");
    assert_eq!(world.read(world.toolkit("a").join("uv.lock")), lock);
    assert_eq!(super::files_in(&world.toolkit("a")).len(), 4);
}

#[test]
fn uv_installs_past_a_stale_lock_and_an_unobtainable_python() {
    a_stale_lock_gives_up_only_the_pins_in_the_way(World::with_local_index());
}

#[test]
fn pip_installs_past_a_stale_lock_and_an_unobtainable_python() {
    a_stale_lock_gives_up_only_the_pins_in_the_way(World::with_local_index().without_uv());
}

#[test]
fn a_lock_with_a_merge_conflict_is_named_instead_of_ignored() {
    let world = depending_on_dep();
    world.put("uv.lock", &format!("<<<<<<< HEAD\n{}", uv_lock("1.0.0", "dep", "1.0")));
    assert_contains(world.sync_failure(), "uv.lock is not valid TOML");
}

#[test]
fn code_for_mcp_1_is_served_under_its_lock_and_gets_a_hint_without() {
    let world = World::new();
    world.put("server.py", OLD_SERVER);
    world.pyproject("1.0.0", &["mcp>=1.0"]);
    assert_contains(world.sync_failure(), "add `mcp<2` to its dependencies");
    world.put("uv.lock", &uv_lock("1.0.0", "mcp", "1.28.1"));
    assert_eq!(world.answer_of("a__sdk"), "1.28.1");
}

#[test]
fn each_way_of_declaring_dependencies_is_read() {
    let poetry =
        "[tool.poetry]\nname = 'a'\n[tool.poetry.dependencies]\npython = '^3.9'\ndep = '^1.0'";
    let dynamic = "[project]\nname = 'a'\ndynamic = ['version']\ndependencies = ['dep<2']";
    for (files, header) in [
        (&[("pyproject.toml", poetry)][..], ""),
        (&[("pyproject.toml", dynamic), ("requirements.txt", "dep==2.0")], ""),
        (&[("requirements.txt", "\u{feff}-r base/a.txt\r\n"), ("base/a.txt", "dep==1.0")], ""),
        (
            &[
                ("pyproject.toml", "[tool.ruff]"),
                ("requirements.txt", "dep\n-c c.txt"),
                ("c.txt", "dep<2"),
            ],
            "",
        ),
        (&[], "# /// script\n# dependencies = ['dep==1.0']\n# ///\n"),
    ] {
        let world = World::with_local_index();
        files.iter().for_each(|(file, content)| world.put(file, content));
        world.python_server("server.py", &format!("{header}import dep"), "dep.VERSION");
        assert_eq!(world.shown(), "1.0", "{files:?}");
    }
}

#[test]
fn an_entry_finds_its_own_modules_however_it_imports_them() {
    for (entry, module, import) in [
        ("src/main.py", "src/own.py", "from . import own"),
        ("src/main.py", "src/own.py", "from src import own"),
        ("src/main.py", "src/own.py", "import own"),
        ("server.py", "own.py", "from . import own"),
        ("server.py", "src/own/__init__.py", "import own"),
        ("src/package/__main__.py", "src/package/own.py", "from package import own"),
    ] {
        let world = World::with_local_index();
        world.put("requirements.txt", "");
        world.put(module, "NAME = 'found'");
        world.python_server(entry, import, "own.NAME + __name__");
        assert_eq!(world.shown(), "found__main__", "{entry}: {import}");
    }
}

#[test]
fn a_script_runs_even_if_the_project_does_not_build_or_has_a_placeholder_main() {
    let world = World::with_local_index();
    world.put(
        "pyproject.toml",
        "[project]\nname = 'a'\nversion = '1'\n[project.scripts]\na = 'package.cli:run'",
    );
    world.put("src/package/__init__.py", "");
    world.put("src/package/cli.py", "async def run():\n    from . import server");
    world.python_server("src/package/server.py", "", "__name__");
    assert_eq!(world.shown(), "package.server");
    world.put("main.py", "if __name__ == '__main__':\n    print('Hello from a!')");
    assert_eq!(world.shown(), "package.server");
}

#[test]
fn a_command_in_a_python_folder_runs_in_its_environment() {
    let world = depending_on_dep();
    world.put("toolkit.json", r#"{"command": "python", "args": ["server.py"]}"#);
    assert_eq!(world.shown(), "2.0");
}

#[test]
fn a_silent_exit_a_missing_module_and_a_missing_python_get_hints() {
    let world = World::with_local_index();
    world.put("requirements.txt", "");
    world.put("server.py", "pass");
    assert_contains(world.sync_failure(), "ended without serving MCP");
    world.put("server.py", "import absent");
    world.put("pyproject.toml", "[project]\nname = 'a'\nrequires-python = '>=3.99'");
    let error = world.sync_failure();
    assert_contains(&error, "add the package that provides `absent`");
    assert_lacks(&error, "launch.py");
    assert_contains(&error, "asks for Python >=3.99");
}

#[test]
fn an_install_that_was_killed_halfway_is_ended_and_never_used() {
    let mut world = depending_on_dep();
    let (gate, installer) = (world.root.join("gates/uv"), world.root.join("installer"));
    let stall = format!("echo $$ > {0}.new; mv {0}.new {0}; exec sleep 100", installer.display());
    world.wrap(
        "uv",
        &format!("[ $1 = venv -o -e {} ] && exec $REAL \"$@\"\n{stall}", gate.display()),
    );
    let host = Process::spawn(&mut world.command(&["sync"]));
    wait_until("the installer to run", || installer.exists());
    host.signal(Signal::SIGKILL);
    host.wait();

    world.open_gate("uv");
    assert_eq!(world.shown(), "2.0");
    assert_eq!(world.environments().len(), 1);
    let installer = world.read(installer).trim().parse().unwrap();
    wait_until("the installer to end", || !process::is_alive(installer));
}

#[test]
fn of_two_hosts_one_installs_and_the_other_waits() {
    let mut world = depending_on_dep();
    let gate = world.root.join("gates/uv");
    world.wrap(
        "uv",
        &format!("until [ -e {} ]; do sleep 0.1; done; exec $REAL \"$@\"", gate.display()),
    );
    let clients = [world.serve(Era::Legacy), world.serve(Era::Legacy)];
    wait_until("one host to wait", || world.times("a", "waiting") == 1);
    world.open_gate("uv");
    for client in clients {
        assert_eq!(client.whoami("a")["args"], json!(["2.0"]));
    }
    assert_eq!(world.times("a", "installing"), 1);
}

#[test]
fn installers_and_toolkits_get_the_proxy_and_certificates_but_not_the_virtual_env() {
    let mut world = depending_on_dep();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", proxy.local_addr().unwrap());
    let (authority, seen) = (world.write("ca.pem", ""), world.root.join("seen"));
    world.set_env("HTTPS_PROXY", &proxy);
    world.set_env("REQUESTS_CA_BUNDLE", &authority);
    world.set_env("VIRTUAL_ENV", "/elsewhere");
    world.wrap("uv", &format!("env >> {}; exec $REAL \"$@\"", seen.display()));
    let toolkit = world.answer_of("a__whoami");
    for environment in [toolkit, world.read(seen)] {
        assert_contains(&environment, &proxy);
        assert_contains(&environment, authority.to_str().unwrap());
        assert_lacks(&environment, "VIRTUAL_ENV");
    }
}

#[test]
fn an_old_environment_serves_through_a_broken_update_and_goes_once_unused() {
    let world = depending_on_dep();
    let client = world.serve_settled(Era::Legacy);
    let first = world.environments();
    world.pyproject("1.1.0", &["dep", "absent"]);
    world.wait_for_error("a", "absent");
    assert_eq!(client.whoami("a")["args"], json!(["2.0"]));
    assert_eq!(world.environments(), first);

    let long_call = client.begin_call("a__wait", world.gate("call"));
    world.pyproject("1.2.0", &["dep<2"]);
    wait_until("the update", || client.whoami("a")["args"] == json!(["1.0"]));
    assert!(first[0].join("bin/python").exists());
    world.open_gate("call");
    client.response(&long_call);
    // The flag that marks it as rubbish stands beside it, and goes a moment later.
    wait_until("the old environment to go", || {
        !first[0].exists() && world.environments().len() == 1
    });
}

#[test]
fn paths_with_spaces_and_accents_work_and_so_does_a_linked_toolkit() {
    let mut world = depending_on_dep();
    let elsewhere = world.root.join("mes outils é");
    fs::rename(world.toolkit("a"), &elsewhere).unwrap();
    symlink(&elsewhere, world.toolkit("a")).unwrap();
    world.set_env("XDG_CACHE_HOME", world.root.join("mon cache é"));
    assert_eq!(world.shown(), "2.0");
}

#[test]
fn a_partly_deleted_environment_is_made_again() {
    let world = depending_on_dep();
    for has_inventory in [true, false] {
        world.kitbag(&["sync", "a"]).ok();
        let made = |root: &PathBuf| fs::metadata(root.join("kitbag-ready-v1"))?.modified();
        let root = world.environments().into_iter().max_by_key(|root| made(root).ok()).unwrap();
        let module = files_under(&root.join("lib")).into_iter().find(|it| it.ends_with("dep.py"));
        fs::remove_file(module.unwrap()).unwrap();
        if !has_inventory {
            fs::remove_file(root.join("kitbag-files-v1.json")).unwrap();
        }
    }
    assert_eq!(world.shown(), "2.0");
    assert_eq!(world.times("a", "installing"), 3);
}
